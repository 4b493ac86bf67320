// Whether what the page knows of the robot is its present.

/** The robot is asked twice a second, so an answer older than this is no longer its present. */
const CURRENT_MS = 3000;

let watched = { robot: undefined, since: 0, until: 0 };

/** One of unknown, offline, not_answering, agent_away and connected. */
export function reach({ robot, place, outage, now }) {
  if (outage || !place.robot) return "unknown";
  if (!robot?.connected_at_ms) return "offline";
  // A robot is asked only while a page watches it, so an old answer is not yet a late one.
  const isWatched = watched.robot === place.robot && now - watched.until < CURRENT_MS;
  watched = { robot: place.robot, since: isWatched ? watched.since : now, until: now };
  const since = Math.max(robot.status?.at_ms ?? 0, robot.connected_at_ms, watched.since);
  if (now - since > CURRENT_MS) return "not_answering";
  return robot.status?.value.device_away ? "agent_away" : "connected";
}

const isCurrent = (state, received) =>
  reach(state) === "connected" && state.now - received?.at_ms <= CURRENT_MS;

export const isOutdated = (state, received) => Boolean(received) && !isCurrent(state, received);
