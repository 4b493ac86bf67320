// Where the goal stands, what proves it, and the card that asks for a decision.

import { badge, code, counted, html, spaced } from "./dom.js";

export function heading({ state, utterance, title }) {
  const words = utterance ? html("q", { lang: "ko" }, utterance) : title;
  return [html("h3", {}, words), badge(state)];
}

const unproven = (goal) =>
  goal.effects
    .filter((effect) => !effect.proven)
    .map(({ step, evidence }) => (evidence ? `${step} (${spaced(evidence)})` : step));

export function proof(goal) {
  if (!goal?.effects.length) return null;
  const missing = unproven(goal);
  const proven = goal.effects.length - missing.length;
  const retired = goal.steps.filter((step) => step.retired).length;
  return [
    html(
      "span",
      { class: "pips", "aria-hidden": true },
      goal.effects.map((effect) => html("i", { class: effect.proven ? "good" : "idle" })),
    ),
    html(
      "span",
      {},
      `Evidence for ${proven} of ${counted(goal.effects.length, "effect")}`,
      retired > 0 && `, with ${counted(retired, "step")} retired`,
      goal.end && missing.length > 0 && `; none for ${missing.join(", ")}`,
    ),
    html("span", {}, `Replans ${goal.replans_used} of ${goal.replan_budget}`),
  ];
}

const fact = (label, ...value) => html("div", {}, html("dt", {}, label), html("dd", {}, value));

function card(tone, title, ...body) {
  return html("div", { class: `card ${tone}` }, html("h4", {}, title), body);
}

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
    source.stop_confirmed === false && html("p", {}, "The robot did not confirm that it stopped."),
  ];
}

/** The steps still to do. They may go on naming the completed ones, which a replan keeps. */
function remainder(steps) {
  const isOpen = (step) => step.state !== "COMPLETED" && !step.retired && !step.compensation;
  return steps
    .filter((step) => step.request && isOpen(step))
    .map(({ request }) => ({ ...request, plan_id: undefined }));
}

/** `act` has `replan(steps)`, `cancel()` and `dismiss()`. */
export function decision(goal, act) {
  if (!goal) return null;
  const button = (label, click) => html("button", { click }, label);
  const choices = (...buttons) => html("div", { class: "buttons" }, buttons);
  const goHome = button("Return to the station", () => {
    const id = `home_${goal.steps.length + 1}`;
    act.replan([{ cloud_step_id: id, capability: "return_to_station", purpose: "스테이션 복귀" }]);
  });
  const { event, signal } = goal.decision ?? {};
  const rest = remainder(goal.steps);
  const cards = [
    goal.rejection && card("bad", "The bridge rejected the command", failure(goal.rejection)),
  ];

  if (event && !goal.end) {
    const retry = rest.length > 0 && button("Try again", () => act.replan(rest));
    const answers = choices(retry, goHome, button("Give up", act.cancel));
    cards.push(card("warn", "Decision needed", failure(event), answers));
  } else if (event) {
    const answers = choices(button("Dismiss", act.dismiss));
    cards.push(card("warn", "Stopped on the robot", failure(event), answers));
  } else if (signal) {
    const text = html("p", {}, "The robot signals ", code(signal), ". The workflow goes on.");
    cards.push(card("warn", "Signal", text, choices(button("Carry on", act.dismiss), goHome)));
  } else if (goal.lacks_evidence) {
    const text = `The robot has finished, but nothing proves ${unproven(goal).join(", ")}.`;
    const advice = html("p", { class: "quiet" }, "Extend the workflow, or cancel the goal.");
    const answers = choices(button("Give up", act.cancel));
    cards.push(card("warn", "The goal is not achieved", html("p", {}, text), advice, answers));
  } else if (goal.gave_up_on && goal.state !== "completed") {
    cards.push(card("bad", "The replan budget is spent", failure(goal.gave_up_on)));
  } else if (goal.state === "failed") {
    cards.push(card("bad", "Failed", failure(goal.end)));
  }
  return cards;
}
