// The output of checks and commands. Each log says what it is of, and which part of it is shown.

import { get } from "./api.js";
import { h, render } from "./dom.js";
import { count, exact } from "./format.js";
import { keepingUp } from "./scrolling.js";
import { aside, badge, button, choice } from "./widgets.js";

/**
 * @typedef {{name: string, kind: string, command: string | null, ending: string | null, is_reported: boolean,
 *   at_ms: number, bytes: number | null, digest: string | null}} Log
 * @typedef {{text: string, from: number, to: number, size: number, stretch: number}} Stretch
 */

/** @type {Record<string, string>} */
const KINDS = {
  check: "Check",
  goal: "Goal",
  run: "The task's command",
  setup: "Setup",
  findings: "Search for findings",
  benchmark: "Benchmark",
};

/** @type {import("./work.js").Show} */
export function showLogs(element, watch, signal) {
  /** Until the user picks one, the log that matters most is shown. */
  let picked = "";
  /** @type {number | null} Without it, the end is shown. */
  let from = null;

  const reload = watch.follow(signal, async () => {
    const { logs, total } = /** @type {{logs: Log[], total: number}} */ (await get(`page/${watch.id}/logs`, signal));
    const log = logs.find(({ name }) => name === picked) ?? logs.at(0);
    if (!log) return render(element, aside("No check or command has run for this work."));
    const address = `page/${watch.id}/logs/${encodeURIComponent(log.name)}${from === null ? "" : `?from=${from}`}`;
    const stretch = log.bytes ? /** @type {Stretch} */ (await get(address, signal)) : null;
    const options = logs.map((log) => [log.name, optionOf(log)]);
    const all = h(
      "div",
      { class: "row" },
      choice("Log", options, log.name, (name) => show(name, null)),
      total > logs.length && h("span", { class: "faint" }, `${exact(logs.length)} of ${count(total, "log")}`),
    );
    const turner = stretch && turnerOf(stretch, (to) => show(log.name, to));
    const output = stretch ? h("pre", { key: log.name, class: "output" }, stretch.text) : withoutFile(log);
    const draw = () => render(element, logs.length > 1 && all, label(log), turner, output, turner);
    if (log.ending === "running" && from === null) keepingUp(draw);
    else draw();
  });

  /** @param {string} name @param {number | null} start */
  function show(name, start) {
    picked = name;
    from = start;
    void reload();
  }
}

/** @param {Log} log */
const clockOf = ({ at_ms }) => (at_ms > 0 ? new Date(at_ms).toLocaleString() : "");

/** @param {Log} log */
const optionOf = (log) =>
  [KINDS[log.kind], log.ending, clockOf(log), log.command?.slice(0, 60)].filter(Boolean).join(" · ");

/** @param {Log} log */
function label(log) {
  const { kind, command, ending, is_reported } = log;
  const isOtherCheck = kind === "check" && !is_reported;
  return h(
    "div",
    { class: "label" },
    h(
      "div",
      { class: "row" },
      h("b", {}, KINDS[kind]),
      command && h("code", {}, command),
      ending && badge(ending),
      h("span", { class: "faint" }, clockOf(log)),
    ),
    isOtherCheck &&
      h(
        "p",
        { class: "faint" },
        ending === "running"
          ? "This run has no verdict yet."
          : "This is not the run that the work's status rests on. It ran at another time, or on another tree.",
      ),
  );
}

/** @param {Stretch} stretch @param {(from: number | null) => void} turnTo */
function turnerOf({ from, to, size, stretch }, turnTo) {
  if (from === 0 && to === size) return null;
  const missing = [
    from > 0 && `${count(from, "byte")} before this`,
    to < size && `${count(size - to, "byte")} after it`,
  ];
  return h(
    "div",
    { class: "pager" },
    h("span", { class: "warned" }, `Not shown: ${missing.filter(Boolean).join(", and ")}.`),
    button("Start", () => turnTo(0), { isUnavailable: from === 0 }),
    button("Earlier", () => turnTo(Math.max(from - stretch, 0)), { isUnavailable: from === 0 }),
    button("Later", () => turnTo(to), { isUnavailable: to === size }),
    button("End", () => turnTo(null), { isUnavailable: to === size }),
  );
}

/** @param {Log} log */
function withoutFile({ bytes, ending, digest }) {
  if (ending === "running") return aside("It has printed nothing so far.");
  const why = bytes === 0 ? "It printed nothing." : "There is no log: it printed nothing, or its log is not kept here.";
  return [aside(why), digest && h("pre", { class: "output" }, digest)];
}
