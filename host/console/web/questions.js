// With no planner, the person at the console answers the Supervisor's questions.

import { card } from "./cards.js";
import { post } from "./commands.js";
import { byId, code, drawEach, html, labelled, typed } from "./dom.js";
import { notify } from "./store.js";

const VERBS = ["keep", "cancel", "pause", "resume", "retry", "replan", "extend"];

/** The editor may hold steps, a plan file, or a planner's whole answer. */
function editorsAnswer() {
  const plan = typed(byId("plan").value);
  if (!(plan instanceof Object)) return notify("The editor does not hold JSON.");
  if (Array.isArray(plan)) return { steps: plan };
  const { device_task_requests: steps, desired_effects: effects } = plan;
  return steps ? { steps, desired_effects: effects } : plan;
}

function title({ kind, utterance, event, signal }) {
  if (kind === "turn") return `Answer “${utterance}”`;
  return kind === "decision"
    ? `Decide about ${event.reason_code}`
    : `Decide about ${signal.signal}`;
}

function plannerForm({ number, question }) {
  const say = html("input", { name: "say", lang: "ko", autocomplete: "off" });
  const verb = html(
    "select",
    { name: "verb" },
    VERBS.map((name) => html("option", {}, name)),
  );
  const asks = html("input", { name: "asks", type: "checkbox" });
  const submit = (event) => {
    event.preventDefault();
    const plan = event.submitter?.value === "plan" ? editorsAnswer() : {};
    if (!plan) return;
    const words = {
      ...(say.value && { say: say.value }),
      ...(asks.checked && { expect_reply: true }),
      ...(verb.value !== "keep" && { active_workflow: verb.value }),
    };
    post("answer", { number, text: JSON.stringify({ ...plan, ...words }) });
  };
  const { refusal, active_workflow_id: active } = question;
  return html(
    "form",
    { submit },
    card(
      "live",
      title(question),
      refusal &&
        html(
          "p",
          { class: "problem" },
          "Refused; you have one more try. ",
          code(refusal.reason_code),
          " ",
          refusal.detail,
        ),
      labelled("Say", say),
      active && labelled("The active workflow", verb),
      html("label", {}, asks, " It is a question"),
      html(
        "div",
        { class: "buttons" },
        // Enter takes the first, which moves nothing.
        html("button", {}, "Answer with no steps"),
        html("button", { value: "plan" }, "Answer with the editor's plan"),
      ),
    ),
  );
}

function resultForm({ number, question }) {
  const { cloud_step_id: id, purpose, decides } = question;
  const value = JSON.stringify(decides.length ? { proceed: true, say: "" } : { say: "" });
  const result = html("input", { name: "result", value, autocomplete: "off" });
  const submit = (event) => {
    event.preventDefault();
    if (typed(result.value) instanceof Object) post("answer", { number, text: result.value });
    else notify("A result is a JSON object.");
  };
  const choice = html("div", { class: "buttons" }, html("button", {}, "Give the result"));
  return html(
    "form",
    { submit },
    card("live", `Run ${purpose ?? id}`, labelled("Result", result), choice),
  );
}

export function drawQuestions({ conversation }) {
  const form = (open) => (open.question.kind === "cloud_step" ? resultForm : plannerForm)(open);
  drawEach(byId("questions"), conversation?.questions ?? [], form);
}
