// Spoken turns, with the person as the planner, or a script behind a URL.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { test } from "node:test";

import { move, ready } from "./harness.js";

const say = async ({ page }, utterance) => {
  await page.fill("#utterance", utterance);
  await page.press("#utterance", "Enter");
};

test("with no planner, the person answers walkthrough 4 with the editor", async (t) => {
  const app = await ready(t, 100);
  const { page, see, click, write, goalIs, shoot } = app;
  await click("Block the path");
  await page.selectOption("#example", "walkthrough-4");
  await say(app, "거실로 갔다가 안방으로 가서 청정해줘");
  await page.fill('#questions [name="say"]', "다녀올게요.");
  await shoot("question");
  await click("Answer with the editor's plan");
  await see("#turns .robot", "다녀올게요.");
  await see("#about", "by user_001");

  await see("#questions", "Decide about PATH_BLOCKED");
  await page.fill('#questions [name="say"]', "거실을 청정할까요?");
  await page.check('#questions [name="asks"]');
  await click("Answer with no steps");
  await see("#turns .decision .robot", "거실을 청정할까요?");

  await say(app, "응");
  await see("#questions", "Answer “응”");
  await write([move("back", "옥상")]);
  await page.selectOption('#questions [name="verb"]', "replan");
  await click("Answer with the editor's plan");
  await see("#questions .problem", "position_not_found");
  await write([move("back", "거실")]);
  await page.selectOption('#questions [name="verb"]', "replan");
  await click("Answer with the editor's plan");
  await goalIs("completed");
  await see("#turns .report", "거실에 도착했어요.");
  await see("#proof", "planner calls 1 of 8");
  await shoot("conversation");
});

test("Stop outranks a turn that is answered after it", async (t) => {
  const app = await ready(t, 100);
  await say(app, "안방으로 가");
  await app.see("#questions", "안방으로 가");
  await app.click("Stop");
  await app.see("#news", "confirmed the Stop");
  await app.click("Answer with the editor's plan");
  await app.see("#turns .problem", "EXPIRED");
  await app.see("#doing", "On the station");
});

test("a planner's turn shows its context, answer, plan, goal and tokens, also after a restart", async (t) => {
  const questions = [];
  const server = createServer(async (request, response) => {
    questions.push(await json(request));
    const answer = {
      say: "갈게요.",
      steps: [move("go", "주방")],
      desired_effects: [{ step: "nap" }],
    };
    response.statusCode = questions.length === 1 ? 200 : 500;
    response.end(JSON.stringify({ answer, usage: { input_tokens: 900, output_tokens: 40 } }));
  }).listen(0, "127.0.0.1");
  t.after(() => server.close());
  await once(server, "listening");
  const app = await ready(t, 100, "--planner", `http://127.0.0.1:${server.address().port}/`);
  const { page, see, goalIs, restart, shoot } = app;
  await say(app, "<b>주방</b>으로 가줘");
  await goalIs("completed");
  await see("#turns .report", "주방에 도착했어요.");
  assert.match(questions[0].robot.description, /"작은방"/);

  await restart();
  await page.reload();
  await see("#turns .user", "<b>주방</b>");
  await see("#ledger", "1 planner call · 900 tokens in, 40 out");
  await page.click(".account > summary");
  await see(
    ".account",
    /context sent.*"battery".*planner's answer.*1 command.*Experience goal: blocked/s,
  );
  await shoot("planner");
  await see("#link", "connected");
  await say(app, "안방으로 가줘");
  await see("#turns .robot", "처리할 수 없어요");
  assert.equal(questions.length, 2);
});
