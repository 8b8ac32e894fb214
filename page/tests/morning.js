// Reviews a night's plan, corrects it, and ships it.

import assert from "node:assert/strict";
import {
  buttonIn,
  finish,
  given,
  hasStatus,
  outside,
  page,
  polled,
  press,
  see,
  tab,
  timesRequested,
} from "./browser.js";

const row = (name) => page.locator(".tasks tbody", { has: page.getByRole("link", { name, exact: true }) });
const hasRow = (name, status) => row(name).locator(".summary .status", { hasText: status }).waitFor();

async function correct(name, verb, result, fillIn = () => {}) {
  await press(`Details of ${name}`, ".tasks");
  await row(name).getByRole("button", { name: verb, exact: true }).click();
  await fillIn();
  await buttonIn("dialog", verb).dblclick();
  await see(`Asked to ${verb.toLowerCase()} ${name}. Result: ${result}. The plan has ended`, "header");
  await hasRow(name, result);
  assert.equal(timesRequested(`/${verb.toLowerCase()}`), 1);
}

await page.goto(given.address);
await hasStatus("failed");
await see("night", "h2");
for (const where of ["header", "#jobs"]) {
  await see("repo", where);
  await page.locator(`${where} time`).first().waitFor();
}
await see("Which greeting?", ".needs");
await row("good").getByText("+2 −1").waitFor();
assert.deepEqual((await page.locator(".tasks .named a").allTextContents()).slice(0, 3), [
  "unsure",
  "doubtful",
  "manual",
]);

// A diff by task, and by file.
await press("Details of good", ".tasks");
await see("return", ".details .added .token-keyword");
await see("2", ".details .added mark");
await tab("Diff");
await page.locator(".file", { hasText: "bad.txt" }).getByRole("link", { name: "Its tasks" }).click();
await row("bad").waitFor();
assert.deepEqual(await page.locator(".tasks .named a").allTextContents(), ["bad"]);
await press("Clear this filter", "main");

// Tasks that failed for one cause get one hint. A task that has landed can be retried too.
await page.locator(".need", { hasText: "Which greeting?" }).getByRole("button", { name: "Show 2 tasks" }).click();
await see("Which greeting?", ".filter");
await page.locator(".need", { hasText: "Which greeting?" }).getByRole("button", { name: "Retry them" }).click();
await page.getByLabel("Hint").fill("Say hello");
// The news that the need is met comes after the table's last refresh, as it may on a busy machine.
let letThrough;
const isLate = new Promise((resolve) => (letThrough = resolve));
await page.route("**/overview", (route) => isLate.then(() => route.continue()));
await press("Retry", "dialog");
await see("Asked to retry 2 tasks. Result: 2 completed. The plan has ended: failed.", "header");
await hasRow("doubtful", "completed");
await polled("/summary");
letThrough();
// The filter has gone with its need, and did not pass to the next one.
await hasRow("good", "completed");
await press("Details of unsure", ".tasks");
await correct("unsure", "Retry", "completed", () => page.getByLabel("Hint").fill("Say howdy"));
await correct("bad", "Reject", "rejected", () =>
  page.getByLabel("Reason", { exact: true }).fill("Nobody asked for it"),
);
await correct("manual", "Settle", "settled");
await hasRow("later", "completed");
await hasStatus("completed");

// A refusal keeps the dialog, and what was typed into it.
await outside("move main");
await page.evaluate(() => dispatchEvent(new Event("focus")));
await page.locator(".need", { hasText: "main has moved on" }).getByRole("button", { name: "Rebase" }).click();
await page.getByLabel("Onto").fill("no-such-branch");
await press("Rebase", "dialog");
await see("no-such-branch", "dialog [role=alert]");
assert.equal(await page.getByLabel("Onto").inputValue(), "no-such-branch");
await page.getByLabel("Onto").fill("");
await press("Rebase", "dialog");
await see("Asked to rebase night. The plan has ended: completed.", "header");

await tab("Report");
await see("Nobody asked for it", "#pane");
await press("Copy the report", "main");
await see("Copied");
assert.equal(await page.evaluate(() => navigator.clipboard.readText()), await outside("report"));

const { message, hint } = await outside("make a conflict");
await press("Land");
for (const words of [message, hint]) await see(words.replaceAll("`", ""), "header .answer.bad");
await outside("undo the conflict");
await buttonIn("header", "Land").dblclick();
await see("Changed in your files, uncommitted: app.py, farewell, greeting, later.", "header");
await see("and in your files");
assert.equal(timesRequested("/land"), 2);
await finish();
