// Where the goal stands, and what proves it.

import { badge, counted, html, spaced } from "./dom.js";

export const heading = ([title, state]) => [html("h3", { lang: "ko" }, title), badge(state)];

export const unproven = (goal) =>
  goal.effects
    .filter((effect) => !effect.proven)
    .map(({ step, evidence }) => (evidence ? `${step} (${spaced(evidence)})` : step));

export function proof([goal, callBudget]) {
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
      goal.missing_events > 0 && `; ${counted(goal.missing_events, "event")} missing`,
    ),
    html(
      "span",
      {},
      `Replans ${goal.replans_used} of ${goal.replan_budget}`,
      goal.planner_calls > 0 && ` · planner calls ${goal.planner_calls} of ${callBudget}`,
    ),
  ];
}
