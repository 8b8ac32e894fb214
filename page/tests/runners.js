// Reads the runners' cards.

import { finish, given, outside, page, see } from "./browser.js";

await page.goto(given.address);
await see("No runner is connected.", "#engines");
await outside("start a runner with a task");
for (const words of ["gpu-box", "cuda", "scripted", "1 task at work"]) await see(words, ".runner");
await finish();
