// The fleet's page: it asks for the whole view, and draws the sums.

import { api } from "./api.js";
import { drawConfiguration } from "./configuration.js";
import { byId, chips, draw, html, placeholder, term } from "./dom.js";
import { drawMembers, onChoice } from "./members.js";

const POLL_MS = 1000;
const VERSIONS = {
  config: "Configuration",
  catalog_hash: "Catalog hash",
  bridge: "Bridge",
  agent: "DeviceAgent",
  mode: "Mode",
};

let fleet;

function coverageRow([capability, { completions, physical, share }]) {
  return html(
    "tr",
    {},
    html("th", { scope: "row" }, capability),
    html("td", {}, html("meter", { value: share, "aria-label": capability })),
    // Rounded down, so that 100% means every one.
    html("td", {}, `${Math.floor((100 * physical) / Math.max(completions, 1))}%`),
    html("td", { class: "quiet" }, `${physical} of ${completions}`),
  );
}

function drawAll() {
  if (!fleet) return;
  const { versions, coverage, failures, rejections, reconnects } = fleet;
  drawMembers(fleet);
  drawConfiguration(fleet);
  draw(byId("versions"), versions, () =>
    Object.entries(VERSIONS).map(([key, name]) => term(name, chips(versions[key], "idle"))),
  );
  draw(byId("coverage"), Object.entries(coverage), (rows) =>
    rows.length ? html("table", {}, rows.map(coverageRow)) : placeholder("No step has completed."),
  );
  draw(byId("failures"), [failures, rejections, reconnects], () => [
    term("Failed or blocked", chips(failures, "bad")),
    term("Rejected", chips(rejections, "warn")),
    term("Reconnects", reconnects),
  ]);
}

async function poll() {
  let outage = "";
  try {
    fleet = await api("fleet");
  } catch (error) {
    outage = error.message;
  }
  setTimeout(poll, POLL_MS);
  byId("outage").textContent = outage;
  byId("fleet").classList.toggle("past", outage !== "");
  drawAll();
}

onChoice(drawAll);
poll();
