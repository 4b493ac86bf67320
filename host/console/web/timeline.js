// What went each way, newest first. A row opens to show its message.

import { badge, byId, code, draw, html, pairs, spaced } from "./dom.js";

const DROP_CAUSES = {
  not_allowlisted: "not on the allowlist",
  nothing_new: "told nothing new",
  after_end: "came after the task's end",
  other_app: "another app's task",
  bridge_task: "the bridge's own task",
  backlog: "too many events await an acknowledgement",
  unreadable: "unreadable",
};

const dropCause = (reason) => DROP_CAUSES[reason] ?? reason;

const sentence = (...parts) =>
  parts.filter(Boolean).flatMap((part, index) => (index ? [" · ", part] : [part]));

function describeEvent(event) {
  return sentence(
    html("b", {}, event.cloud_step_id ?? "workflow"),
    event.step_id ?? event.stage ?? event.taskMethod,
    event.opened_by && `opened by ${event.opened_by}`,
    event.evidence && html("em", {}, `${spaced(event.evidence)} evidence`),
    event.reason_code && code(event.reason_code),
    pairs(event.reason_params ?? event.result),
    event.stop_confirmed !== undefined && `stop ${event.stop_confirmed ? "" : "not "}confirmed`,
    event.requires_cloud_decision && html("em", {}, "needs a decision"),
    event.steps &&
      `${event.steps.filter((step) => step.state === "COMPLETED").length} of ${event.steps.length} steps completed`,
  );
}

function describeCommand(command) {
  const steps = (command.device_task_requests ?? []).map((it) => it.cloud_step_id ?? it.step_id);
  const speaker = command.speaker_policy;
  return sentence(
    html("b", {}, command.replan ? "replan" : command.type),
    steps.join(", "),
    speaker && `by ${speaker.speaker_id ?? speaker.speaker_state}`,
  );
}

/** An entry's badge and text. */
function describe({ kind, message }) {
  if (kind === "disconnected") return [badge("offline"), "The link closed"];
  if (kind === "sent") return [badge("sent", "sent"), describeCommand(message)];
  if (kind === "queued") return [badge("queued", "warn"), describeCommand(message)];
  if (kind === "unknown") {
    const name = message.eventName ?? message.signal ?? message.type;
    return [badge("unknown", "warn"), sentence(code(name), "acknowledged, not understood")];
  }
  if (kind === "dropped") {
    const text = sentence(message.cloud_step_id, message.event, dropCause(message.reason));
    return [badge("dropped"), text];
  }
  switch (message.type) {
    case "hello": {
      const unfinished = `${message.workflows.length} unfinished`;
      const lost = message.state_lost && html("em", {}, "its store was lost");
      return [badge("connected"), sentence(`bridge ${message.bridge_version}`, unfinished, lost)];
    }
    case "receipt":
      return [badge(message.status), sentence("receipt", message.reason_code, message.detail)];
    case "device_signal":
      return [badge("signal"), code(message.signal)];
    default:
      return [badge(message.eventName.replace(/^WORKFLOW_(STEP_)?/, "")), describeEvent(message)];
  }
}

function row(entry) {
  const time = new Date(entry.at_ms).toLocaleTimeString("en-GB");
  const [mark, text] = describe(entry);
  const summary = html(
    "summary",
    {},
    html("time", {}, time),
    html("span", { class: "seq" }, entry.message?.seq && `#${entry.message.seq}`),
    html("span", {}, mark),
    html("span", { class: "what" }, text),
  );
  const whole = html("pre", {}, JSON.stringify(entry.message ?? {}, null, 2));
  return html("li", { class: entry.kind }, html("details", {}, summary, whole));
}

let rows = new Map();

/** Rows stay in place as others come, so an open or focused one is not disturbed. */
export function drawTimeline(robot, drops) {
  const isOfGoal = ({ cloud_workflow_id: id }) => !id || id === robot.goal?.workflow_id;
  const dropped = byId("show-drops").checked ? drops.filter(isOfGoal) : [];
  const entries = [
    ...dropped.map((message) => ({ kind: "dropped", at_ms: message.ts_ms, message })),
    ...(robot?.timeline ?? []),
  ].sort((a, b) => a.at_ms - b.at_ms);

  const before = rows;
  rows = new Map();
  for (const entry of entries.reverse()) {
    const key = JSON.stringify(entry);
    rows.set(key, before.get(key) ?? row(entry));
  }
  for (const [key, element] of before) if (!rows.has(key)) element.remove();
  const list = byId("timeline");
  [...rows.values()].forEach((element, index) => {
    if (list.children[index] !== element) list.insertBefore(element, list.children[index] ?? null);
  });

  draw(
    byId("drops"),
    [robot?.status?.dropped_events ?? {}, robot?.repeats],
    ([counts, repeats]) => {
      const causes = Object.entries(counts).map(
        ([cause, count]) => `${dropCause(cause)} ×${count}`,
      );
      return sentence(
        `Dropped on the robot: ${causes.join(", ") || "none"}`,
        repeats && `repeats ignored here: ${repeats}`,
      );
    },
  );
}
