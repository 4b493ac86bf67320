// What went each way, newest first. A row opens to show its message.

import { badge, byId, code, draw, drawEach, html, pairs, spaced } from "./dom.js";
import { clock } from "./words.js";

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
    command.step_results && `result of ${Object.keys(command.step_results).join(", ")}`,
    command.compensate && "with compensation",
    speaker && `by ${speaker.speaker_id ?? speaker.speaker_state}`,
  );
}

function describeFault(fault) {
  const happening = ({ do: name, ...fields }) => [code(name), " ", pairs(fields)];
  return fault.happenings ? sentence(...fault.happenings.map(happening)) : code(fault);
}

/** An entry's badge and text. */
function describe({ kind, message }) {
  if (kind === "disconnected") return [badge("offline"), "The link closed"];
  if (kind === "namesake") return [badge("refused", "bad"), "Another bridge gave this robot's id"];
  if (kind === "console_restarted") return [badge("console"), "The console started again"];
  if (kind === "fault") return [badge("injected", "warn"), describeFault(message)];
  if (kind === "standing_fault") {
    return [badge("injected", "warn"), [describeFault(message), " · already in force"]];
  }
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
  const [mark, text] = describe(entry);
  const summary = html(
    "summary",
    {},
    html("time", {}, clock(entry.at_ms)),
    html("span", { class: "seq" }, entry.message?.seq && `#${entry.message.seq}`),
    html("span", {}, mark),
    html("span", { class: "what" }, text),
  );
  const whole = html("pre", {}, JSON.stringify(entry.message ?? {}, null, 2));
  return html("li", { class: entry.kind }, html("details", {}, summary, whole));
}

/** Of the shown run. Without one, what belongs to no run. */
export function drawTimeline({ robot, run, place, drops = [], has_earlier_entries: hasEarlier }) {
  const own = run?.timeline ?? (place.workflow || place.file ? [] : (robot?.timeline ?? []));
  const isOwn = (drop) => !place.file && (drop.cloud_workflow_id ?? undefined) === place.workflow;
  const dropped = (byId("show-drops").checked ? drops.filter(isOwn) : []).map((message) => ({
    kind: "dropped",
    at_ms: message.ts_ms,
    message,
  }));
  const entries = dropped.length ? [...dropped, ...own].sort((a, b) => a.at_ms - b.at_ms) : own;
  drawEach(byId("timeline"), entries.toReversed(), row);

  const counts = Object.entries(robot?.status?.value.dropped_events ?? {});
  const causes = counts.map(([cause, count]) => `${dropCause(cause)} ×${count}`).join(", ");
  const notes = [
    run && hasEarlier && "Earlier rows are in the saved file",
    causes && !place.file && `Dropped on the robot since its bridge started: ${causes}`,
    robot?.repeats > 0 && !place.file && `repeats ignored here: ${robot.repeats}`,
  ];
  draw(byId("drops"), notes, () => sentence(...notes));
}
