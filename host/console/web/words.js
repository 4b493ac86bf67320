// How runs, times and conditions read.

import { spaced } from "./dom.js";

export const clock = (ms) => new Date(ms).toLocaleTimeString("en-GB");

/** With its date, unless that is today. */
export function moment(ms) {
  const day = (at) => new Date(at).toLocaleDateString("sv-SE");
  return day(ms) === day(Date.now()) ? clock(ms) : `${day(ms)} ${clock(ms)}`;
}

export const titleOf = ({ is_stop: isStop, utterance, id }) =>
  isStop ? "Stop" : utterance ? `“${utterance}”` : id;

export const ownerOf = ({ owner }) =>
  owner?.speaker ??
  { cloud: "the cloud", unidentified: "an unknown voice" }[owner] ??
  "another cloud";

export const labelOf = (run) =>
  [moment(run.began_at_ms), titleOf(run), ownerOf(run), spaced(run.state)].join(" · ");

export function conditionText(condition, isInner = false) {
  const { all, any, not, step_completed: completed, path, op, value } = condition;
  if (not) return `not ${conditionText(not, true)}`;
  if (completed) return `${completed} completed`;
  const parts = (all ?? any)?.map((part) => conditionText(part, true));
  const text = parts?.join(all ? " and " : " or ") ?? `${path} ${op} ${JSON.stringify(value)}`;
  return isInner && parts?.length > 1 ? `(${text})` : text;
}
