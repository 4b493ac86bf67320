// What a recording came to: its verdict, what was dropped, and the timeline.

import { badge, byId, chips, code, counted, html, note, term } from "./dom.js";
import { moment } from "./words.js";

/** A failure is at a recording's end, so the last rows are drawn first. */
const ROWS_AT_ONCE = 1000;
const TONES = { event: "good", dropped: "warn", from_cloud: "live", to_cloud: "live" };
const FILTERS = {
  telling: (it) => !it.is_routine,
  all: () => true,
  dropped: (it) => it.kind === "dropped",
};

let replay;
let rows = ROWS_AT_ONCE;

function origin(name, header) {
  const { device_id: robot, cloud_workflow_id: workflow, reason_code: reason } = header;
  const cause = workflow ? ["for ", reason && [code(reason), " in "], workflow] : "on request";
  const saved = ` (bridge ${header.bridge_version}) saved it at ${moment(header.saved_at_ms)}, `;
  return html("p", {}, html("b", {}, name), ": ", robot, saved, cause, ".");
}

function verdict({ difference, damage, played_turns: turns, same_outputs: outputs }) {
  if (difference)
    return note("bad", `The output at line ${difference.line} differs. The timeline ends there.`);
  if (damage)
    return note("bad", `The file cannot be read from line ${damage.line}: ${damage.cause}.`);
  if (!turns) return note("warn", "Nothing could be played.");
  return note("good", `All ${outputs} outputs of ${counted(turns, "turn")} are as recorded.`);
}

function comparison({ recorded, replayed, fields }) {
  const entry = (name, text) => term(name, html("pre", {}, text));
  return html(
    "dl",
    {},
    fields.length > 0 && entry("Fields", fields.join(", ")),
    entry("Recorded", recorded ?? "nothing more"),
    entry("Today", replayed ?? "nothing more"),
  );
}

function row({ line, at_ms: at, kind, text }) {
  return html(
    "li",
    { class: kind },
    html("small", {}, `${(at / 1000).toFixed(3)} s · line ${line}`),
    html("span", {}, badge(kind, TONES[kind] ?? "idle")),
    code(text),
  );
}

function drawMoments() {
  const moments = replay.timeline.filter(FILTERS[byId("shown").value]);
  byId("moments").replaceChildren(...moments.slice(-rows).map(row));
  byId("earlier").hidden = moments.length <= rows;
  byId("earlier").textContent = `Show earlier rows (${moments.length - rows})`;
}

function showPanels(isShown) {
  for (const id of ["difference", "drops-panel", "moments-panel"]) byId(id).hidden = !isShown;
}

/** In place of any recording, so that an old one is not taken for the one that was asked for. */
export function drawStatus(tone, text) {
  byId("summary").replaceChildren(note(tone, text));
  showPanels(false);
}

export function drawReplay(name, played) {
  [replay, rows] = [played, ROWS_AT_ONCE];
  const { header, timeline, difference, unplayed_turns: unplayed } = replay;
  const unplayable = `${counted(unplayed, "turn")} cannot be played, since the runner's state was too large to record.`;
  const notes = unplayed ? [note("warn", unplayable)] : [];
  byId("summary").replaceChildren(origin(name, header), verdict(replay), ...notes);
  byId("difference").replaceChildren(...(difference ? [comparison(difference)] : []));
  const drops = Map.groupBy(timeline.filter(FILTERS.dropped), (it) => it.text);
  const counts = Object.fromEntries([...drops].map(([text, all]) => [text, all.length]));
  byId("dropped").replaceChildren(chips(counts, "warn"));
  drawMoments();
  showPanels(true);
}

byId("shown").addEventListener("change", drawMoments);
byId("earlier").addEventListener("click", () => {
  rows += ROWS_AT_ONCE;
  drawMoments();
});
