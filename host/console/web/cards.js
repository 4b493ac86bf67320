// The cards that ask for a decision, or say what went wrong.

import { command, control } from "./commands.js";
import { button, byId, code, draw, html, term } from "./dom.js";
import { unproven } from "./goal.js";
import { clock } from "./words.js";

const fact = (label, ...value) => html("div", {}, term(label, ...value));

export const card = (tone, title, ...body) =>
  html("div", { class: `card ${tone}` }, html("h4", {}, title), body);

const text = (...parts) => html("p", {}, parts);

/** `source` is an event or a receipt. */
function failure(source) {
  const reason = source.failure_reason;
  const step = reason?.step_id ?? source.cloud_step_id;
  return [
    reason && html("p", { class: "spoken", lang: "ko" }, reason.user_message),
    html(
      "dl",
      {},
      fact("Failure code", code(source.reason_code), html("small", {}, reason?.ux_reason_code)),
      step && fact("Failed step", code(step), html("small", {}, reason?.step_purpose)),
      reason &&
        fact("Next action", code(reason.suggested_action), html("small", {}, reason.replan_action)),
    ),
    source.detail && html("p", { class: "quiet" }, source.detail),
    source.stop_confirmed === false && text("The robot did not confirm that it stopped."),
  ];
}

/** The buttons that answer a card, by name. */
function answers({ goal, remainder }) {
  const { workflow_id: workflow, decision, end } = goal;
  const seq = decision ? decision.event?.seq : end?.seq;
  const choose = (label, choice) =>
    button(label, () => command("decide", { workflow, seq, choice }));
  const retry = (label) => remainder.length > 0 && choose(label, "retry");
  return {
    retry: retry("Try again"),
    finish: retry("Try the rest again"),
    home: choose("Return to the station", "go_home"),
    giveUp: button("Give up", () => control(workflow, "cancel")),
    dismiss: choose("Dismiss", "dismiss"),
    carryOn: choose("Carry on", "dismiss"),
  };
}

const countdown = html("p", { id: "countdown", "aria-live": "off" });

function question(run, canAnswer) {
  const { goal, remainder } = run;
  const buttons = answers(run);
  const choices = (...names) =>
    canAnswer &&
    html(
      "div",
      { class: "buttons" },
      names.map((name) => buttons[name]),
    );
  const { event, signal } = goal.decision ?? {};
  if (event && !goal.end) {
    return card(
      "warn",
      "Decision needed",
      failure(event),
      countdown,
      choices("retry", "home", "giveUp"),
    );
  }
  if (event) return card("warn", "Stopped on the robot", failure(event), choices("dismiss"));
  if (signal) {
    const says = text("The robot signals ", code(signal), ". The workflow goes on.");
    return card("warn", "Signal", says, choices("carryOn", "home"));
  }
  if (!goal.lacks_evidence) return undefined;
  return card(
    "warn",
    "The goal is not achieved",
    text(`The robot has finished, but nothing proves ${unproven(goal).join(", ")}.`),
    remainder.length > 0 &&
      html("p", { class: "quiet" }, `Trying again runs ${remainder.join(", ")}.`),
    choices("finish", "giveUp"),
  );
}

function ending({ state, end, gave_up_on: cause, lost }) {
  if (lost)
    return card(
      "bad",
      "The robot no longer knows this workflow",
      text("Its bridge has lost its store, so the outcome is unknown."),
    );
  if (end?.reason_code === "DECISION_TIMEOUT") {
    const why = text(
      "The workflow was held, and ended with ",
      code(end.reason_code),
      ". This is what held it:",
    );
    return card("bad", "No decision came in time", cause ? [why, failure(cause)] : failure(end));
  }
  if (cause && state !== "completed")
    return card("bad", "The replan budget is spent", failure(cause));
  if (state === "failed") return card("bad", "Failed", failure(end));
  if (end?.stop_confirmed === false) {
    const advice = text("It may have gone on. The Context panel shows what it is doing now.");
    return card("bad", `At ${clock(end.ts_ms)} the robot had not confirmed its stop`, advice);
  }
  const replaced = text("A newer workflow took the robot's body.");
  return end?.reason_code === "SUPERSEDED" && card("idle", "Replaced", replaced);
}

function waiting({ robot, unanswered }, now) {
  const line = ({ type, replan, expires_at_ms: expiry }) =>
    text(
      code(replan ? "replan" : type),
      expiry &&
        (expiry > now
          ? ` can start until ${clock(expiry)}.`
          : ` expired at ${clock(expiry)}, and will be refused.`),
    );
  return card("warn", `Waiting for a receipt from ${robot}`, unanswered.map(line));
}

/** Most receipts take milliseconds, and a card that flashed by would only move the page. */
const RECEIPT_MS = 1000;

/** What the robot last said of the shown workflow. */
export const statusOf = ({ robot, place }) =>
  robot?.status?.value.workflows.find(
    (it) => !place.file && it.cloud_workflow_id === place.workflow,
  );

function leftRunning(state) {
  const { robot, run, place } = state;
  const goesOn =
    !place.file && run?.goal.end && robot?.live.some(({ id }) => id === run.summary.id);
  if (!goesOn || run.summary.is_open) return undefined;
  return `Its cleaning or patrol ${statusOf(state)?.state === "PAUSED" ? "is paused" : "goes on"}`;
}

function drawCountdown(state) {
  const { robot, run, place, now } = state;
  const status = place.file ? undefined : robot?.status;
  const held = statusOf(state);
  const asked = run?.timeline.findLast((entry) => entry.message?.requires_cloud_decision);
  const isCurrent = held?.decision_in_ms !== undefined && status.at_ms >= (asked?.at_ms ?? 0);
  const left = isCurrent && Math.ceil((status.at_ms + held.decision_in_ms - now) / 1000);
  draw(countdown, left, () => {
    if (left === false) return "\u00a0";
    return left > 0 ? `The robot gives up in ${left} s.` : "The time for a decision is over.";
  });
}

export function drawCards(state) {
  const { run, place, outage, now } = state;
  const { goal, unanswered = [] } = run ?? {};
  const isLate = unanswered.some((message) => now - message.issued_at_ms > RECEIPT_MS);
  const expired = unanswered.map((message) => message.expires_at_ms < now);
  const activity = leftRunning(state);
  const canAnswer = !place.file && !outage && !unanswered.length;
  const facts = goal && [
    goal.decision,
    goal.rejection,
    goal.end,
    goal.gave_up_on,
    goal.lost,
    goal.state,
  ];
  draw(
    byId("decision"),
    [place, facts, run?.remainder, goal?.events, canAnswer, activity, isLate && expired],
    () => {
      if (!run) return null;
      return [
        isLate && !place.file && waiting(run, now),
        goal.rejection && card("bad", "The bridge rejected the command", failure(goal.rejection)),
        activity && card("live", activity),
        question(run, canAnswer) ?? ending(goal),
      ];
    },
  );
  drawCountdown(state);
}
