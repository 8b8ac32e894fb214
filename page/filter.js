// Which of a plan's tasks the table and the timeline show. The page's address holds the choice.

import { changeQuery, readAddress } from "./address.js";
import { h } from "./dom.js";
import { exact, spelt } from "./format.js";
import { isPlan } from "./shapes.js";
import { button, choice, pager, prose, searchBox, tone } from "./widgets.js";

const ORDERS = [
  ["urgency", "Most urgent first"],
  ["plan", "In the plan's order"],
  ["size", "Largest first"],
];
const TONES = ["bad", "busy", "good", "faint"];

/** Names a need in the address. Its place in the list changes as others are met. @param {import("./shapes.js").Need} need */
export const keyOf = ({ kind, tasks }) => `${kind}.${tasks[0]}`;

export class Filter {
  #watch;
  #changed;
  #query;
  #defaultOrder;

  /** @param {import("./watch.js").Watch} watch @param {string} defaultOrder @param {() => void} changed */
  constructor(watch, defaultOrder, changed) {
    this.#watch = watch;
    this.#changed = changed;
    this.#query = readAddress().query;
    this.#defaultOrder = defaultOrder;
  }

  /** As the daemon takes it. */
  get request() {
    const { show = "", search = "", path = "", order, offset } = this.#query;
    return {
      show,
      search,
      path,
      ids: this.#need?.tasks,
      order: ORDERS.some(([name]) => name === order) ? order : this.#defaultOrder,
      offset: /^\d{1,9}$/.test(offset) ? Number(offset) : 0,
    };
  }

  /** A new overview may change a need's tasks, or end the need. Either changes the request. */
  get dependsOnOverview() {
    return Boolean(this.#query.need);
  }

  get #need() {
    return this.#watch.overview?.needs.find((need) => keyOf(need) === this.#query.need);
  }

  /** @param {Record<string, string>} changes */
  change(changes) {
    Object.assign(this.#query, { offset: "" }, changes);
    changeQuery(this.#query);
    this.#changed();
  }

  /** @param {import("./shapes.js").Paging} paging */
  pager(paging) {
    return pager(paging, (offset) => this.change({ offset: String(offset) }));
  }

  /** @param {import("./shapes.js").Paging | undefined} paging */
  controls(paging) {
    const { work } = this.#watch;
    if (!isPlan(work)) return null;
    const { search, path, order } = this.request;
    const need = this.#need;
    return h(
      "div",
      { class: "filter" },
      h("div", { class: "row chips" }, this.#chips(work)),
      h(
        "div",
        { class: "row" },
        searchBox("Filter by name, reason or path", search, (search) => this.change({ search })),
        choice("Order", ORDERS, order, (order) => this.change({ order })),
        paging && this.pager(paging),
      ),
      need && this.#only(need.text, { need: "" }),
      path && this.#only(`the tasks that changed \`${path}\``, { path: "" }),
    );
  }

  /** @param {import("./shapes.js").Plan} plan */
  #chips({ counts, warned_count, removed_count }) {
    const { show } = this.request;
    const total = Object.values(counts).reduce((sum, number) => sum + number, 0);
    const all = { [show]: 0, ...counts, warned: warned_count, removed: removed_count };
    const toneOf = (/** @type {string} */ name) => ({ warned: "warned", removed: "faint" })[name] ?? tone(name);
    const rank = (/** @type {string} */ name) => (name === "warned" ? 1.5 : TONES.indexOf(toneOf(name)));
    const chip = (/** @type {string} */ name, /** @type {string} */ label) =>
      button(label, () => this.change({ show: name, need: "" }), {
        key: name,
        class: name && `status ${toneOf(name)}`,
        "aria-pressed": String(name === show && !this.#need),
      });
    const chips = Object.entries(all)
      .filter(([name, number]) => name && (number > 0 || name === show))
      .sort(([a], [b]) => rank(a) - rank(b) || a.localeCompare(b))
      .map(([name, number]) => chip(name, `${exact(number)} ${name === "warned" ? "with warnings" : spelt(name)}`));
    return [chip("", `All ${exact(total)}`), ...chips];
  }

  /** @param {string} what @param {Record<string, string>} undo */
  #only(what, undo) {
    const clear = button("×", () => this.change(undo), { "aria-label": "Clear this filter", class: "plain" });
    return h("div", { class: "notice answer busy" }, h("p", {}, "Only: ", prose(what)), clear);
  }
}
