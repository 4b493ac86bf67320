// The Plan panel: the verdicts on the editor's text, and the three ways to send it.

import { api } from "./api.js";
import { command } from "./commands.js";
import { byId, code, counted, draw, html } from "./dom.js";
import { seal } from "./drafts.js";
import { drawEditor } from "./editor.js";
import { speaker } from "./speaker.js";
import { state } from "./store.js";

const ACTIONS = { send: "Send", replan: "Replan", extend: "Extend" };

/** `answer` is the console's preview of `question`. */
let checked = { question: undefined, answer: undefined };
let asked;

export const preview = () => checked.answer;

/** The shown workflow, if it can still take steps. */
function changeable({ run, place }) {
  if (!run || place.file || run.summary.is_stop) return undefined;
  const isOver = ["rejected", "cancelled", "failed"].includes(run.goal.state);
  return isOver ? undefined : run.goal;
}

function wording(verdict) {
  if (verdict.kind === "refused") return ["bad", code(verdict.code), " ", verdict.detail];
  if (verdict.kind === "starts")
    return ["good", `passes admission, ${counted(verdict.steps, "step")}`];
  if (verdict.kind === "cancels") return ["warn", "has no steps, so it cancels the workflow"];
  if (verdict.kind === "repeats") return ["warn", "changes nothing; these steps need new ids"];
  const changes = [
    verdict.added_steps && `adds ${counted(verdict.added_steps, "step")}`,
    verdict.retired_steps && `retires ${counted(verdict.retired_steps, "step")}`,
    verdict.results && `gives ${counted(verdict.results, "result")}`,
  ].filter(Boolean);
  const text = changes.join(", ") || "adds no step";
  return [changes.length ? "good" : "warn", text];
}

const verdictsOf = (answer) =>
  Object.entries(ACTIONS).flatMap(([action, name]) =>
    answer?.[action] ? [[name, answer[action]]] : [],
  );

/** The refusal to mark in the text, if no way of sending it would pass. */
export function fault(answer) {
  const verdicts = verdictsOf(answer).map(([, verdict]) => verdict);
  return verdicts.every(({ kind }) => kind === "refused") ? verdicts[0] : undefined;
}

function verdictLines(answer) {
  const sayings = Map.groupBy(verdictsOf(answer), ([, verdict]) => JSON.stringify(verdict));
  const lines = [...sayings.values()].map((same) => {
    const [[first, verdict]] = same;
    const [tone, ...text] = wording(verdict);
    if (first === "Send" && verdict.workflow)
      text.unshift(`the plan names ${verdict.workflow}, which exists, and `);
    return html(
      "p",
      { class: tone },
      html("b", {}, same.map(([name]) => name).join(", "), ": "),
      text,
    );
  });
  const ignored = answer?.ignored_fields.map((path, at) => [at > 0 && ", ", code(path)]);
  const warning = "Not known to the bridge, and ignored. Is it misspelt? ";
  return [lines, ignored?.length > 0 && html("p", { class: "warn" }, warning, ignored)];
}

/** Asks again whenever the text, the speaker, the rooms or the workflow's steps have changed. */
async function check(now) {
  const goal = changeable(now);
  const body = {
    robot: now.place.robot,
    workflow: goal?.workflow_id,
    text: byId("plan").value,
    speaker_policy: speaker(),
  };
  const steps = goal?.steps.map((step) => [step.state, step.retired]);
  const newest = now.robot?.runs[0];
  const question = JSON.stringify([body, now.robot?.rooms, steps, newest]);
  if (now.outage || question === asked) return;
  asked = question;
  const answer = await api("preview", body).catch((error) => ({
    steps: [],
    ignored_fields: [],
    send: { kind: "refused", code: "Not checked.", detail: error.message },
    hasFailed: true,
  }));
  if (question !== asked) return;
  checked = { question, answer };
  if (answer.hasFailed) setTimeout(() => (asked = undefined), 1000);
  byId("plan").dispatchEvent(new Event("checked"));
}

export function drawPlan(now) {
  check(now);
  drawEditor(fault(preview()));
  draw(byId("verdict"), preview(), verdictLines);
  byId("verdict").ariaBusy = checked.question !== asked;
  const canSend = now.place.robot && now.now_ms && !now.outage;
  draw(byId("send"), now.place.robot, (robot) => (robot ? `Send to ${robot}` : "Send"));
  byId("send").disabled = !canSend;
  byId("replan").disabled = byId("extend").disabled = !canSend || !changeable(now);
}

for (const action of Object.keys(ACTIONS)) {
  byId(action).addEventListener("click", () => {
    const workflow = action === "send" ? undefined : state().place.workflow;
    seal();
    command("plan", { action, workflow, text: byId("plan").value });
  });
}
byId("plan").addEventListener("keydown", (event) => {
  const isSend = event.key === "Enter" && (event.ctrlKey || event.metaKey);
  if (isSend && !event.repeat) byId("send").click();
});
