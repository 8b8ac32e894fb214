// Shows what the address names: a task or plan, the tools' runs, or nothing yet.

import { takeToken } from "./api.js";
import { fill, html } from "./dom.js";
import { showSidebar } from "./sidebar.js";
import { showToolRuns } from "./tools.js";
import { showWork } from "./work.js";

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
let view = new AbortController();

function route() {
  takeToken();
  view.abort();
  view = new AbortController();
  const name = location.hash.slice(1);
  if (name === "tools") showToolRuns(main, view.signal);
  else if (/^[\w-]+$/.test(name)) showWork(main, name, view.signal);
  else fill(main, [html("p", { class: "faint" }, "No work yet. `brant run` or `brant plan` starts some.")]);
  showSidebar(view.signal);
}

addEventListener("hashchange", route);
route();
