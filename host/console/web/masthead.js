// The chosen robot, its link, and its Stop button.

import { go, queryOf } from "./address.js";
import { insist } from "./commands.js";
import { badge, byId, code, draw, drawOptions } from "./dom.js";
import { reach } from "./reach.js";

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
}

/** Only the console's own robot, which is in nobody's home. */
export function chooseRobot({ place, resident, isLoaded }) {
  if (isLoaded && !place.robot && resident) go({ ...place, robot: resident }, "replaceState");
}

byId("robot").addEventListener("change", ({ target }) => go({ robot: target.value }));
byId("stop").addEventListener("click", () => insist("Stop", "stop", {}));
