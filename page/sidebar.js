// The list of plans and lone tasks.

import { readAddress } from "./address.js";
import { get } from "./api.js";
import { byId, h, render } from "./dom.js";
import { folderName } from "./format.js";
import { poll } from "./polling.js";
import { badge, button, time } from "./widgets.js";

/** @typedef {{id: string, name: string, status: string, repository: string, created_ms: number}} Row */

const ROWS = 30;
/** @type {{work: Row[], next_offset: number | null}} */
let listed = { work: [], next_offset: null };
let offset = 0;
let current = "";
let refresh = async () => {};

/** @param {AbortSignal} signal */
export function showSidebar(signal) {
  refresh = poll(2000, signal, async () => {
    listed = await get(`work?limit=${ROWS}&offset=${offset}`, signal);
    draw();
  });
  addEventListener("hashchange", () => {
    byId("sidebar").hidePopover();
    draw();
  });
}

/** Marks the job that is being shown. A change in its status shows at once. @param {{id: string, status: string}} job */
export function markInSidebar({ id, status }) {
  current = id;
  if (listed.work.some((row) => row.id === id && row.status !== status)) void refresh();
  draw();
}

function draw() {
  const { work, next_offset } = listed;
  if (readAddress().id === "" && work.length > 0) location.replace(`#${work[0].id}`);
  const turnTo = (/** @type {number} */ to) => () => {
    offset = to;
    void refresh();
  };
  const newer = offset > 0 && button("Newer", turnTo(Math.max(offset - ROWS, 0)));
  const older = next_offset !== null && button("Older", turnTo(next_offset));
  render(byId("jobs"), work.map(link), (newer || older) && h("div", { class: "row" }, newer, older));
}

/** @param {Row} row */
function link({ id, name, status, repository, created_ms }) {
  const isCurrent = id === current && readAddress().id !== "tools";
  return h(
    "a",
    { key: id, href: `#${id}`, "aria-current": isCurrent && "page" },
    h("span", { class: "name", title: name }, name),
    h("small", {}, badge(status), time(created_ms)),
    h("small", { title: repository }, h("span", { class: "name" }, folderName(repository)), id.slice(0, 10)),
  );
}
