// Reads logs and findings.

import assert from "node:assert/strict";
import { finish, given, open, page, press, see, tab } from "./browser.js";

async function logsOf(name) {
  await open(given.plan);
  await page.locator(".tasks").getByRole("link", { name, exact: true }).click();
  await see(name, "h2");
  await tab("Logs");
}

await page.goto(given.address);

// The plan's check passed on its tip, and failed on the work that it kept out.
await tab("Logs");
await see("passed", ".facts dl");
await see("test ! -e broken", ".label");
await see("passed", ".label");
const failed = await page
  .getByLabel("Log")
  .locator("option", { hasText: "Check · failed" })
  .first()
  .getAttribute("value");
await page.getByLabel("Log").selectOption(failed);
await see("failed", ".label");
await see("not the run that the work's status rests on", ".label");

await tab("Findings");
await see("1 finding left");
await see("stubborn.txt:1", ".left");
assert.deepEqual(await page.locator(".rounds tbody tr:first-child td").allTextContents(), ["1", "2", "2"]);

await logsOf("loud");
await see("The task's command", ".label");
await see("failed", ".label");
await see("the last words", ".output");
await see(/Not shown: [\d,]+ bytes before this\./);
await press("Start", "main");
await see("the first words", ".output");
await see(/Not shown: [\d,]+ bytes after it\./);

await logsOf("silent");
await see("exit 3", ".label");
await see("it printed nothing");
await finish();
