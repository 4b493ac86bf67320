// The battery and the air, from the context.

import { byId, draw, html, spaced } from "./dom.js";
import { isOutdated } from "./reach.js";

const AIR_TONES = { good: "good", normal: "live", bad: "warn", very_bad: "bad" };

function gauge(label, source, reading) {
  const isUsable = source && source.usable !== false;
  const { text, share, tone } = (isUsable && reading(source)) || {
    text: "unknown",
    share: 0,
    tone: "idle",
  };
  return html(
    "div",
    { class: `gauge ${tone}` },
    html("span", {}, label),
    html("strong", {}, text),
    html("div", {}, html("i", { style: { width: `${Math.min(share, 100)}%` } })),
  );
}

const battery = ({ percent, low, charging }) =>
  percent !== undefined && {
    text: `${percent}%${charging ? ", charging" : ""}`,
    share: percent,
    tone: low ? "bad" : "good",
  };

const air = ({ pm25, grade }) =>
  pm25 !== undefined && {
    text: grade ? `${pm25}, ${spaced(grade)}` : `${pm25}`,
    share: pm25,
    tone: AIR_TONES[grade] ?? "idle",
  };

export function drawGauges(state) {
  const context = state.robot?.context?.value;
  byId("gauges").classList.toggle("past", isOutdated(state, state.robot?.context));
  draw(byId("gauges"), [context?.battery, context?.air_quality], (sources) => [
    gauge("Battery", sources[0], battery),
    gauge("PM2.5", sources[1], air),
  ]);
}
