// The console keeps what it saw.

import assert from "node:assert/strict";
import { test } from "node:test";

import { move, ready, runToEnd } from "./harness.js";

const PLAN = {
  utterance: "안방으로 가줘",
  cloud_workflow_id: "mine",
  device_task_requests: [move("go", "안방")],
};

test("a run keeps its link and its own rows, and runs again as a new workflow", async (t) => {
  const { page, see, click, send, write, goalIs, texts, restart, newTab, runsOf } = await ready(
    t,
    100,
  );
  await page.selectOption("#speaker", "user_001, identified");
  await click("Block the path");
  await write(PLAN);
  await send();
  await see(".card", "PATH_BLOCKED");
  await click("Block the path");
  await goalIs("completed");
  await see("#timeline .standing_fault", "block_path room=안방");
  await see("#timeline .fault", "clear_path room=안방");
  const [link, rows] = [
    await page.locator("#about a").evaluate((it) => it.href),
    await texts("#timeline li"),
  ];

  await click("Stale the air sensor");
  await see('#stale[aria-pressed="true"]');
  await restart();
  const tab = await newTab(link);
  await tab.see("#workflow", /\d\d:\d\d:\d\d · “안방으로 가줘” · user_001 · completed/);
  await tab.goalIs("completed");
  assert.deepEqual(await tab.texts("#timeline li"), rows);

  await tab.page.selectOption("#speaker", "user_002, identified");
  await tab.click("Run again on a1-sim");
  await tab.see("#about", "wf_");
  await tab.goalIs("completed");
  assert.deepEqual(
    (await runsOf("a1-sim")).map((run) => run.owner),
    Array(2).fill({ speaker: "user_001" }),
  );
});

test("a saved run opens in another console, and commands nothing there", async (t) => {
  const first = await ready(t, 100);
  await first.click("Block the path");
  await first.write(PLAN);
  await first.send();
  await first.see(".card", "PATH_BLOCKED");
  const { text: saved } = await first.save();

  const { page, see, click, goalIs, runsOf, shoot, upload } = await ready(t, 100);
  for (const [text, message] of [
    [saved.slice(0, 300), "run.json: this is not a saved run: it is not JSON"],
    [JSON.stringify(PLAN), "If it is a plan"],
    [saved.replace("a1-console-run/1", "a1-console-run/2"), "reads the format"],
    [saved.replace('"steps": [', '"steps": [1,'), "damaged: run.goal.steps[0]"],
  ]) {
    await upload("run.json", text);
    await see("#notice", message);
  }
  await upload("run.json", `\ufeff${saved.replaceAll("\n", "\r\n")}`);
  await see("#about", "from a file");
  await page.reload();
  await see(".card", "PATH_BLOCKED");
  await see("#timeline", "block_path");
  await shoot("file");
  assert.equal(
    await page.locator(".card button, #pause:enabled, #cancel:enabled, #replan:enabled").count(),
    0,
  );
  assert.deepEqual(await runsOf("a1-sim"), []);
  await click("Run again on a1-sim");
  await goalIs("completed");
});

test("two consoles do not share a record", async (t) => {
  const { record } = await ready(t, 10);
  const args = ["console", "--no-sim", "--listen", "127.0.0.1:0", "--state-dir", record];
  const second = runToEnd(...args);
  assert.match(second.stderr, /--state-dir takes another: another console is using it/);
});
