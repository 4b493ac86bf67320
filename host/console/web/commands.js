// The commands that go to the console, and what guards them against slips.

import { address, queryOf, show } from "./address.js";
import { NoAnswer, api } from "./api.js";
import { speaker } from "./speaker.js";
import { announce, notify, now, refresh } from "./store.js";

const REPEAT_MS = 1000;
const RESEND_MS = 200;
/** The page tells of a stop that has not arrived after this long. */
const LATE_MS = 1000;

const stamped = (robot, body) => ({ robot, at_ms: now(), speaker_policy: speaker(), ...body });

/** Acts on the robot in the address. Gives the answer, or nothing if there is a notice instead. */
export async function post(path, body) {
  const { robot } = address();
  try {
    const answer = await api(path, stamped(robot, body));
    notify("");
    refresh();
    return answer;
  } catch (error) {
    const unknown = `The console did not answer. Check whether ${robot} got this before you repeat it.`;
    notify(error instanceof NoAnswer ? unknown : `${robot}: ${error.message}`);
  }
}

const repeatsUntil = new Map();

/** A command about a workflow, which is then shown. A second press of the same adds nothing. */
export async function command(path, body) {
  const before = address();
  const key = JSON.stringify([path, before.robot, body, speaker()]);
  if (performance.now() < repeatsUntil.get(key)) return;
  repeatsUntil.set(key, Infinity);
  const workflow = await post(path, body);
  repeatsUntil.set(key, workflow ? performance.now() + REPEAT_MS : 0);
  if (workflow && queryOf(address()) === queryOf(before)) show(workflow);
}

const undelivered = new Set();
export const undeliveredStops = () => [...undelivered].map(({ words }) => words);

/** For what stops the robot. It is never taken for a repeat, and is sent until the console answers. */
export async function insist(name, path, body) {
  const { robot } = address();
  const request = stamped(robot, body);
  const stop = { words: `The ${name} for ${robot}` };
  const late = setTimeout(() => undelivered.add(stop) && announce(), LATE_MS);
  try {
    for (;;) {
      try {
        return await api(path, request);
      } catch (error) {
        if (!(error instanceof NoAnswer)) return void notify(`${robot}: ${error.message}`);
        await new Promise((resolve) => setTimeout(resolve, RESEND_MS));
      }
    }
  } finally {
    clearTimeout(late);
    undelivered.delete(stop);
    refresh();
  }
}

export async function control(workflow, verb) {
  const [before, body] = [address(), { workflow, verb }];
  const name = verb === "pause" ? "Pause" : "Cancel";
  const isSent = await (verb === "resume" ? post("control", body) : insist(name, "control", body));
  if (isSent && queryOf(address()) === queryOf(before)) show(workflow);
}

// By a double click's second half, another button may be under the pointer.
addEventListener(
  "click",
  (event) =>
    event.detail > 1 && event.target.closest("button:not(#stop)") && event.stopPropagation(),
  { capture: true },
);
