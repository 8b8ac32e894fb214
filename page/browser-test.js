// Uses the page as a person would. tests/page.rs makes the work, and passes its ids.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { chromium } from "playwright-core";

const [address, plan, waiting, evolution] = process.argv.slice(2);
const executablePath = execSync("command -v chromium || command -v chromium-browser").toString().trim();
const browser = await chromium.launch({ executablePath });
const page = await browser.newPage();
page.setDefaultTimeout(100_000);
const [faults, origins] = [[], new Set()];
page.on("pageerror", (error) => faults.push(error.message));
page.on("dialog", (dialog) => (faults.push(dialog.message()), dialog.dismiss()));
page.on("request", (request) => origins.add(new URL(request.url()).origin));
const see = (text, where = "#pane") => page.locator(where).getByText(text).first().waitFor();
const press = (name) => page.getByRole("button", { name, exact: true }).click();
const open = (id) => page.locator(`nav a[href="#${id}"]`).click();
const MARKUP = "<img src=x onerror=alert(1)>";

await page.goto(new URL(address).origin);
await see("needs the daemon's token", "#trouble");
await page.goto(address);
await see("scripted", "#engines");
assert.ok(!page.url().includes("token"));

await open(plan);
await page.locator(".timeline a", { hasText: "second" }).waitFor();
assert.equal(await page.locator(".timeline .link").count(), 1);
await page.locator(".timeline a text", { hasText: "first" }).click();
await see("Half a thought");
await see("Write first");
await press("Diff");
await see(`+${MARKUP}`);
await page.getByLabel("Steering").fill("Say goodbye");
await press("Steer");
await see("at its next step", "main");
console.log("steered");

await press("Check log");
await see("the check is red so far");
assert.ok(!(await page.locator("#pane").textContent()).includes("[31m"));
console.log("saw the check");
await press("Transcript");
await see(`Goodbye ${MARKUP}`);
await page.getByText("Its plan").click();
await press("Land");
await see("Changed in your files, uncommitted: first, second.", "main");

await open(waiting);
await press("Cancel");
await page.locator("main .status", { hasText: "cancelled" }).first().waitFor();

await open(evolution);
await see("score: from 1 to 2", "main");
await page.locator(".lineage .status", { hasText: "accepted" }).waitFor();
assert.equal(await page.locator("circle").count(), 1);

await page.getByText("Declared tools' runs").click();
await page.locator("summary", { hasText: "greet" }).click();
await see("hello from the tool", "main");

assert.equal(await page.locator("img").count(), 0);
assert.deepEqual([faults, [...origins]], [[], [new URL(address).origin]]);
await browser.close();
