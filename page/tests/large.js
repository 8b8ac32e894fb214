// Finds its way through a large plan.

import assert from "node:assert/strict";
import { finish, given, page, press, see } from "./browser.js";

const MOST_BYTES = 100_000;
const sizes = [];
page.on("response", (response) => {
  // The overview names each task that a need is about, and is read seldom.
  if (!response.url().endsWith("/overview")) sizes.push(Number(response.headers()["content-length"] ?? 0));
});

await page.goto(given.address);
await see("1,199 skipped", ".chips");
await see("1–100 of 1,200");
await press("Last", ".filter");
await see("item-1199", ".tasks");
await page.getByLabel("Filter by name").fill("item-432");
await see("item-432", ".tasks");
assert.equal(await page.locator(".tasks .summary").count(), 1);

// The way back from a task leads to the same filter.
await page.getByRole("link", { name: "item-432" }).click();
await see("item-432", "h2");
await page.goBack();
assert.equal(await page.getByLabel("Filter by name").inputValue(), "item-432");
assert.ok(Math.max(...sizes) < MOST_BYTES, `an answer had ${Math.max(...sizes)} bytes`);
await finish();
