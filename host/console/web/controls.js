// Pause, Resume and Cancel, and which workflow a click on them means.

import { queryOf } from "./address.js";
import { statusOf } from "./cards.js";
import { control } from "./commands.js";
import { byId, on } from "./dom.js";
import { state } from "./store.js";
import { titleOf } from "./words.js";

export const isShown = ({ place }, run) => !place.file && run.id === place.workflow;
export const liveRuns = ({ robot }) => robot?.live.filter((run) => !run.is_stop) ?? [];

/** The shown run while it lives. Otherwise the one that the robot is running, if there is no doubt. */
function cancelTarget(now) {
  const shown = liveRuns(now).find((run) => isShown(now, run));
  if (shown && shown.state !== "rejected") return shown;
  const running = liveRuns(now).filter((run) => !run.is_scheduled && !isShown(now, run));
  if (running.length === 1) return running[0];
  const isUnachieved = !running.length && !now.place.file && now.run?.goal.lacks_evidence;
  return isUnachieved ? now.run.summary : undefined;
}

/** What the controls were last drawn for, which is what a click means. */
let toCancel;
/** A click that was meant for one workflow must not land on the next. */
const RETARGET_MS = 1200;
let lastTarget = { id: undefined, place: undefined, until: 0 };

export function drawControls(now) {
  const goal = now.place.file ? undefined : now.run?.goal;
  const isLive = goal && liveRuns(now).some((run) => isShown(now, run));
  const isInterrupted = ["INTERRUPTED", "SAFETY_STOP"].includes(goal?.decision?.event?.reason_code);
  toCancel = cancelTarget(now);
  const place = queryOf(now.place);
  const isSwitch = lastTarget.place === place && lastTarget.id !== toCancel?.id;
  if (toCancel && isSwitch && performance.now() < lastTarget.until) toCancel = undefined;
  else if (toCancel)
    lastTarget = { id: toCancel.id, place, until: performance.now() + RETARGET_MS };
  const isPaused = goal?.paused || statusOf(now)?.state === "PAUSED";
  const isOther = toCancel && !isShown(now, toCancel);
  byId("cancel").textContent = isOther ? "Cancel the running one" : "Cancel";
  byId("cancel").title = toCancel ? `Cancel ${titleOf(toCancel)}` : "";
  byId("undo").hidden = !(isLive && !goal.end && goal.steps.some((step) => step.compensation));
  const enabled = {
    pause: isLive && !isPaused,
    resume: isLive && !now.outage && (isPaused || isInterrupted),
    cancel: toCancel,
  };
  for (const [id, isEnabled] of Object.entries(enabled)) byId(id).disabled = !isEnabled;
}

const VERBS = { pause: "pause", resume: "resume", undo: "cancel_and_compensate" };
for (const [id, verb] of Object.entries(VERBS))
  on(id, "click", () => control(state().place.workflow, verb));
on("cancel", "click", () => control(toCancel.id, "cancel"));
