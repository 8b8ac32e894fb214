// Forks a task from one turn of its transcript.

import assert from "node:assert/strict";
import { finish, given, hasStatus, page, press, see } from "./browser.js";

await page.goto(given.address);
await see("Turn 4");
await press("Fork after turn 2", "main");
await page.getByLabel("Hint").fill("Write c");
await press("Fork", "dialog");
await see(`forked from ${given.task} after its turn 2`);
await hasStatus("completed");
assert.ok(!page.url().includes(given.task));
await finish();
