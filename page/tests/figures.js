// Reads an optimisation's figures, the engine's meter and a declared tool's run.

import assert from "node:assert/strict";
import { finish, given, open, page, see } from "./browser.js";

await page.goto(given.address);
await see("scripted", "#engines");
await see("3 running, 1 waiting", "#engines");
await see("Cache: 25% of 123,456 tokens", "#engines");
assert.equal(await page.getByLabel("Cache in use").evaluate((meter) => meter.value), 0.25);

for (const { id, baseline, best, tokens } of given.optimisations) {
  await open(id);
  await see(`score: from ${baseline} to ${best}`);
  await see("accepted", ".lineage");
  assert.equal(await page.locator(".lineage td:nth-child(3)").textContent(), best);
  assert.equal(await page.locator("circle").count(), 1);
  await see(`${tokens.toLocaleString("en")} tokens in`);
}

await page.getByText("Declared tools' runs").click();
await page.locator("summary", { hasText: "greet" }).click();
await see("hello from the tool");
await finish();
