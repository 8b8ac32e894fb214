// Builds elements. A string is always text: nothing here parses markup.

/** @typedef {Node | string | null | undefined | false} Child */
/** @typedef {Record<string, string | number>} Attributes */

// eslint-disable-next-line no-control-regex
const CONTROLS = /\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f]/g;

/** @param {string} text */
export const printable = (text) => text.replace(CONTROLS, "");

/** @param {Element} parent @param {Child[]} children */
export function fill(parent, children) {
  const nodes = document.createDocumentFragment();
  for (const child of children) if (child) nodes.append(typeof child === "string" ? printable(child) : child);
  parent.replaceChildren(nodes);
}

/** @template {Element} E @param {E} element @param {Attributes} attributes @param {Child[]} children */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  fill(element, children);
  return element;
}

/** @template {keyof HTMLElementTagNameMap} T @param {T} tag @param {Attributes} attributes @param {Child[]} children */
export const html = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

/** @param {keyof SVGElementTagNameMap} tag @param {Attributes} attributes @param {Child[]} children */
export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @type {WeakMap<Element, string>} */
const drawn = new WeakMap();

/**
 * Draws only when `data` has changed, so that a selection or a focus lasts.
 * @param {Element} parent @param {unknown} data @param {() => Child[]} draw
 */
export function update(parent, data, draw) {
  const key = JSON.stringify(data);
  if (drawn.get(parent) !== key) fill(parent, draw());
  drawn.set(parent, key);
}

/** @param {string} label @param {() => void} act */
export function button(label, act) {
  const element = html("button", { type: "button" }, label);
  element.addEventListener("click", act);
  return element;
}

/** @param {string} status */
export const isFinished = (status) => status !== "queued" && status !== "running";

/** @param {string} status */
export function tone(status) {
  if (status === "completed" || status === "accepted") return "good";
  if (status === "running" || status === "pending") return "busy";
  return ["queued", "skipped", "cancelled", "neutral"].includes(status) ? "faint" : "bad";
}

/** @param {string} status */
export const badge = (status) => html("b", { class: `status ${tone(status)}` }, status.replaceAll("_", " "));

export const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  return ms < 600_000 ? `${(ms / 1000).toFixed(1)} s` : `${Math.round(ms / 60_000)} min`;
}
