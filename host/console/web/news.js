// The lines under the masthead: all that keeps the page from being the present, and how a Stop went.

import { show } from "./address.js";
import { undeliveredStops } from "./commands.js";
import { button, byId, draw, duration, html } from "./dom.js";
import { reach } from "./reach.js";
import { clock } from "./words.js";

/** A bridge that is turned away tries again within a minute. */
const NAMESAKE_MS = 90_000;
const STOP_NEWS_MS = 15_000;

function stopNews({ robot, place, now }) {
  const stop = robot?.runs.find((run) => run.is_stop);
  // A Stop that failed is news until the person has gone on to something else.
  const isOld =
    stop?.state === "completed" ? now - stop.ended_at_ms > STOP_NEWS_MS : stop !== robot?.runs[0];
  if (!stop || (!stop.is_open && isOld)) return undefined;
  const [id, time] = [place.robot, clock(stop.began_at_ms)];
  if (stop.state === "completed") return ["good", `${id} confirmed the Stop of ${time}.`, stop.id];
  const text =
    robot.connected_at_ms || stop.state !== "candidate"
      ? `${id} has not confirmed the Stop of ${time}.`
      : `The Stop of ${time} has not reached ${id}, which is offline. It is sent when it connects.`;
  return ["bad", `${text} The robot may still be moving.`, stop.id];
}

function linkNews(state) {
  const { robot, place, outage, isLoaded, now } = state;
  const id = place.robot;
  if (outage)
    return [
      "bad",
      state.now_ms ? `${outage} What you see is from ${clock(state.now_ms)}.` : outage,
    ];
  if (!id || (!robot && !isLoaded)) return undefined;
  const waits = "A plan waits for it for 2 minutes.";
  if (!robot?.capabilities && !robot?.connected_at_ms && !robot?.status)
    return ["warn", `${id} has never connected to this console. ${waits}`];
  const heard =
    robot.status && ` It last answered ${duration(Math.max(now - robot.status.at_ms, 1000))} ago.`;
  return {
    offline: ["warn", `${id} is offline, so you see what was last known. ${waits}`],
    not_answering: [
      "warn",
      `${id} does not answer: its bridge, its DeviceAgent or the network hangs.${heard ?? ""}`,
    ],
    agent_away: [
      "bad",
      `The bridge on ${id} cannot reach DeviceAgent. Nothing can start, or be stopped.`,
    ],
  }[reach(state)];
}

function news(state) {
  const { robot, place, storage_error: storageError, now } = state;
  const namesake =
    `Two bridges call themselves ${place.robot}. You see and command the one that connected first; ` +
    "the other is turned away. Give each its own device_id.";
  return [
    ...undeliveredStops().map((words) => [
      "bad",
      `${words} has not reached the console. The robot may still be moving. Keep this page open, and it tries again.`,
    ]),
    linkNews(state),
    storageError && [
      "bad",
      `The console cannot write its record, so events wait on the robots: ${storageError}`,
    ],
    robot?.namesake_at_ms && now - robot.namesake_at_ms < NAMESAKE_MS && ["bad", namesake],
    stopNews(state),
  ].filter(Boolean);
}

export function drawNews(state) {
  draw(byId("news"), news(state), (lines) =>
    lines.map(([tone, text, run]) =>
      html("p", { class: tone }, text, run && button("Show", () => show(run))),
    ),
  );
}
