// The buttons that make things go wrong. A pressed one shows the simulator's own state.

import { post } from "./commands.js";
import { byId, drawOptions } from "./dom.js";

const DRAINED_PERCENT = 12;
const CHARGED_PERCENT = 82;

const isOn = (id) => byId(id).ariaPressed === "true";
const room = byId("block-room");
let blocked = [];

const HAPPENINGS = {
  block: () => [{ do: isOn("block") ? "clear_path" : "block_path", room: room.value }],
  drain: () => [
    { do: "charger_fails", on: !isOn("drain") },
    { do: "set_battery", percent: isOn("drain") ? CHARGED_PERCENT : DRAINED_PERCENT },
  ],
  stale: () => [
    { do: "set_sensor", source: "air_quality", state: isOn("stale") ? "ready" : "stale" },
  ],
  "press-stop": () => [{ do: "press_stop" }],
  "restart-agent": () => [{ do: "restart_agent" }],
};

const drawBlock = () => (byId("block").ariaPressed = blocked.includes(room.value));

export function drawFaults({ sim, robot, outage }) {
  for (const control of document.querySelectorAll("[data-simulated]"))
    control.disabled = !sim || outage;
  byId("drop-link").disabled = !robot?.connected_at_ms || outage;
  const newlyBlocked = sim?.blocked.find((name) => !blocked.includes(name));
  blocked = sim?.blocked ?? [];
  const option = ({ name }) => [name, blocked.includes(name) ? `${name} · blocked` : name];
  const options = sim
    ? [...sim.rooms.toReversed(), sim.corridor].map(option)
    : [["", "Simulator only"]];
  drawOptions(room, options, newlyBlocked);
  drawBlock();
  byId("drain").ariaPressed = sim?.charger_fails ?? false;
  byId("stale").ariaPressed = (sim?.air_sensor ?? "ready") !== "ready";
}

const inject = (id, fault) =>
  byId(id).addEventListener("click", () => post("fault", { fault: fault() }));
for (const [id, happenings] of Object.entries(HAPPENINGS))
  inject(id, () => ({ happenings: happenings() }));
inject("drop-link", () => "drop_link");
inject("restart-bridge", () => "restart_bridge");
room.addEventListener("change", drawBlock);
