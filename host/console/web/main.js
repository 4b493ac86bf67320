// Polls the console for its state, draws it, and turns clicks into commands.

import { api } from "./api.js";
import { drawDevice } from "./device.js";
import { badge, byId, code, draw, drawOptions, html, spaced } from "./dom.js";
import { asDraft, drawEditor } from "./editor.js";
import { drawFaults, wireFaults } from "./faults.js";
import { decision, heading, proof } from "./goal.js";
import { graph } from "./graph.js";
import { drawHome } from "./home.js";
import { drawTimeline } from "./timeline.js";

const POLL_MS = 200;
const DRAFT = "";
const FINAL_STATES = ["rejected", "completed", "cancelled", "failed"];
const FIRST_EXAMPLE = "walkthrough-2";

const identified = (id) => ({
  speaker_id: id,
  speaker_state: "identified",
  authority_gate: "pass",
});
const SPEAKERS = {
  "The cloud itself (no policy)": undefined,
  "user_001, identified": identified("user_001"),
  "user_002, identified": identified("user_002"),
  "Unknown voice, allowed": { speaker_state: "unknown", authority_gate: "pass" },
  "Unknown voice, not allowed": { speaker_state: "unknown", authority_gate: "deny" },
};

let state = { robots: [], drops: [] };
let preview;
let examples;
/** An id, DRAFT, or undefined for the newest. */
let chosenWorkflow;
let chosenRobot;
let refreshes = 0;
let previews = 0;
let refreshedAt = 0;

const shownGoal = () => (chosenWorkflow === DRAFT ? undefined : state.robot?.goal);
const speaker = () => SPEAKERS[byId("speaker").value];
const notify = (text) => (byId("notice").textContent = text);

async function post(path, body) {
  try {
    const answer = await api(path, { robot: state.robot?.id, ...body });
    notify("");
    if (answer?.workflow_id) chosenWorkflow = answer.workflow_id;
    await refresh();
  } catch (error) {
    notify(error.message);
  }
}

const sendPlan = (text, more) => post("plan", { text, speaker_policy: speaker(), ...more });
const replan = (text) => sendPlan(text, { workflow: shownGoal().workflow_id, replan: true });
const control = (type, more) => {
  const message = { type, cloud_workflow_id: shownGoal().workflow_id, speaker_policy: speaker() };
  return post("command", { message: { ...message, ...more } });
};

const answers = {
  replan: (steps) => replan(JSON.stringify(steps)),
  cancel: () => control("cancel_workflow"),
  dismiss: () => post("dismiss", { workflow: shownGoal().workflow_id }),
};

function drawMasthead() {
  const { robot, robots, sim, bridge_url: url } = state;
  const ids = robots.map((id) => [id, id]);
  drawOptions(byId("robot"), ids, robot?.id);
  byId("robot").hidden = !robot;
  draw(byId("robot-kind"), [!robot, url, sim && state.speed], ([isAlone, , speed]) => {
    if (isAlone) return url && ["Waiting for a bridge at ", code(url)];
    return speed && `Simulated, ${speed}× speed`;
  });
  draw(byId("link"), robot?.connected_at_ms ? "connected" : "offline", (word) => badge(word));
}

/** A control that is disabled or removed would drop the keyboard's focus to the page's start. */
function handOnFocus(control) {
  if (control.isConnected && !control.disabled && !control.hidden) return;
  const opposite = byId({ pause: "resume", resume: "pause" }[control.id]);
  (opposite && !opposite.disabled ? opposite : byId("graph")).focus({ preventScroll: true });
}

