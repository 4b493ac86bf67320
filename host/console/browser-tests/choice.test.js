// The console acts on what the person chose.

import assert from "node:assert/strict";
import { test } from "node:test";

import { LONG_PLAN, cleaning, move, open, ready, remote, start } from "./harness.js";

test("the chosen robot outlasts a restart and a reload, and is the only one that moves", async (t) => {
  const { page, cloud, see, send, write, goalIs, restart, api, runsOf } = await open(t, "--no-sim");
  await page.goto("about:blank");
  const fleet = start(t, "sim", "--fleet", "20", "--cloud", cloud, "--speed", "100");
  while ((await api("state")).robots.length < 20) await page.waitForTimeout(100);
  await page.goBack();
  await see("#robot", "a1-0020");
  assert.equal(await page.inputValue("#robot"), "");
  assert.ok(await page.isDisabled("#send"));

  await page.selectOption("#robot", "a1-0013");
  fleet.signal("SIGSTOP");
  await restart();
  await page.reload();
  await see("#news", "a1-0013 is offline");
  await see("#robot", "a1-0001 · offline");
  await write([move("go", "주방")]);
  await send();
  await see(".card", "Waiting for a receipt from a1-0013");
  fleet.signal("SIGCONT");
  await goalIs("completed");

  // Before the page can have heard of the other robot.
  await page.evaluate(() => {
    const robot = document.getElementById("robot");
    robot.value = "a1-0005";
    robot.dispatchEvent(new Event("change"));
    document.getElementById("send").click();
  });
  await see("#about", "a1-0005");
  await goalIs("completed");
  const moved = [];
  for (const { id } of (await api("state")).robots) moved.push(...(await runsOf(id)).map(() => id));
  assert.deepEqual(moved, ["a1-0005", "a1-0013"]);
});

test("a double click, or Enter twice, sends one workflow", async (t) => {
  const { page, write, goalIs, api, runsOf } = await ready(t, 100);
  const at = (time) => [
    { cloud_step_id: "add", capability: "add_schedule", params: { type: "clean", time } },
  ];
  await write(at("09:00"));
  await page.dblclick("#send", { delay: 80 });
  await goalIs("completed");
  await write(at("10:00"));
  await page.evaluate(() => [1, 2].forEach(() => document.getElementById("send").click()));
  await page.locator(".step", { hasText: /10:00.*completed/ }).waitFor();
  assert.equal((await runsOf("a1-sim")).length, 2);
  assert.equal((await api("state?robot=a1-sim")).sim.schedules.length, 2);
});

test("a typed plan and the speaker outlast a reload, an example and another tab", async (t) => {
  const { page, see, newTab } = await ready(t, 10);
  const typed = '{"utterance": "내 계획", unfinished';
  await page.fill("#plan", typed);
  await page.selectOption("#speaker", "user_002, identified");
  const other = await newTab();
  await other.page.fill("#plan", "[]");
  await other.page.selectOption("#speaker", { index: 0 });
  await page.reload();
  assert.equal(await page.inputValue("#plan"), typed);
  assert.equal(await page.inputValue("#speaker"), "user_002, identified");

  await page.selectOption("#example", "walkthrough-4");
  await see("#goal", "거실에 들렀다가");
  await page.locator("#plan").press("Space");
  await page.selectOption(
    "#example",
    await page.locator("option", { hasText: "내 계획" }).getAttribute("value"),
  );
  assert.equal(await page.inputValue("#plan"), typed);
});

test("after a refused Send, Cancel stops what is running", async (t) => {
  const { page, see, click, send, write, goalIs } = await cleaning(t, "user_001, identified");
  await page.selectOption("#speaker", "user_002, identified");
  await write([move("other", "주방")]);
  await send();
  await goalIs("rejected");
  await see("#others", "by user_001");
  await see("#robot", "a1-sim · busy");
  await click("Cancel the running one");
  await goalIs("cancelled");
  await see("#doing", /^In 거실/);
});

