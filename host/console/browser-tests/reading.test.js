// The page can be read, and a plan can be written without the docs.

import assert from "node:assert/strict";
import { test } from "node:test";

import { move, ready } from "./harness.js";

const LARGE_HOME = `${import.meta.dirname}/../../../examples/homes/large.toml`;

/** What is too small, cut off or outside the window. */
function illegible() {
  const shown = (selector) =>
    [...document.querySelectorAll(selector)].filter((it) => it.checkVisibility());
  const isSmall = (it) => parseFloat(getComputedStyle(it).fontSize) < 11;
  const isCut = (it) =>
    it.scrollWidth > it.clientWidth + 1 || it.getBoundingClientRect().right > innerWidth;
  const isSqueezed = (it) => it.offsetWidth < 44;
  return [
    ...shown("#floor :is(b, i, small), .step *").filter(isSmall),
    ...shown("html, #graph, .step, .label, .legend li, button").filter(isCut),
    ...shown("select, .buttons button").filter(isSqueezed),
  ].map((it) => `${it.tagName} ${it.id} ${it.textContent.slice(0, 40)}`);
}

test("a large home with long names can be read at each width", async (t) => {
  const { page, see, click, send, write, stepIs, texts, shoot } = await ready(
    t,
    100,
    "--home",
    LARGE_HOME,
  );
  const rooms = [
    "할머니와 할아버지 침실",
    "부부 침실 옆 드레스룸",
    "세탁실 겸 다용도실",
    "재택근무용 작은 서재",
  ];
  const steps = rooms.map((room, at) => move(`s${at}`, room, ...(at ? [`s${at - 1}`] : [])));
  await click("Block the path");
  await write({ utterance: "방마다 한 바퀴 돌고 서재로 와줘", device_task_requests: steps });
  await send();
  await stepIs("s3", "blocked");
  for (const width of [1440, 1280, 800, 375]) {
    await page.setViewportSize({ width, height: 800 });
    await page.waitForTimeout(300);
    assert.deepEqual(await page.evaluate(illegible), [], `at ${width} px`);
    assert.equal((await texts("#floor b:visible")).length, 9);
    await see("#stop:visible");
  }
  await shoot("large");
});

test("the editor counts lines and letters, and shows misspelt fields", async (t) => {
  const { page, see, write } = await ready(t, 10);
  await page.fill("#plan", '{\n"utterance": "안방으로" oops\n}');
  await see("#verdict", "line 2 column 21");
  await see("#backdrop .faulty", "oops");
  const gutter = (line) => getComputedStyle(line, "::before").content;
  assert.equal(await page.locator("#backdrop .faulty").evaluate(gutter), "counter(line)");
  await write({
    utterence: "가줘",
    device_task_requests: [{ ...move("go", "거실"), purpos: "이동" }],
  });
  await see("#verdict .warn", /ignored.*purpos/);
  await see("#verdict .warn", "utterence");
});

test("an Extend is judged against its workflow", async (t) => {
  const { page, see, send, write, goalIs } = await ready(t, 100);
  await write([move("go", "거실")]);
  await send();
  await goalIs("completed");
  await see("#verdict", "Extend: changes nothing");
  await write([move("on", "안방", "go")]);
  await see("#verdict .bad", "Send: UNKNOWN_DEPENDENCY");
  await see("#verdict .good", "Extend: adds 1 step");
  assert.equal(await page.locator("#backdrop .faulty").count(), 0);
  await write([move("go", "안방")]);
  await see("#verdict .bad", "Extend: STEP_CONFLICT");
});

test("steps are added from the robot's capabilities and rooms", async (t) => {
  const { page, see, click, send, goalIs, shoot } = await ready(t, 100);
  await page.fill("#plan", "");
  await page.click("#adder summary");
  await page.selectOption('#params [name="position"]', "주방");
  await click("Add after the last step");
  await page.selectOption("#capability", "set_config");
  await page.selectOption('#params [name="key"]', "voice_volume");
  await page.fill('#params [name="value"]', "30");
  await click("Add after the last step");
  const [first, second] = JSON.parse(await page.inputValue("#plan"));
  assert.deepEqual(
    [first.params, second.params],
    [{ position: "주방" }, { key: "voice_volume", value: 30 }],
  );
  assert.deepEqual(second.depends_on, [first.cloud_step_id]);
  await shoot("adder");
  await send();
  await goalIs("completed");
  await see("#doing", "In 주방");
});

test("a cloud step has a form, and cards show conditions and results", async (t) => {
  const { page, see, click, send, write, goalIs, shoot } = await ready(t, 100);
  await page.selectOption("#example", "cloud-step");
  await send();
  await page.fill('#results [name="result"]', "42");
  await click("Send the result");
  await see('[data-step="forecast"] .result', "42");

  await write([
    { cloud_step_id: "find", task_type: "cloud_step" },
    move("go", { from: "find.room" }),
  ]);
  await send();
  await page.fill('#results [name="room"]', "작은방");
  await page.reload();
  await shoot("result-form");
  await click("Send the result");
  await goalIs("completed");
  await see('[data-step="find"] .result', "room=작은방");
  await see("#doing", "In 작은방");

  await page.selectOption("#example", "clean-if-dusty");
  await see('[data-step="clean"]', "if air_quality.pm25 > 15 (optional)");
  await send();
  await goalIs("completed");
  await see('[data-step="go"] .result', "outcome=arrived");
  await shoot("condition");
});
