// The console shows nothing that is not so.

import assert from "node:assert/strict";
import { test } from "node:test";

import { LONG_PLAN, cleaning, move, ready, remote, startRobot } from "./harness.js";

test("a bridge that hangs is offline within 30 s", async (t) => {
  const { see, bridge } = await remote(t);
  const hungAt = Date.now();
  bridge.signal("SIGSTOP");
  await see("#link", "not answering");
  await see("#context-note", "last known");
  await see("#link", "offline");
  assert.ok(Date.now() - hungAt < 30_000);
  bridge.signal("SIGCONT");
  await see("#link", "connected");
});

test("a console that hangs is noticed, and a Send that waited in it starts nothing", async (t) => {
  const { page, see, signal, runsOf } = await ready(t, 10);
  signal("SIGSTOP");
  await page.click("#send");
  await see("#news", "The console does not answer");
  await see("#link", "unknown");
  await see("#context-note", "last known");
  assert.ok(await page.isDisabled("#send"));
  await see("#notice", "did not answer");
  signal("SIGCONT");
  await see("#link", "connected");
  assert.deepEqual(await runsOf("a1-sim"), []);
});

test("a DeviceAgent that hangs or dies is named", async (t) => {
  const { see, agent } = await remote(t);
  agent.signal("SIGSTOP");
  await see("#news", "DeviceAgent");
  await see("#context-note", "last known");
  await agent.kill();
  await see("#link", "no DeviceAgent");
  await see("#news", "cannot reach DeviceAgent");
});

test("a second bridge with the same id is named, and gets no command", async (t) => {
  const app = await remote(t);
  await startRobot(t, app, "a1-0007", 'policy.mode = "shadow"');
  await app.see("#news", "Two bridges call themselves a1-0007");
  await app.write([move("go", "주방")]);
  await app.send();
  await app.goalIs("completed");
  assert.equal(await app.page.locator("#timeline .disconnected").count(), 0);
});

async function blockedInWalkthrough4(t) {
  const app = await ready(t, 100);
  await app.click("Block the path");
  await app.page.selectOption("#example", "walkthrough-4");
  await app.send();
  await app.stepIs("step_2", "blocked");
  return app;
}

test("after Try again, later steps wait", async (t) => {
  const { page, see, click, texts } = await blockedInWalkthrough4(t);
  await page.evaluate(() => {
    const graph = document.getElementById("graph");
    window.states = new Set();
    const note = () =>
      window.states.add(graph.querySelector('[data-step="step_3"] .badge').textContent);
    new MutationObserver(note).observe(graph, { childList: true });
  });
  await click("Try again");
  await see('[data-step="step_2"]', /try 2.*blocked/);
  assert.deepEqual(await texts(".step .badge"), ["completed", "blocked", "waiting"]);
  assert.deepEqual(await page.evaluate(() => [...window.states]), ["waiting"]);
});

test("after Return to the station, the card leads to the goal", async (t) => {
  const { see, click, goalIs, shoot } = await blockedInWalkthrough4(t);
  await click("Return to the station");
  await see(".card", "Trying again runs step_2, step_3");
  await see("#verdict", "Extend: changes nothing");
  await shoot("unachieved");
  await click("Block the path");
  await click("Try the rest again");
  await goalIs("completed");
  await see("#proof", "Evidence for 4 of 4 effects");
  await see("#doing", "안방");
});

test("a workflow and a hold go on after the console is killed", async (t) => {
  const { see, click, send, write, goalIs, stepIs, restart } = await remote(t);
  await write([move("go", "주방"), { ...move("on", "안방", "go"), delayMs: 2000 }]);
  await send();
  await stepIs("go", "completed");
  await restart();
  await goalIs("completed");
  await see("#proof", "Evidence for 2 of 2 effects");
  await see("#timeline", "The console started again");

  await write([{ cloud_step_id: "ask", task_type: "cloud_step", timeoutMs: 300 }]);
  await send();
  await see(".card", /Decision needed.*TIMEOUT/);
  await restart();
  await see("#timeline", "The console started again");
  await click("Give up");
  await goalIs("cancelled");
});

