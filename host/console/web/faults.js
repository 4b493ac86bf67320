// The buttons that make things go wrong.

import { byId, drawOptions } from "./dom.js";

const DRAINED_PERCENT = 12;
const CHARGED_PERCENT = 82;
const LOW_PERCENT = 20;

const isOn = (id) => byId(id).getAttribute("aria-pressed") === "true";

const HAPPENINGS = {
  block: () =>
    isOn("block") ? { do: "clear_path" } : { do: "block_path", room: byId("block-room").value },
  drain: () => ({ do: "set_battery", percent: isOn("drain") ? CHARGED_PERCENT : DRAINED_PERCENT }),
  stale: () => ({
    do: "set_sensor",
    source: "air_quality",
    state: isOn("stale") ? "ready" : "stale",
  }),
  "press-stop": () => ({ do: "press_stop" }),
  "restart-agent": () => ({ do: "restart_agent" }),
};

export function wireFaults(post) {
  for (const [id, happening] of Object.entries(HAPPENINGS)) {
    byId(id).addEventListener("click", () => post("happening", { happening: happening() }));
  }
  for (const id of ["drop-link", "restart-bridge"]) {
    byId(id).addEventListener("click", () => post(id, {}));
  }
}

export function drawFaults(sim, isConnected) {
  for (const control of document.querySelectorAll("[data-simulated]")) control.disabled = !sim;
  byId("drop-link").disabled = !isConnected;
  if (!sim) return drawOptions(byId("block-room"), [["", "Simulator only"]]);
  const names = [...sim.rooms.toReversed(), sim.corridor].map(({ name }) => [name, name]);
  drawOptions(byId("block-room"), names);
  byId("block").setAttribute("aria-pressed", sim.blocked.length > 0);
  byId("drain").setAttribute("aria-pressed", sim.battery_percent <= LOW_PERCENT);
  byId("stale").setAttribute("aria-pressed", sim.air_sensor !== "ready");
}
