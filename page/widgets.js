// Small pieces that several views show.

import { h, render } from "./dom.js";
import { exact, spelt } from "./format.js";

/** @type {Record<string, string>} Any other status is a failure. */
const TONES = {
  completed: "good",
  settled: "good",
  accepted: "good",
  passed: "good",
  running: "busy",
  pending: "busy",
  queued: "faint",
  skipped: "faint",
  cancelled: "faint",
  rejected: "faint",
  stopped: "faint",
  neutral: "faint",
};
const DAY_AND_MINUTE = new Intl.DateTimeFormat(undefined, {
  day: "numeric",
  month: "short",
  hour: "numeric",
  minute: "2-digit",
});

/** @param {string} status */
export const tone = (status) => TONES[status] ?? "bad";

/** @param {string} status */
export const badge = (status) => h("b", { class: `status ${tone(status)}` }, spelt(status));

/** @param {string} text */
export const aside = (text) => h("p", { class: "aside" }, prose(text));

/** A message, with what it has in backticks as code. @param {string} text */
export const prose = (text) => text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? h("code", {}, part) : part));

/** @param {number} ms */
export function time(ms) {
  const date = new Date(ms);
  return h("time", { datetime: date.toISOString(), title: date.toLocaleString() }, DAY_AND_MINUTE.format(date));
}

/** @param {number} fromMs @param {number} toMs */
export function period(fromMs, toMs) {
  const datetime = new Date(fromMs).toISOString();
  return h("time", { datetime }, DAY_AND_MINUTE.formatRange(fromMs, Math.max(fromMs, toMs)));
}

/** @param {number | null} added @param {number | null} removed */
export function lines(added, removed) {
  if (added === null || removed === null) return null;
  return h(
    "span",
    { class: "lines" },
    h("span", { class: added > 0 ? "good" : "faint" }, `+${exact(added)}`),
    " ",
    h("span", { class: removed > 0 ? "bad" : "faint" }, `−${exact(removed)}`),
  );
}

/**
 * An unavailable button is not `disabled`, which would take its focus.
 * @param {string} label @param {() => unknown} act
 * @param {{isUnavailable?: boolean, ignoresDoubleClick?: boolean} & import("./dom.js").Props} options
 */
export function button(label, act, { isUnavailable = false, ignoresDoubleClick = false, ...props } = {}) {
  const onclick = (/** @type {MouseEvent} */ event) => {
    if (!isUnavailable && !(ignoresDoubleClick && event.detail > 1)) act();
  };
  return h("button", { type: "button", "aria-disabled": isUnavailable && "true", onclick, ...props }, label);
}

/** @param {string} text @param {string} label @param {string} [title] */
export function copyButton(text, label, title) {
  /** @param {HTMLElement} element */
  function mount(element) {
    /** @type {(said: string) => void} */
    const show = (said) => render(element, button(said, copy, { title, onblur: () => show(label) }));
    const copy = () =>
      navigator.clipboard.writeText(text).then(
        () => show("Copied"),
        () => show("The browser refused to copy"),
      );
    show(label);
  }
  return h("span", { key: text, mount });
}

/** @param {import("./shapes.js").Paging} paging @param {(offset: number) => void} turnTo */
export function pager({ offset, size, total }, turnTo) {
  if (total <= size) return null;
  const last = Math.floor((total - 1) / size) * size;
  const step = (/** @type {string} */ label, /** @type {number} */ to) =>
    button(label, () => turnTo(to), { isUnavailable: to === offset });
  return h(
    "div",
    { class: "pager" },
    h("span", { class: "faint" }, `${exact(offset + 1)}–${exact(Math.min(offset + size, total))} of ${exact(total)}`),
    step("First", 0),
    step("Previous", Math.max(offset - size, 0)),
    step("Next", Math.min(offset + size, last)),
    step("Last", last),
  );
}

/** @param {string} label @param {string} value @param {(value: string) => void} change */
export function searchBox(label, value, change) {
  const oninput = (/** @type {{target: HTMLInputElement}} */ event) => change(event.target.value);
  return h("input", { type: "search", placeholder: label, "aria-label": label, value, oninput });
}

/** @param {string} label @param {string[][]} options Values and their words. @param {string} value @param {(value: string) => void} change */
export function choice(label, options, value, change) {
  const onchange = (/** @type {{target: HTMLSelectElement}} */ event) => change(event.target.value);
  const described = options.map(([value, words]) => h("option", { key: value, value }, words));
  return h("select", { "aria-label": label, value, onchange }, described);
}
