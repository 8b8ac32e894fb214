// The lines of one file's diff, with what changed within a line picked out.

import { h } from "./dom.js";
import { aside } from "./widgets.js";

/**
 * @typedef {[kind: string, text: string]} Span
 * @typedef {{sign: "+" | "-" | " ", old: number | null, new: number | null, spans: Span[]}} Line
 * @typedef {{hunks: Line[][], notes: string[]}} FileDiff
 * @typedef {{from: number, to: number}} Stretch
 */

const CLASSES = { "+": "line added", "-": "line removed", " ": "line" };
/** A reviewer must see these, and some would reorder the text around them. */
// eslint-disable-next-line no-control-regex
const UNSEEN = /([\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff])/;
const WORDS = /[\p{L}\p{N}_]+|[^]/gu;

/** @param {FileDiff} file */
export function drawHunks({ hunks, notes }) {
  const drawn = hunks.map((hunk) => {
    const changes = changesWithin(hunk);
    return h("div", { class: "hunk" }, ...hunk.map((line) => drawLine(line, changes.get(line))));
  });
  const said = hunks.length === 0 && notes.length === 0 ? ["Its text is the same."] : notes;
  return h("div", { class: "hunks" }, said.map(aside), drawn);
}

/** The numbers and the sign are drawn by the style sheet, so that a copy leaves them out.
 * @param {Line} line @param {Stretch} [changed] */
function drawLine(line, changed = { from: 0, to: 0 }) {
  let start = 0;
  const spans = line.spans.map(([kind, text]) => {
    if (kind === "remark") return h("span", { class: "remark" }, text);
    const from = Math.max(changed.from - start, 0);
    const to = Math.max(changed.to - start, 0);
    start += text.length;
    const middle = text.slice(from, to);
    const parts = [shown(text.slice(0, from)), middle && h("mark", {}, shown(middle)), shown(text.slice(to))];
    return kind ? h("span", { class: `token-${kind}` }, parts) : parts;
  });
  const numbers = [line.old, line.new].map((number) => h("span", { "data-number": number ?? "" }));
  return h("div", { class: CLASSES[line.sign] }, numbers, h("code", { "data-sign": line.sign }, spans));
}

/** @param {string} text */
function shown(text) {
  const name = (/** @type {string} */ unseen) =>
    unseen === "\r" ? "CR" : `U+${unseen.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}`;
  return text.split(UNSEEN).map((part, index) => (index % 2 ? h("span", { class: "remark" }, name(part)) : part));
}

/** Each removed line is compared with the added line that takes its place. @param {Line[]} hunk */
function changesWithin(hunk) {
  /** @type {Map<Line, Stretch>} */
  const changes = new Map();
  const signs = hunk.map(({ sign }) => sign).join("");
  for (const { index, 1: removed, 2: added } of signs.matchAll(/(-+)(\+*)/g)) {
    for (let place = index; place < index + Math.min(removed.length, added.length); place++) {
      const pair = [hunk[place], hunk[place + removed.length]];
      const [old, now] = pair.map(textOf);
      const head = sharedLength(wordsOf(old), wordsOf(now));
      const tail = sharedLength(wordsOf(old.slice(head)).reverse(), wordsOf(now.slice(head)).reverse());
      const shared = (old.slice(0, head) + old.slice(old.length - tail)).trim();
      const areAlike = 3 * shared.length > Math.min(old.trim().length, now.trim().length);
      if (areAlike) pair.forEach((line) => changes.set(line, { from: head, to: textOf(line).length - tail }));
    }
  }
  return changes;
}

/** @param {Line} line */
const textOf = ({ spans }) => spans.map(([kind, text]) => (kind === "remark" ? "" : text)).join("");

/** @param {string} text @returns {string[]} */
const wordsOf = (text) => text.match(WORDS) ?? [];

/** @param {string[]} ours @param {string[]} theirs */
function sharedLength(ours, theirs) {
  const differing = ours.findIndex((word, index) => word !== theirs[index]);
  return (differing === -1 ? ours : ours.slice(0, differing)).join("").length;
}
