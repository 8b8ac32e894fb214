// Watches, steers and cancels work that is running.

import assert from "node:assert/strict";
import { buttonIn, context, finish, given, hasStatus, MARKUP, open, origin, outside, page } from "./browser.js";
import { polled, press, see, tab, timesRequested } from "./browser.js";

const BROWSER_CONNECTIONS = 6;

await page.goto(origin);
await see("needs the daemon's token", "#trouble");
await page.goto(given.address);
await open(given.plan);
assert.ok(!page.url().includes("token"));

// Polling keeps the focus, and a click that spans it.
await tab("Timeline");
const first = page.locator(".timeline").getByRole("link", { name: "first" });
await first.focus();
assert.equal(await page.locator(".timeline .link").count(), 1);
await polled("/timeline");
assert.equal(await page.evaluate(() => document.activeElement.textContent), "first");
await page.setViewportSize({ width: 800, height: 300 });
for (const text of [first, page.locator(".axis span").first()]) assert.ok((await text.boundingBox()).height >= 12);
await page.setViewportSize({ width: 1280, height: 720 });
await first.hover();
await page.mouse.down();
await polled("/timeline");
await page.mouse.up();
await see("Half a thought", ".words");
await see("Write first", ".steps");

// New tabs get the token, and more of them than the browser has connections all get the words.
const streams = () => timesRequested(`/words?token=${given.address.split("=")[1]}`);
const streamsBefore = streams();
const others = [];
while (others.length < BROWSER_CONNECTIONS) {
  others.push(await context.newPage());
  await others.at(-1).goto(page.url());
  await see("Half a thought", ".words", others.at(-1));
}
assert.equal(streams(), streamsBefore);
await tab("Diff");
await see(MARKUP, ".added");
const last = others.pop();
for (const other of others) await other.close();
await outside("think again");
await see("Another thought", ".words", last);
await last.close();

// Polling keeps what is typed and selected, and the controls stay in sight.
await tab("Transcript");
await page.getByLabel("Steering").fill("Say goodbye");
await page.locator(".said.prompt").first().hover();
await page.mouse.down();
await page.locator(".said.prompt").first().selectText();
await polled("/steps");
await page.mouse.up();
await polled("/steps");
assert.match(await page.evaluate(() => String(getSelection())), /^Write first/);
await page.setViewportSize({ width: 400, height: 400 });
await page.getByText("Instructions", { exact: true }).click();
await page.evaluate(() => scrollTo(0, document.body.scrollHeight));
assert.ok(await page.evaluate(() => scrollY > 200 && document.documentElement.scrollWidth <= innerWidth));
for (const name of ["Cancel", "Steer"]) assert.ok((await buttonIn("header", name).boundingBox()).y >= 0);
await page.setViewportSize({ width: 1280, height: 720 });
await buttonIn("header", "Steer").dblclick();
await see("at its next step", "header");
assert.equal(timesRequested("/steer"), 1);
await outside("reply");

await tab("Logs");
await see("the check is red so far", ".output");
await see("running", ".label");
assert.ok(!(await page.locator(".output").textContent()).includes("[31m"));

// The task ends while the page still offers to cancel it.
const stale = await (await page.waitForResponse("**/summary")).json();
await page.route("**/summary", (route) =>
  timesRequested("/cancel") === 0 ? route.fulfill({ json: stale }) : route.continue(),
);
await outside("let the check pass");
await press("Cancel");
await see("Too late to cancel: first had ended as completed.", "header");
await tab("Transcript");
await see(`Goodbye ${MARKUP}`, ".steps");

await open(given.waiting_task);
await see("Wait", "h2");
await press("Cancel");
await see("Cancelled Wait.", "header");
await hasStatus("cancelled");

await open(given.waiting_plan);
await see("stuck", "h2");
await press("Cancel");
await see("It has 1 unfinished task.", "dialog");
await press("Back", "dialog");
assert.equal(timesRequested("/cancel"), 2);
await press("Cancel");
await press("Cancel it all", "dialog");
await hasStatus("cancelled");
await press("Resume");
await hasStatus("running");
await finish();
