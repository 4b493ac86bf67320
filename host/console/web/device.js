// The planning context and DeviceAgent's queues.

import { badge, byId, counted, draw, duration, html, pairs, placeholder, spaced } from "./dom.js";
import { isOutdated } from "./reach.js";

const FRESHNESS = new Set(
  "available observed_at_ms freshness_ms ttl_ms source_valid stale usable source_state expiry_mode freshness_known".split(
    " ",
  ),
);

const running = (it) => (it.paused ? "paused" : it.running ? "running" : "off");

const SUMMARIES = {
  battery: (it) => `${it.percent}%${it.low ? ", low" : ""}`,
  air_quality: (it) => `PM2.5 ${it.pm25}`,
  location: (it) => it.room_name,
  map: (it) => counted(it.rooms?.length ?? 0, "room"),
  movement: (it) => it.status,
  cleaning: running,
  security: running,
  task_manager: (it) => (it.busy ? "busy" : "idle"),
};

/** A row for each source. Ages are in whole seconds, so that the table is seldom redrawn. */
function sources(context, sinceArrival, isPast) {
  const order = [...Object.keys(SUMMARIES), ...Object.keys(context ?? {})];
  const names = [...new Set(order)].filter((name) => context?.[name] instanceof Object);
  return names.map((name) => {
    const source = context[name];
    const values = Object.entries(source).filter(([key]) => !FRESHNESS.has(key));
    const usable = source.usable !== false;
    const age = source.freshness_ms >= 0 ? source.freshness_ms + sinceArrival : undefined;
    const state = source.stale ? "stale" : source.source_state;
    return {
      name,
      use: !usable ? ["unusable", "bad"] : isPast ? ["last known", "idle"] : ["usable", "good"],
      summary: usable ? (SUMMARIES[name]?.(source) ?? counted(values.length, "value")) : state,
      values: pairs(Object.fromEntries(values)),
      age: age >= 0 ? (age < 1000 ? "now" : duration(age)) : "–",
    };
  });
}

function contextTable(rows) {
  if (!rows.length) return placeholder("No context yet.");
  const row = ({ name, use, summary, values, age }) =>
    html(
      "tr",
      { "data-source": name, title: values },
      html("th", { scope: "row" }, spaced(name)),
      html("td", {}, summary),
      html("td", { class: "age" }, age),
      html("td", {}, badge(...use)),
    );
  const head = ["Source", "Value", "Age", "Use"].map((name) => html("th", { scope: "col" }, name));
  return html(
    "table",
    {},
    html("thead", {}, html("tr", {}, head)),
    html("tbody", {}, rows.map(row)),
  );
}

function queueList(queues) {
  if (!queues) return placeholder("DeviceAgent has not answered.");
  const chip = ([name, queue]) => {
    const counts = ["running", "pending"].filter((count) => queue?.[count] > 0);
    const text = counts.map((count) => `${queue[count]} ${count}`).join(", ");
    return html("li", { class: text ? "live" : "idle" }, spaced(name), text && html("b", {}, text));
  };
  return html("ul", { class: "chips" }, Object.entries(queues).map(chip));
}

export function drawDevice(state) {
  const { context, status } = state.robot ?? {};
  const mark = (id, received, usualNote) => {
    const age = state.now - received?.at_ms;
    const isPast = isOutdated(state, received);
    const note = isPast ? `last known, ${duration(Math.max(age, 1000))} ago` : usualNote;
    byId(id).classList.toggle("past", isPast);
    draw(byId(`${id}-note`), note, (text) => text);
    return [age, isPast];
  };
  const [age, isPast] = mark("context", context, "as the cloud sees it");
  mark("queues", status);
  draw(byId("context"), sources(context?.value, age, isPast), contextTable);
  draw(byId("queues"), status?.value.queues, queueList);
}