test("the console's own robot comes back where it was, with its hold and its faults", async (t) => {
  const { page, see, click, goalIs, restart } = await blockedInWalkthrough4(t);
  await page.waitForTimeout(1200);
  await restart();
  await see(".card", /Decision needed.*OUTCOME_UNKNOWN/);
  await see("#doing", "In 복도");
  await see('#block[aria-pressed="true"]');
  await click("Block the path");
  await click("Try again");
  await goalIs("completed");
});

test("an open decision counts down, and its end names the step and the cause", async (t) => {
  const { see, send, write, goalIs, shoot } = await remote(t, "policy.decision_timeout_ms = 4000");
  await write([
    { cloud_step_id: "ask", task_type: "cloud_step", timeoutMs: 100 },
    move("go", "주방", "ask"),
  ]);
  await send();
  await see("#countdown", /gives up in [34] s/);
  await see("#countdown", /gives up in [12] s/);
  await goalIs("failed");
  await see(".card", /No decision came in time.*Failure codeTIMEOUT.*Failed stepask/);
  await shoot("timed-out");
});

test("a drained battery stays drained on the station", async (t) => {
  const { page, see, click } = await ready(t, 1000);
  await click("Drain the battery");
  await see("#gauges", /Battery\d\d?%PM/);
  await page.waitForTimeout(1500);
  await see('#drain[aria-pressed="true"]');
  await see('[data-source="battery"]', "low");
  await click("Drain the battery");
  await see("#gauges", "charging");
});

test("a blocked corridor stops the robot in it, and a reload shows what is blocked", async (t) => {
  const { page, see, click, send, write, stepIs, goalIs } = await ready(t, 3);
  await page.selectOption("#block-room", "복도");
  await write([move("go", "안방")]);
  await send();
  await see('[data-source="location"]', "복도");
  await click("Block the path");
  await stepIs("go", "blocked");
  await see("#doing", "Blocked in 복도");
  await page.reload();
  await see('#block[aria-pressed="true"]');
  assert.equal(await page.inputValue("#block-room"), "복도");
  await page.selectOption("#block-room", "주방");
  await see('#block[aria-pressed="false"]');
  await click("Give up");
  await goalIs("cancelled");
});

test("a replaced workflow says so", async (t) => {
  const { page, see, send, write } = await cleaning(t);
  await write([{ ...LONG_PLAN[0], params: { position: "주방" } }]);
  await send();
  await page.goBack();
  await see(".card", "A newer workflow took the robot's body");
});

test("cleaning that was left running can be paused, resumed and cancelled", async (t) => {
  const { see, click, send, write } = await ready(t, 20);
  await write([LONG_PLAN[0]]);
  await send();
  await see(".card", "Its cleaning or patrol goes on");
  await click("Pause");
  await see(".card", "is paused");
  await click("Resume");
  await see("#doing", "Purifying");
  await see(".card", "goes on");
  await click("Cancel");
  await see("#doing", /^In 거실/);
});

test("a Stop that failed is still told after the robot has given up on it", async (t) => {
  const { page, see, click, send, write, stepIs, agent, runsOf } = await remote(
    t,
    "policy.decision_timeout_ms = 200",
  );
  await write(LONG_PLAN);
  await send();
  await see("#context", /cleaningrunning/);
  await stepIs("clean", "running");
  for (const name of ["stops_fail", "ignore_cancels"]) agent.write({ do: name });
  await page.waitForTimeout(300);
  await click("Stop");
  await see(".card", "had not confirmed its stop");
  while ((await runsOf("a1-0007"))[0].is_open) await page.waitForTimeout(100);
  await page.reload();
  await see("#news", "has not confirmed the Stop");
  await see("#robot", "a1-0007 · busy");
});
