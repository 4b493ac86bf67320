// Draws every panel whenever the console's state, the address or the editor has changed.

import { drawAddStep, offerVocabulary } from "./add-step.js";
import { show } from "./address.js";
import { api } from "./api.js";
import { drawConversation } from "./conversation.js";
import { drawDevice } from "./device.js";
import { byId } from "./dom.js";
import { offerExamples } from "./drafts.js";
import { drawFaults } from "./faults.js";
import { drawGauges } from "./gauges.js";
import { drawHome } from "./home.js";
import { chooseRobot, drawMasthead } from "./masthead.js";
import { drawNews } from "./news.js";
import { drawPlan } from "./plan.js";
import { onChange, poll, state } from "./store.js";
import { drawTimeline } from "./timeline.js";
import { drawWorkflow } from "./workflow.js";

const PANELS = [
  drawMasthead,
  drawNews,
  drawConversation,
  drawPlan,
  drawAddStep,
  drawWorkflow,
  drawTimeline,
  drawHome,
  drawGauges,
  drawFaults,
  drawDevice,
];

function drawAll() {
  const now = state();
  for (const drawPanel of PANELS) drawPanel(now);
}

let loading;

/** Once the console answers, which may need a token first. */
function load({ outage }) {
  if (outage) return;
  loading ??= Promise.all([api("examples"), api("capabilities")]).then(
    ([examples, vocabulary]) => {
      offerVocabulary(vocabulary);
      offerExamples(examples);
    },
    () => (loading = undefined),
  );
}

for (const listener of [load, chooseRobot, drawAll]) onChange(listener);
for (const event of ["edited", "checked"]) byId("plan").addEventListener(event, drawAll);
for (const id of ["speaker", "show-drops"]) byId(id).addEventListener("change", drawAll);
addEventListener("resize", drawAll);
// A run that is over has nothing more to show than the new plan has.
byId("example").addEventListener("change", () => state().run?.summary.is_open || show(undefined));
poll();
