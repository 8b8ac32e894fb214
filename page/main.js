// Shows what the address names: a task or plan, the tools' runs, or nothing yet.

import { readAddress } from "./address.js";
import { byId, h, render } from "./dom.js";
import { showEngines } from "./engines.js";
import { showSidebar } from "./sidebar.js";
import { findToken, takeToken } from "./token.js";
import { showToolRuns } from "./tools.js";
import { aside } from "./widgets.js";
import { showWork } from "./work.js";

function route() {
  takeToken();
  const { id } = readAddress();
  /** @type {import("./dom.js").Props["mount"]} */
  const mount = id === "tools" ? showToolRuns : (element, signal) => showWork(element, id, signal);
  document.title = "brant";
  render(
    byId("main"),
    id ? h("div", { key: id, mount }) : aside("No work yet. `brant run` or `brant plan` starts some."),
  );
}

await findToken();
const forever = new AbortController().signal;
addEventListener("hashchange", route);
route();
showSidebar(forever);
showEngines(byId("engines"), forever);
