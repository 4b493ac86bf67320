// Starts the real binary and a headless Chromium. A1_BRIDGE and CHROMIUM name the two programs.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { chromium } from "playwright-core";

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: ["--disable-quic", "--disable-gpu"],
});
after(() => browser.close());

/** Runs a1-bridge until the test ends, or until `stop`. `line` is its first. */
export async function start(test, ...args) {
  const child = spawn(process.env.A1_BRIDGE, args, { stdio: ["ignore", "pipe", "inherit"] });
  const exit = once(child, "exit");
  const stop = () => child.kill() && exit;
  test.after(stop);
  const [line] = await Promise.race([once(createInterface(child.stdout), "line"), exit]);
  assert.equal(typeof line, "string", `a1-bridge ${args.join(" ")} ended early`);
  return { line, stop };
}

/** A console of its own, and its page. Any script error or request to elsewhere fails the test. */
export async function open(test, ...options) {
  const { line } = await start(test, "console", "--listen", "127.0.0.1:0", ...options);
  const url = new URL(line.split(/\s+/)[1]).origin;
  const page = await browser.newPage({
    viewport: { width: 1440, height: 900 },
    reducedMotion: "reduce",
  });
  page.setDefaultTimeout(60_000);
  const problems = [];
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("request", (request) => request.url().startsWith(url) || problems.push(request.url()));
  test.after(async () => {
    await page.close();
    assert.deepEqual(problems, []);
  });
  await page.goto(url);

  const see = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
  const click = (name) => page.getByRole("button", { name, exact: true }).click();
  return {
    page,
    url,
    see,
    click,
    goalIs: (state) => see("#goal .badge", state),
    stepIs: (id, state) => see(`[data-step="${id}"] .badge`, state),
    write: (plan) => page.fill("#plan", JSON.stringify(plan, null, 1)),
    async happen(happening) {
      const data = { robot: "a1-sim", happening };
      assert.ok((await page.request.post(`${url}/api/happening`, { data })).ok());
    },
    /** If SCREENSHOTS names a directory: at laptop width, and at half of it. */
    async shoot(name) {
      if (!process.env.SCREENSHOTS) return;
      for (const width of [1440, 720]) {
        await page.setViewportSize({ width, height: 900 });
        await page.waitForTimeout(450);
        await page.screenshot({
          path: `${process.env.SCREENSHOTS}/${name}-${width}.png`,
          fullPage: true,
        });
      }
      await page.setViewportSize({ width: 1440, height: 900 });
    },
  };
}
