// The Conversation panel: what was said each way, and how each reply came about.

import { address, show } from "./address.js";
import { api } from "./api.js";
import { post } from "./commands.js";
import {
  badge,
  button,
  byId,
  code,
  counted,
  draw,
  drawEach,
  drawOptions,
  duration,
  html,
} from "./dom.js";
import { recall, remember } from "./memory.js";
import { drawQuestions } from "./questions.js";
import { state } from "./store.js";
import { clock } from "./words.js";

const identified = (id) => ({ speaker_id: id, speaker_state: "identified" });
const VOICES = {
  user_001: identified("user_001"),
  user_002: identified("user_002"),
  "Unknown voice": { speaker_state: "unknown" },
  "Several voices": { speaker_state: "multi_speaker" },
  "No identification": undefined,
};

/** When this tab last spoke, until it has shown the workflow that came of it. */
let spoke;

const json = (value) =>
  html("pre", {}, typeof value === "string" ? value : JSON.stringify(value, null, 1));
const part = (title, ...body) => html("details", {}, html("summary", {}, title), body);
const sum = (calls, key) => calls.reduce((total, call) => total + call[key], 0);

function ledger(calls) {
  const planners = calls.filter((call) => !call.step).length;
  return [
    counted(planners, "planner call"),
    calls.length > planners && counted(calls.length - planners, "cloud step"),
    `${sum(calls, "input_tokens")} tokens in, ${sum(calls, "output_tokens")} out`,
  ]
    .filter(Boolean)
    .join(" · ");
}

function admission({ state, effects, reasons }) {
  if (state === "activated")
    return `activated, for ${effects.map((effect) => effect.step).join(", ")}`;
  if (state === "blocked") return `blocked, and the plan is unchanged. ${reasons.join("; ")}`;
  return "none proposed, so each step is an effect";
}

function account({ trace }) {
  const call = ({ step, answer, problem, latency_ms: latency }) => [
    part(
      `${step ? `The result of ${step}` : "The planner's answer"} · ${duration(latency)}`,
      json(answer ?? "None"),
    ),
    problem && html("p", { class: "problem" }, problem),
  ];
  return [
    part("The context sent", json(trace.request)),
    trace.calls.map(call),
    part(`The plan: ${counted(trace.commands.length, "command")}`, json(trace.commands)),
    html("p", {}, `Experience goal: ${admission(trace.experience)}`),
  ];
}

/** Its body is fetched when it is first opened. */
function disclosure({ robot, id, trace }) {
  const body = html("div");
  const load = () =>
    api(`turn?${new URLSearchParams({ robot, id })}`).then(
      (turn) => draw(body, "loaded", () => account(turn)),
      (error) => draw(body, error.message, (text) => text),
    );
  const summary = `${ledger(trace.calls)} · ${duration(sum(trace.calls, "latency_ms"))}`;
  return html("details", { class: "account", toggle: load }, html("summary", {}, summary), body);
}

function robotsLine({ occasion, trace, outcome, isThinking }) {
  const say = outcome?.say ?? trace?.say ?? occasion.say;
  const status = outcome && outcome.status !== "answered" && badge(outcome.status, "warn");
  if (say || status) return html("p", { class: "robot", lang: "ko" }, status, " ", say);
  const silence = isThinking
    ? "Waiting for an answer…"
    : trace
      ? "Nothing to say."
      : "No reply was sent.";
  return html("p", { class: "quiet" }, silence);
}

function row(turn) {
  const { occasion, trace, at_ms: at } = turn;
  const { kind, text, speaker } = occasion;
  const workflow = trace?.workflow_id ?? occasion.workflow;
  const who = { decision: "A hold or a signal", report: "The goal has ended" }[kind];
  const refused = turn.outcome?.receipts.find((receipt) => receipt.status === "rejected");
  return html(
    "li",
    { class: kind },
    html(
      "small",
      {},
      `${clock(at)} · ${who ?? speaker?.speaker_id ?? speaker?.speaker_state ?? "someone"}`,
      workflow && button("Show the workflow", () => show(workflow)),
    ),
    text && html("p", { class: "user", lang: "ko" }, text),
    robotsLine(turn),
    refused && html("p", { class: "problem" }, code(refused.reason_code), " ", refused.detail),
    trace && disclosure(turn),
  );
}

function follow(turns) {
  const own =
    spoke?.robot === address().robot &&
    turns.findLast((turn) => turn.occasion.kind === "utterance");
  if (!own?.trace || own.id === spoke.after) return;
  spoke = undefined;
  if (own.trace.workflow_id) show(own.trace.workflow_id);
}

export function drawConversation(now) {
  const { conversation, place, sim, outage } = now;
  const { turns = [], thinking_about: thinking = [] } = conversation ?? {};
  const list = byId("turns");
  const newest = list.lastElementChild;
  drawEach(
    list,
    turns.map((turn) => ({ ...turn, robot: place.robot, isThinking: thinking.includes(turn.id) })),
    row,
  );
  if (list.lastElementChild !== newest) list.scrollTop = list.scrollHeight;
  drawQuestions(now);

  const calls = turns.flatMap((turn) => turn.trace?.calls ?? []);
  const planner = conversation?.questions
    ? "You are the planner"
    : conversation && "With a planner";
  draw(byId("ledger"), [planner, calls.length > 0 && `these turns: ${ledger(calls)}`], (parts) =>
    parts.filter(Boolean).join("; "),
  );
  for (const id of ["utterance", "say"]) byId(id).disabled = !sim || Boolean(outage);
  byId("utterance").placeholder = sim ? "거실로 가서 청정해줘" : "Speak to the robot itself";
  follow(turns);
}

const voice = byId("voice");
drawOptions(
  voice,
  Object.keys(VOICES).map((name) => [name, name]),
  recall("voice"),
);
voice.addEventListener("change", () => remember("voice", voice.value));

byId("talk").addEventListener("submit", async (event) => {
  event.preventDefault();
  const input = byId("utterance");
  const utterance = input.value.trim();
  if (!utterance) return;
  input.value = "";
  const before = state().conversation?.turns.findLast((turn) => turn.occasion.kind === "utterance");
  spoke = { robot: address().robot, after: before?.id };
  if (!(await post("say", { utterance, speaker: VOICES[voice.value] }))) input.value ||= utterance;
});
