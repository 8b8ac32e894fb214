// A plan's tasks. One row at a time opens to show the task's account, its controls and its diff.

import { addressOf } from "./address.js";
import { get, post } from "./api.js";
import { showDiff } from "./diff.js";
import { h, render } from "./dom.js";
import { facts } from "./facts.js";
import { Filter, keyOf } from "./filter.js";
import { count, sentence } from "./format.js";
import { needs } from "./needs.js";
import { aside, badge, button, lines, prose } from "./widgets.js";

/**
 * @typedef {{id: string, name: string, standing: string, reason: string, file_count: number, lines_added: number | null,
 *   lines_removed: number | null, attempts: number, warnings: string[], warning_count: number}} Row
 */

/** @type {import("./work.js").Show} */
export function showTable(element, watch, signal, actions) {
  /** @type {{rows: Row[], paging: import("./shapes.js").Paging} | undefined} */
  let page;
  let opened = "";
  const filter = new Filter(watch, "urgency", () => {
    draw();
    void reload();
  });
  const reload = watch.follow(signal, async () => {
    page = await post(`page/${watch.id}/tasks`, filter.request, signal);
    draw();
  });
  watch.onChange(signal, () => (filter.dependsOnOverview ? reload() : draw()), "overview");

  /** @param {import("./shapes.js").Need} need */
  function showTasks(need) {
    opened = need.tasks[0];
    filter.change({ need: keyOf(need), show: "", search: "", path: "" });
  }

  function draw() {
    const headings = ["Task", "Status", "Reason or result", "Size"].map((name) => h("th", { scope: "col" }, name));
    render(
      element,
      needs(watch, actions, showTasks),
      filter.controls(page?.paging),
      page?.rows.length === 0 && aside("No task matches."),
      page !== undefined &&
        page.rows.length > 0 && [
          h("table", { class: "tasks" }, h("thead", {}, h("tr", {}, headings)), page.rows.map(rowGroup)),
          filter.pager(page.paging),
        ],
    );
  }

  /** @param {Row} row */
  function rowGroup(row) {
    const isOpen = row.id === opened;
    const toggle = () => {
      opened = isOpen ? "" : row.id;
      draw();
    };
    /** @type {import("./dom.js").Props["mount"]} */
    const mount = (cell, closed) => showDetails(cell, row.id, watch, actions, closed);
    return h(
      "tbody",
      { key: row.id, class: isOpen && "open" },
      summaryRow(row, isOpen, toggle),
      isOpen && h("tr", { class: "details" }, h("td", { colspan: 4, mount })),
    );
  }
}

/** @param {Row} row @param {boolean} isOpen @param {() => void} toggle */
function summaryRow(row, isOpen, toggle) {
  const { id, name, standing, reason, file_count, lines_added, lines_removed, attempts, warnings, warning_count } = row;
  /** @param {MouseEvent & {target: Element}} event */
  const onclick = (event) => {
    if (!event.target.closest("a, button") && getSelection()?.isCollapsed) toggle();
  };
  const opener = { class: "plain opener", "aria-expanded": String(isOpen), "aria-label": `Details of ${name}` };
  const unlisted = warning_count - warnings.length;
  return h(
    "tr",
    { class: "summary", onclick },
    h("td", {}, h("div", { class: "named" }, button("›", toggle, opener), h("a", { href: `#${id}` }, name))),
    h("td", {}, badge(standing), attempts > 1 && h("small", {}, count(attempts, "attempt"))),
    h(
      "td",
      {},
      reason && h("p", { class: standing === "completed" && "faint" }, prose(reason)),
      warnings.map((warning) => h("p", { class: "warning" }, prose(sentence(warning)))),
      unlisted > 0 && h("p", { class: "warning" }, `And ${unlisted} more.`),
    ),
    h(
      "td",
      {},
      file_count > 0 && [
        h("span", { class: "faint" }, count(file_count, "file")),
        " ",
        lines(lines_added, lines_removed),
      ],
    ),
  );
}

/**
 * @param {HTMLElement} cell @param {string} id @param {import("./watch.js").Watch} watch
 * @param {import("./actions.js").Actions} actions @param {AbortSignal} signal
 */
function showDetails(cell, id, watch, actions, signal) {
  /** @type {import("./dom.js").Props["mount"]} */
  const mount = (element, closed) => showDiff(element, watch, id, closed);
  const links = ["Transcript", "Logs"].map((tab) => h("a", { href: addressOf(id, tab.toLowerCase()) }, tab));
  watch.follow(signal, async () => {
    const task = /** @type {import("./shapes.js").Task} */ (await get(`page/${id}/summary`, signal));
    render(
      cell,
      h("div", { class: "row" }, actions.buttons(task), links),
      facts(task),
      h("pre", { class: "said prompt" }, task.request),
      task.summary && h("pre", { class: "said" }, task.summary),
      h("div", { mount }),
    );
  });
}
