// The chosen robot, its Stop button, and all that keeps the page from being the present.

import { go, queryOf, show } from "./address.js";
import { badge, button, byId, code, draw, drawOptions, duration, html } from "./dom.js";
import { insist, undeliveredStops } from "./store.js";
import { clock } from "./words.js";

/** The robot is asked twice a second, so an answer older than this is no longer its present. */
const CURRENT_MS = 3000;
/** A bridge that is turned away tries again within a minute. */
const NAMESAKE_MS = 90_000;
const STOP_NEWS_MS = 15_000;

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

export const isCurrent = (state, received) =>
  reach(state) === "connected" && state.now - received?.at_ms <= CURRENT_MS;

function stopNews({ robot, place, now }) {
  const stop = robot?.runs.find((run) => run.is_stop);
  // A Stop that failed is news until the person has gone on to something else.
  const isOld =
    stop?.state === "completed" ? now - stop.ended_at_ms > STOP_NEWS_MS : stop !== robot?.runs[0];
  if (!stop || (!stop.is_open && isOld)) return undefined;
  const [id, time] = [place.robot, clock(stop.began_at_ms)];
  if (stop.state === "completed") return ["good", `${id} confirmed the Stop of ${time}.`, stop.id];
  const text =
    robot.connected_at_ms || stop.state !== "candidate"
      ? `${id} has not confirmed the Stop of ${time}.`
      : `The Stop of ${time} has not reached ${id}, which is offline. It is sent when it connects.`;
  return ["bad", `${text} The robot may still be moving.`, stop.id];
}

function linkNews(state) {
  const { robot, place, outage, isLoaded, now } = state;
  const id = place.robot;
  if (outage)
    return [
      "bad",
      state.now_ms ? `${outage} What you see is from ${clock(state.now_ms)}.` : outage,
    ];
  if (!id || (!robot && !isLoaded)) return undefined;
  const waits = "A plan waits for it for 2 minutes.";
  if (!robot?.capabilities && !robot?.connected_at_ms && !robot?.status)
    return ["warn", `${id} has never connected to this console. ${waits}`];
  const heard =
    robot.status && ` It last answered ${duration(Math.max(now - robot.status.at_ms, 1000))} ago.`;
  return {
    offline: ["warn", `${id} is offline, so you see what was last known. ${waits}`],
    not_answering: [
      "warn",
      `${id} does not answer: its bridge, its DeviceAgent or the network hangs.${heard ?? ""}`,
    ],
    agent_away: [
      "bad",
      `The bridge on ${id} cannot reach DeviceAgent. Nothing can start, or be stopped.`,
    ],
  }[reach(state)];
}

function news(state) {
  const { robot, place, storage_error: storageError, now } = state;
  const namesake =
    `Two bridges call themselves ${place.robot}. You see and command the one that connected first; ` +
    "the other is turned away. Give each its own device_id.";
  return [
    ...undeliveredStops().map((words) => [
      "bad",
      `${words} has not reached the console. The robot may still be moving. Keep this page open, and it tries again.`,
    ]),
    linkNews(state),
    storageError && [
      "bad",
      `The console cannot write its record, so events wait on the robots: ${storageError}`,
    ],
    robot?.namesake_at_ms && now - robot.namesake_at_ms < NAMESAKE_MS && ["bad", namesake],
    stopNews(state),
  ].filter(Boolean);
}

function drawRobots({ robots, place, outage }) {
  const standing = (it) => (!it.connected_at_ms ? " · offline" : it.is_busy ? " · busy" : "");
  const options = robots.map((it) => [it.id, it.id + (outage ? "" : standing(it))]);
  if (!place.robot) options.unshift(["", "Choose a robot"]);
  else if (!robots.some(({ id }) => id === place.robot))
    options.unshift([place.robot, place.robot]);
  drawOptions(byId("robot"), options, place.robot ?? "");
}

export function drawMasthead(state) {
  const { robots, place, sim, speed, bridge_url: url, isLoaded } = state;
  drawRobots(state);
  byId("to-recording").search = queryOf({ robot: place.robot });
  draw(byId("robot-kind"), [!robots.length && url, sim && speed], ([lonely, speed]) => {
    if (lonely) return ["Waiting for a bridge at ", code(lonely)];
    return speed && `Simulated, ${speed}× speed`;
  });
  const word = state.robot || isLoaded ? reach(state) : "unknown";
  const shown = { agent_away: "no DeviceAgent" }[word] ?? word.replace("_", " ");
  draw(byId("link"), place.robot && word, () => place.robot && badge(word, undefined, shown));
  byId("stop").disabled = !place.robot;
  byId("stop").title = place.robot ? `Stop ${place.robot}, and cancel all its workflows` : "";
  draw(byId("news"), news(state), (lines) =>
    lines.map(([tone, text, run]) =>
      html("p", { class: tone }, text, run && button("Show", () => show(run))),
    ),
  );
}

/** Only the console's own robot, which is in nobody's home. */
export function chooseRobot({ place, resident, isLoaded }) {
  if (isLoaded && !place.robot && resident) go({ ...place, robot: resident }, "replaceState");
}

byId("robot").addEventListener("change", ({ target }) => go({ robot: target.value }));
byId("stop").addEventListener("click", () => insist("Stop", "stop", {}));
