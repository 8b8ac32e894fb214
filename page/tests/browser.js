// A real browser on the page, for the scripts beside this one. tests/page/ makes the work, and runs each script.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

/** The page's address, and whatever else the test passes. */
export const given = JSON.parse(process.argv[2]);
export const origin = new URL(given.address).origin;
export const MARKUP = "<img src=x onerror=alert(1)>";
/** Only a test that is failing waits this long. */
const PATIENCE_MS = 60_000;

const executablePath = execSync("command -v chromium || command -v chromium-browser").toString().trim();
const browser = await chromium.launch({ executablePath });
export const context = await browser.newContext({ permissions: ["clipboard-read", "clipboard-write"] });
context.setDefaultTimeout(PATIENCE_MS);

const faults = [];
const requests = [];
context.on("weberror", (fault) => faults.push(fault.error().stack));
context.on("dialog", (dialog) => (faults.push(dialog.message()), dialog.dismiss()));
context.on("console", (message) => message.text().includes("Content Security Policy") && faults.push(message.text()));
context.on("request", (request) => requests.push(request.url()));

export const page = await context.newPage();
const replies = createInterface({ input: process.stdin })[Symbol.asyncIterator]();

process.on("uncaughtException", async (error) => {
  console.error(error, faults, await page.locator("body").innerText());
  await browser.close();
  process.exit(1);
});

/** Has the test do something outside the browser, and gives its answer. */
export async function outside(what) {
  console.log(what);
  return JSON.parse((await replies.next()).value);
}

export const see = (text, where = "main", on = page) => on.locator(where).getByText(text).first().waitFor();
export const buttonIn = (where, name) => page.locator(where).getByRole("button", { name, exact: true });
export const press = (name, where = "header") => buttonIn(where, name).first().click();
export const tab = (name) => page.locator(".tabs").getByRole("link", { name }).click();
export const open = (id) => page.locator(`nav a[href="#${id}"]`).click();
export const hasStatus = (status) => see(new RegExp(`^${status}$`), ".heading .status");
export const timesRequested = (route) => requests.filter((url) => url.endsWith(route)).length;

/** Resolves once the page has drawn an answer to a request that it made after this call. */
export async function polled(route) {
  for (let times = 0; times < 2; times++) await page.waitForRequest((request) => request.url().includes(route));
}

export async function finish() {
  assert.equal(await page.locator("img").count(), 0);
  assert.deepEqual(faults, []);
  assert.deepEqual([...new Set(requests.map((url) => new URL(url).origin))], [origin]);
  await browser.close();
  process.exit(0);
}
