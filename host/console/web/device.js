// The planning context and DeviceAgent's queues.

import { badge, counted, duration, html, pairs, placeholder, spaced } from "./dom.js";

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
export function sources(context) {
  const order = [...Object.keys(SUMMARIES), ...Object.keys(context ?? {})];
  const names = [...new Set(order)].filter((name) => context?.[name] instanceof Object);
  return names.map((name) => {
    const source = context[name];
    const values = Object.entries(source).filter(([key]) => !FRESHNESS.has(key));
    const usable = source.usable !== false;
    const age = source.freshness_ms;
    const state = source.stale ? "stale" : source.source_state;
    return {
      name,
      usable,
      summary: usable ? (SUMMARIES[name]?.(source) ?? counted(values.length, "value")) : state,
      values: pairs(Object.fromEntries(values)),
      age: age >= 0 ? (age < 1000 ? "now" : duration(age)) : "–",
    };
  });
}

export function contextTable(rows) {
  if (!rows.length) return placeholder("No context yet.");
  const row = ({ name, usable, summary, values, age }) =>
    html(
      "tr",
      { "data-source": name, title: values },
      html("th", { scope: "row" }, spaced(name)),
      html("td", {}, summary),
      html("td", { class: "age" }, age),
      html("td", {}, usable ? badge("usable", "good") : badge("unusable", "bad")),
    );
  const head = ["Source", "Value", "Age", "Use"].map((name) => html("th", { scope: "col" }, name));
  return html(
    "table",
    {},
    html("thead", {}, html("tr", {}, head)),
    html("tbody", {}, rows.map(row)),
  );
}

export function queueList(queues) {
  if (!queues) return placeholder("DeviceAgent has not answered.");
  const chip = ([name, queue]) => {
    const counts = ["running", "pending"].filter((count) => queue?.[count] > 0);
    const text = counts.map((count) => `${queue[count]} ${count}`).join(", ");
    return html("li", { class: text ? "live" : "idle" }, spaced(name), text && html("b", {}, text));
  };
  return html("ul", { class: "chips" }, Object.entries(queues).map(chip));
}
