// Plans, decisions and controls, on the console's own robot.

import assert from "node:assert/strict";
import { test } from "node:test";

import { LONG_PLAN, cleaning, move, ready } from "./harness.js";

test("walkthrough 2 runs to its end, started from the keyboard", async (t) => {
  const { page, see, goalIs, shoot } = await ready(t, 100);
  await shoot("draft");
  while (!(await page.locator("#send:focus").count())) await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await goalIs("completed");
  assert.deepEqual(
    await page.locator(".step .badge").allTextContents(),
    Array(3).fill("completed"),
  );
  await see("#proof", "Evidence for 3 of 3 effects");
  await see("#doing", "In 안방");
  await see("#timeline summary", /step_3.*opened by step_2/);
  await see("#timeline summary", /step_3.*physical evidence/);
  await see('[data-source="location"]', "안방");
  await shoot("completed");
  await page.getByLabel("Show dropped events").check();
  await see("#timeline .dropped", /QUEUED.*not on the allowlist/);
});

test("a blocked path opens a decision, and a replan ends it", async (t) => {
  const { see, click, send, goalIs, stepIs, write, shoot } = await ready(t, 100);
  await click("Block the path");
  await see("#floor .label.blocked", "안방");
  await send();
  await stepIs("step_3", "blocked");
  await see(".card .spoken", /안방.*막/);
  await see(".card", /Failure codePATH_BLOCKED.*Failed stepstep_3.*Next action[A-Z_]+/);
  await shoot("blocked");

  await write({
    utterance: "그럼 작은방으로 와줘",
    device_task_requests: [{ ...move("step_4", "작은방"), purpose: "작은방 이동" }],
  });
  await click("Replan");
  await goalIs("completed");
  await see('[data-step="step_3"].retired');
  await see("#proof", "Replans 1 of 3");
  await see("#doing", "In 작은방");
  await shoot("replanned");
});

test("going home does not achieve the goal, and a retry does", async (t) => {
  const { see, click, send, goalIs, stepIs, shoot } = await ready(t, 100);
  await click("Block the path");
  await send();
  await stepIs("step_3", "blocked");
  await click("Return to the station");
  await see(".card", /not achieved.*proves step_3 \(physical\)/);
  await goalIs("waiting user");
  await shoot("abandoned");
  await click("Give up");
  await goalIs("cancelled");

  await send();
  await click("Try again");
  await see('[data-step="step_3"]', /try 2.*blocked/);
  await click("Block the path");
  await goalIs("completed");
  await see("#proof", "Evidence for 3 of 3 effects");
});

test("a plan whose effect names no step is flagged, and not sent", async (t) => {
  const { page, see, write, runsOf } = await ready(t, 100);
  await write({ desired_effects: [{ step: "og" }], device_task_requests: [move("go", "거실")] });
  await see("#verdict", 'desired_effects[0].step: "og" names no step');
  await page.click("#send");
  await see("#notice", "names no step");
  assert.deepEqual(await runsOf("a1-sim"), []);
  await write({ expires_at_ms: 1, device_task_requests: [move("go", "거실")] });
  await see("#verdict", "EXPIRED");
});

test("trying again spends the replan budget, and then the goal fails", async (t) => {
  const { page, see, click, send, goalIs, write, shoot } = await ready(t, 100);
  await click("Block the path");
  await write([move("go", "주방"), move("on", "안방", "go")]);
  await send();
  for (const used of [0, 1, 2]) {
    await see("#proof", `Replans ${used} of 3`);
    await page.getByRole("button", { name: "Try again" }).press("Enter");
    await see("#graph:focus");
  }
  await goalIs("failed");
  await see(".card", /The replan budget is spent.*PATH_BLOCKED.*Failed stepon/);
  await see('[data-step="on"]', "try 4");
  assert.equal(await page.locator(".step").count(), 2);
  await shoot("budget");
});

test("Extend takes results alone, and the verdict follows the speaker", async (t) => {
  const { page, see, click, send, goalIs, stepIs, write } = await ready(t, 100);
  await write([{ cloud_step_id: "ask", task_type: "cloud_step" }, move("go", "거실", "ask")]);
  await send();
  await stepIs("ask", "running");
  await page.selectOption("#speaker", "Unknown voice, not allowed");
  await see("#verdict", "SPEAKER_NOT_AUTHORIZED");
  await page.selectOption("#speaker", { index: 0 });
  await write({ step_results: { ask: { answer: 1 } } });
  await click("Extend");
  await goalIs("completed");
});