test("Cancel stops the workflow that another tab started, and spares a scheduled one", async (t) => {
  const { see, click, send, write, goalIs, newTab, runsOf } = await ready(t, 20);
  await write([{ ...move("later", "주방"), run_at_ms: Date.now() + 86_400_000 }]);
  await send();
  await write([move("go", "거실")]);
  await send();
  await goalIs("completed");
  const other = await newTab();
  await other.write(LONG_PLAN);
  await other.send();
  await see("#doing", "Purifying");
  await click("Cancel the running one");
  await other.goalIs("cancelled");
  const states = (await runsOf("a1-sim")).map((run) => run.state);
  assert.deepEqual(states, ["cancelled", "completed", "waiting_event"]);
});

test("Stop ends a patrol that its owner guards, and what is scheduled", async (t) => {
  const { page, see, click, send, write, goalIs, gone, api } = await ready(t, 20);
  await page.selectOption("#speaker", "user_001, identified");
  await write([{ ...move("later", "주방"), run_at_ms: Date.now() + 86_400_000 }]);
  await send();
  await write([{ cloud_step_id: "guard", capability: "start_security" }]);
  await send();
  await goalIs("completed");
  await page.selectOption("#workflow", "");
  await see("#others", "on patrol");
  await page.selectOption("#speaker", "Unknown voice, not allowed");
  await click("Stop");
  await see("#news", "a1-sim confirmed the Stop");
  await gone("#others p");
  assert.equal((await api("state?robot=a1-sim")).sim.activity, null);
});

test("Stop says that an offline robot has not heard it, and withdraws a waiting plan", async (t) => {
  const { see, click, send, write, goalIs, restart, bridge, texts } = await remote(t);
  bridge.signal("SIGSTOP");
  await restart();
  await see("#link", "offline");
  await write([move("go", "주방")]);
  await send();
  await click("Stop");
  await see("#news", "has not reached a1-0007");
  bridge.signal("SIGCONT");
  await see("#news", "confirmed the Stop");
  await goalIs("cancelled");
  assert.ok(!(await texts("#timeline .badge")).includes("started"));
});

test("a Stop that the console missed is sent when it is back", async (t) => {
  const { see, click, send, write, goalIs, stepIs, kill, restart } = await remote(t);
  await write(LONG_PLAN);
  await send();
  await stepIs("clean", "running");
  await kill();
  await click("Stop");
  await see("#news", "The Stop for a1-0007 has not reached the console");
  await restart();
  await see("#news", "confirmed the Stop");
  await goalIs("cancelled");
});

test("a slow second click on Cancel spares the other workflow", async (t) => {
  const { page, send, write, goalIs, runsOf } = await cleaning(t);
  await write([{ cloud_step_id: "wait", task_type: "cloud_step", delayMs: 600_000 }]);
  await send();
  await page.click("#cancel");
  await goalIs("cancelled");
  await page.click("#cancel", { force: true });
  assert.deepEqual(
    (await runsOf("a1-sim")).map((run) => run.state),
    ["cancelled", "active"],
  );
});

test("each plan that was sent stays in the list", async (t) => {
  const { send, write, texts } = await ready(t, 100);
  for (const utterance of ["하나", "둘"]) {
    await write({ utterance, device_task_requests: [move("go", "거실")] });
    await send();
  }
  assert.match((await texts("#example option")).join(), /둘.*하나/);
});

test("an answer counts only for the question that its card showed", async (t) => {
  const { page, see, click, send, write, url, api } = await ready(t, 100);
  await click("Block the path");
  await write([move("go", "안방")]);
  await send();
  await see(".card", "PATH_BLOCKED");
  const { run } = await api(`state${new URL(page.url()).search}`);
  await click("Try again");
  await see('[data-step="go"]', /try 2.*blocked/);
  await see("#proof", "0 of 1 effect");
  const data = {
    robot: "a1-sim",
    workflow: run.summary.id,
    seq: run.goal.decision.event.seq,
    choice: "retry",
  };
  assert.match(
    await (await page.request.post(`${url}/api/decide`, { data })).text(),
    /has been answered/,
  );
});
