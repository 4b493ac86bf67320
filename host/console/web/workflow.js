// The Workflow panel: the chosen run, and what else the robot is doing.

import { address, go, queryOf, show } from "./address.js";
import { api } from "./api.js";
import { drawCards } from "./cards.js";
import { command } from "./commands.js";
import { drawControls, isShown, liveRuns } from "./controls.js";
import { badge, button, byId, download, draw, drawOptions, html, on, placeholder } from "./dom.js";
import { startDraft } from "./drafts.js";
import { heading, proof } from "./goal.js";
import { drawGraph } from "./graph.js";
import { fault, preview } from "./plan.js";
import { reach } from "./reach.js";
import { drawResultForms } from "./results.js";
import { notify } from "./store.js";
import { labelOf, moment, ownerOf, titleOf } from "./words.js";

const DRAFT = "";
const FILE = "\n";

function drawChoice({ robot, run, place }) {
  const runs = robot?.runs ?? [];
  const options = [[DRAFT, "The plan in the editor"], ...runs.map((it) => [it.id, labelOf(it)])];
  if (place.file) options.push([FILE, "From a file"]);
  else if (place.workflow && !runs.some(({ id }) => id === place.workflow)) {
    options.push([place.workflow, run ? labelOf(run.summary) : place.workflow]);
  }
  drawOptions(byId("workflow"), options, place.file ? FILE : (place.workflow ?? DRAFT));
}

function drawOthers(now) {
  const line = (run) =>
    html(
      "p",
      { class: "live" },
      html(
        "span",
        {},
        run.is_scheduled
          ? "Scheduled: "
          : run.state !== "completed"
            ? "Unfinished: "
            : "Still cleaning or on patrol: ",
        html("b", {}, titleOf(run)),
        ` by ${ownerOf(run)} `,
        badge(run.state),
      ),
      button("Show", () => show(run.id)),
    );
  const others = liveRuns(now).filter((run) => !isShown(now, run));
  draw(byId("others"), others, () => others.map(line));
}

async function save() {
  const { robot, workflow } = address();
  const saved = await api(`save?${queryOf({ robot, workflow })}`);
  const file = new Blob([JSON.stringify(saved, null, 1)], { type: "application/json" });
  download(file, `${robot}-${workflow}.json`);
}

async function open(input) {
  const [file] = input.files;
  try {
    go({ robot: address().robot, file: await api("open", file) });
  } catch (error) {
    notify(`${file.name}: ${error.message}`);
  }
  input.value = "";
}

function drawAbout({ run, place, saved_at_ms: savedAt, outage }) {
  const { summary, plan } = run ?? {};
  const facts = run && [
    summary.id,
    run.robot,
    `by ${ownerOf(summary)}`,
    moment(summary.began_at_ms),
  ];
  const again = () => command("plan", { action: "run_again", text: JSON.stringify(plan) });
  draw(byId("about"), [facts, place, savedAt, outage], () => [
    run &&
      html(
        "span",
        {},
        facts.join(" · "),
        savedAt && html("b", {}, ` · from a file, as it was at ${moment(savedAt)}`),
      ),
    run && html("a", { href: `?${queryOf(place)}` }, "Link"),
    run && !place.file && button("Save", () => save().catch((error) => notify(error.message))),
    plan && button("Copy to the editor", () => startDraft(plan)),
    plan && place.robot && !outage && button(`Run again on ${place.robot}`, again),
  ]);
}

/** A control that is disabled or removed would drop the keyboard's focus to the page's start. */
function handOnFocus(control) {
  if (control.isConnected && !control.disabled && !control.hidden) return;
  const opposite = byId({ pause: "resume", resume: "pause" }[control.id]);
  (opposite && !opposite.disabled ? opposite : byId("graph")).focus({ preventScroll: true });
}

function drawSteps({ run, place, isLoaded }) {
  if (run) {
    const { goal, summary, unanswered_steps: unanswered } = run;
    draw(byId("goal"), [titleOf(summary), goal.state], heading);
    const isUnsent = !goal.steps.length && unanswered.length > 0;
    const steps = isUnsent ? unanswered : goal.steps;
    return drawGraph({ steps, results: goal.step_results, state: isUnsent && "NO_RECEIPT_YET" });
  }
  if (place.workflow || place.file) {
    const text = place.file
      ? "This console has not opened that file."
      : "This console has no such run of this robot.";
    draw(byId("goal"), [place, isLoaded], () => isLoaded && placeholder(text));
    return drawGraph();
  }
  const { utterance, steps = [] } = preview() ?? {};
  draw(byId("goal"), [titleOf({ utterance, id: "The plan in the editor" }), "draft"], heading);
  drawGraph({ steps, state: "DRAFT", faulty: fault(preview())?.step_id });
}

export function drawWorkflow(now) {
  const focused = document.activeElement;
  drawChoice(now);
  drawControls(now);
  drawOthers(now);
  drawAbout(now);
  drawSteps(now);
  draw(byId("proof"), [now.run?.goal, now.conversation?.call_budget ?? "?"], proof);
  drawCards(now);
  drawResultForms(now);
  const isPast = now.run?.summary.is_open && !now.place.file && reach(now) !== "connected";
  for (const id of ["goal", "graph"]) byId(id).classList.toggle("past", Boolean(isPast));
  handOnFocus(focused);
}

on("workflow", "change", ({ target }) => show(target.value));
on("open", "click", () => byId("file").click());
on("file", "change", ({ target }) => open(target));