test("pause, resume and cancel reach the robot", async (t) => {
  const { page, see, click, goalIs, stepIs, shoot } = await cleaning(t);
  await see("#queues .live", "1 running");
  await shoot("running");
  await page.locator("#pause").press("Enter");
  await see("#resume:focus");
  await see("#doing", "Paused in 거실");
  await goalIs("waiting user");
  await click("Resume");
  await see("#doing", "Purifying");
  await click("Cancel");
  await goalIs("cancelled");
  await stepIs("leave", "cancelled");
  await see("#doing", /^In 거실/);
  await shoot("cancelled");
});

test("an admission error shows at its step as it is typed", async (t) => {
  const { page, see, send, goalIs, stepIs, write, shoot } = await ready(t, 10);
  await write([move("first", "거실"), move("second", "옥상", "first")]);
  await see("#verdict", /position_not_found.*second/);
  await stepIs("second", "rejected");
  const marked = (await page.locator("#backdrop .faulty").allTextContents()).join("");
  assert.deepEqual(JSON.parse(marked), move("second", "옥상", "first"));
  await send();
  await goalIs("rejected");
  await see(".card .spoken", "옥상");
  await shoot("rejected");
  await page.fill("#plan", '[\n{"oops"}\n]');
  await see("#backdrop .faulty", "oops");
});

test("markup in a room's name and in a plan stays text", async (t) => {
  const { page, see, click, send, goalIs, write, happen, shoot } = await ready(t, 100);
  const markup = "<img src=x onerror=alert(1)>";
  await happen({ do: "rename_room", room: "안방", name: markup });
  await happen({ do: "block_path", room: markup });
  await see("#floor b", markup);
  await write({
    utterance: markup,
    device_task_requests: [{ ...move(markup, markup), purpose: markup }],
  });
  await see("#verdict", "passes admission, 1 step");
  await send();
  for (const place of ["#goal", ".step", ".card", "#timeline"]) await see(place, markup);
  await shoot("markup");
  await click("Block the path");
  await goalIs("completed");
  for (const place of ["#doing", "#context"]) await see(place, markup);
  assert.equal(await page.locator("main img").count(), 0);
});

test("every example passes admission, and a cancel can compensate", async (t) => {
  const { page, api, see, click, send, goalIs, stepIs, shoot } = await ready(t, 20);
  const examples = await api("examples");
  for (const [name, text] of Object.entries(examples)) {
    await page.selectOption("#example", name);
    await see("#goal", JSON.parse(text).utterance);
    await see("#verdict", "Send: passes admission");
    await shoot(name);
  }
  await click("Block the path");
  await page.selectOption("#example", "walkthrough-5");
  await send();
  await stepIs("step_1", "completed");
  await click("Cancel and compensate");
  await goalIs("cancelled");
  await stepIs("go_home", "completed");
  await see("#doing", "On the station");
  await shoot("compensated");
});

test("a completed workflow can be extended, and cancelled while its cleaning runs", async (t) => {
  const { see, click, send, goalIs, stepIs, write } = await ready(t, 20);
  await write([move("go", "거실")]);
  await send();
  await goalIs("completed");
  await write([LONG_PLAN[0]]);
  await click("Extend");
  await stepIs("clean", "completed");
  await see("#proof", "Evidence for 2 of 2 effects");
  await see("#doing", "Purifying 거실");
  await click("Cancel");
  await see("#doing", /^In 거실/);
});

test("another speaker may not replan the owner's workflow", async (t) => {
  const { page, see, click, write } = await cleaning(t, "user_001, identified");
  await page.selectOption("#speaker", "user_002, identified");
  await write([move("other", "주방")]);
  await click("Replan");
  await see(".card", "OWNER_MISMATCH");
});

test("a workflow outlives its link and its bridge, and the stop button ends it", async (t) => {
  const { page, see, click, goalIs } = await cleaning(t);
  const connections = page.locator("#timeline .badge", { hasText: "connected" });
  await click("Drop the link");
  await connections.nth(0).waitFor();
  await click("Restart the bridge");
  await connections.nth(1).waitFor();
  await goalIs("active");
  await click("Stale the air sensor");
  await see('[data-source="air_quality"]', /stale.*unusable/);
  await click("Drain the battery");
  await see("#timeline", "LOW_BATTERY");
  await click("Carry on");
  await click("Press its stop button");
  await goalIs("cancelled");
  await see(".card", "Stopped on the robot");
});

test("a restarted DeviceAgent leaves the outcome unknown", async (t) => {
  const { see, click, goalIs } = await cleaning(t);
  await click("Restart DeviceAgent");
  await see(".card", "OUTCOME_UNKNOWN");
  await click("Return to the station");
  await see(".card", "The goal is not achieved");
  await goalIs("waiting user");
  await see("#doing", "On the station");
});
