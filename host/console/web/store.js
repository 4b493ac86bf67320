// The console's last answer for the page's address.

import { address, queryOf } from "./address.js";
import { api } from "./api.js";
import { byId } from "./dom.js";

const POLL_MS = 200;
const RETRY_MS = 1000;

/** `place` is the address that `data` answers, and `outage` why the console gave no newer one. */
const last = { data: { robots: [] }, place: undefined, at: 0, outage: undefined };
const listeners = [];
let asked = 0;
let answered = 0;

/** By the console's clock, which stamps everything that is shown. */
export const now = () => Math.round((last.data.now_ms ?? 0) + performance.now() - last.at);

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
export const notify = (text) => (byId("notice").textContent = text);
export const announce = () => listeners.forEach((listener) => listener(state()));

export async function refresh() {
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
