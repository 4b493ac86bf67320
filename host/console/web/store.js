// The console's last answer for the page's address, and the commands that go back.

import { address, queryOf, show } from "./address.js";
import { NoAnswer, api } from "./api.js";
import { byId } from "./dom.js";
import { speaker } from "./speaker.js";

const POLL_MS = 200;
const RETRY_MS = 1000;
const REPEAT_MS = 1000;

/** `place` is the address that `data` answers, and `outage` why the console gave no newer one. */
const last = { data: { robots: [] }, place: undefined, at: 0, outage: undefined };
const listeners = [];
let asked = 0;
let answered = 0;

/** By the console's clock, which stamps everything that is shown. */
const now = () => Math.round((last.data.now_ms ?? 0) + performance.now() - last.at);

/** It holds nothing of another robot or run than the address names. */
export function state() {
  const [place, { data, outage }] = [address(), last];
  const isLoaded = last.place !== undefined && queryOf(last.place) === queryOf(place);
  const hasRobot = last.place !== undefined && last.place.robot === place.robot;
  return {
    ...data,
    ...(!isLoaded && { run: undefined, saved_at_ms: undefined }),
    ...(!hasRobot && { robot: undefined, conversation: undefined, sim: undefined, drops: [] }),
    place,
    isLoaded,
    outage,
    now: now(),
  };
}

export const onChange = (listener) => listeners.push(listener);
const announce = () => listeners.forEach((listener) => listener(state()));
export const notify = (text) => (byId("notice").textContent = text);

async function refresh() {
  const [turn, place] = [++asked, address()];
  const answer = await api(`state?${queryOf(place)}`).then(
    (data) => ({ data, place, at: performance.now(), outage: undefined }),
    (error) => ({ outage: error.message }),
  );
  if (turn < answered) return;
  answered = turn;
  Object.assign(last, answer);
  announce();
}

export async function poll() {
  try {
    await refresh();
  } finally {
    setTimeout(poll, last.outage ? RETRY_MS : POLL_MS);
  }
}

addEventListener("popstate", () => {
  notify("");
  announce();
  refresh();
});
addEventListener("visibilitychange", refresh);

/** Acts on the robot in the address. Gives the answer, or nothing if there is a notice instead. */
export async function post(path, body) {
  const { robot } = address();
  try {
    const answer = await api(path, { robot, at_ms: now(), speaker_policy: speaker(), ...body });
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
  const request = { robot, at_ms: now(), speaker_policy: speaker(), ...body };
  const stop = { words: `The ${name} for ${robot}` };
  const late = setTimeout(() => undelivered.add(stop) && announce(), RETRY_MS);
  try {
    for (;;) {
      try {
        return await api(path, request);
      } catch (error) {
        if (!(error instanceof NoAnswer)) return void notify(`${robot}: ${error.message}`);
        await new Promise((resolve) => setTimeout(resolve, POLL_MS));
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