function drawWorkflow() {
  const focused = document.activeElement;
  const goal = shownGoal();
  const goals = (state.robot?.goals ?? []).toReversed();
  const options = goals.map(({ id, state }) => [id, `${id} · ${spaced(state)}`]);
  drawOptions(byId("workflow"), [[DRAFT, "Draft"], ...options], goal?.workflow_id ?? DRAFT);

  const { utterance, steps = [] } = goal ?? preview ?? {};
  const title = goal?.workflow_id ?? "The plan in the editor";
  draw(byId("goal"), { state: goal?.state ?? "draft", utterance, title }, heading);
  const view = byId("graph");
  const faulty = goal ? undefined : preview?.problem?.step_id;
  if (draw(view, { steps, draft: !goal, faulty, room: view.clientWidth }, graph)) {
    const current =
      view.querySelector(".step.bad, .step.warn, .step.live") ??
      view.querySelector(`[data-step="${CSS.escape(goal?.gave_up_on?.cloud_step_id ?? "")}"]`);
    if (current) {
      view.scrollLeft = current.offsetLeft + (current.offsetWidth - view.clientWidth) / 2;
      view.scrollTop = current.offsetTop + (current.offsetHeight - view.clientHeight) / 2;
    }
  }
  draw(byId("proof"), goal, proof);
  const { decision: open, rejection, end } = goal ?? {};
  const held = open?.event && goal.steps;
  const unachieved = [goal?.gave_up_on, goal?.lacks_evidence && goal.effects];
  draw(byId("decision"), [goal?.workflow_id, open, rejection, end, held, unachieved], () =>
    decision(goal, answers),
  );

  const isOpen = goal && !goal.end && !FINAL_STATES.includes(goal.state);
  const isInterrupted = open?.event?.reason_code === "INTERRUPTED";
  const enabled = {
    send: state.robot,
    replan: isOpen,
    extend: isOpen || end?.eventName === "WORKFLOW_COMPLETED",
    pause: isOpen && !goal.paused,
    resume: isOpen && (goal.paused || isInterrupted),
    // A completed workflow may have left cleaning or a patrol running.
    cancel: isOpen || end?.eventName === "WORKFLOW_COMPLETED",
  };
  byId("undo").hidden = !(isOpen && goal.steps.some((step) => step.compensation));
  for (const [id, isEnabled] of Object.entries(enabled)) byId(id).disabled = !isEnabled;
  handOnFocus(focused);
}

function drawAll() {
  const { robot, sim, drops } = state;
  drawMasthead();
  drawWorkflow();
  drawTimeline(robot, drops);
  drawHome(sim, robot?.context);
  drawFaults(sim, robot?.connected_at_ms);
  drawDevice(robot);
}

async function refresh() {
  const turn = ++refreshes;
  const choice = Object.entries({ robot: chosenRobot, workflow: chosenWorkflow });
  const query = new URLSearchParams(choice.filter(([, value]) => value !== undefined));
  const next = await api(`state?${query}`);
  if (turn !== refreshes) return;
  const rooms = ({ robot }) => JSON.stringify(robot?.context?.map?.rooms);
  const hasNewMap = rooms(next) !== rooms(state);
  [state, refreshedAt] = [next, performance.now()];
  chosenRobot ??= state.robot?.id;
  drawAll();
  if (hasNewMap) await check();
}

async function check() {
  if (shownGoal()?.state === "rejected") chosenWorkflow = DRAFT;
  const turn = ++previews;
  drawEditor(preview);
  const body = { robot: state.robot?.id, text: byId("plan").value, speaker_policy: speaker() };
  const next = await api("preview", body).catch((error) => void notify(error.message));
  if (turn !== previews) return;
  preview = next;
  drawEditor(preview);
  drawWorkflow();
}

function loadExample() {
  byId("plan").value = asDraft(examples[byId("example").value]);
  if (FINAL_STATES.includes(shownGoal()?.state)) chosenWorkflow = DRAFT;
  return check();
}

async function start() {
  examples = await api("examples");
  const names = Object.keys(examples);
  const options = names.map((name) => [name, name.replaceAll("-", " ")]);
  drawOptions(byId("example"), options, FIRST_EXAMPLE);
  await loadExample();
}

async function poll(wasDown) {
  let isDown = false;
  try {
    if (!examples) await start();
    await refresh();
    if (wasDown) notify("");
  } catch (error) {
    isDown = true;
    notify(error.message);
    draw(byId("link"), "offline", (word) => badge(word));
    drawDevice(state.robot, performance.now() - refreshedAt);
  }
  setTimeout(poll, isDown ? 5 * POLL_MS : POLL_MS, isDown);
}

const on = (id, event, listener) => byId(id).addEventListener(event, listener);
on("plan", "input", check);
on("plan", "keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) byId("send").click();
});
on("example", "change", loadExample);
on("speaker", "change", check);
on("send", "click", () => sendPlan(byId("plan").value));
on("replan", "click", () => replan(byId("plan").value));
on("extend", "click", () => sendPlan(byId("plan").value, { workflow: shownGoal().workflow_id }));
for (const verb of ["pause", "resume", "cancel"])
  on(verb, "click", () => control(`${verb}_workflow`));
on("undo", "click", () => control("cancel_workflow", { compensate: true }));
on("workflow", "change", ({ target }) => {
  chosenWorkflow = target.value;
  refresh();
});
on("robot", "change", ({ target }) => {
  [chosenRobot, chosenWorkflow] = [target.value, undefined];
  refresh();
});
wireFaults(post);
byId("speaker").append(...Object.keys(SPEAKERS).map((name) => html("option", {}, name)));
poll();
