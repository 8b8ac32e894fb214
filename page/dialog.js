// Asks before an action. A refusal shows in the dialog, so that what the user typed is kept.

import { byId, h, render } from "./dom.js";
import { messageOf } from "./format.js";
import { button, prose } from "./widgets.js";

/**
 * @typedef {{name: string, label: string, kind: "line" | "text" | "checkbox", placeholder?: string}} Field
 * @typedef {{title: string, about: string, verb: string, isDestructive?: boolean, fields?: Field[]}} Question
 * @typedef {Record<string, string | true>} Answers The fields that were filled in or ticked.
 */

const dialog = /** @type {HTMLDialogElement} */ (byId("dialog"));
let asked = 0;

/** @param {Question} question @param {(answers: Answers) => Promise<void>} act */
export function ask({ title, about, verb, isDestructive = false, fields = [] }, act) {
  const number = ++asked;
  let isBusy = false;
  let refusal = "";

  /** @param {SubmitEvent} event */
  async function submit(event) {
    event.preventDefault();
    if (isBusy) return;
    const answers = answersIn(/** @type {HTMLFormElement} */ (event.target), fields);
    isBusy = true;
    refusal = "";
    draw();
    try {
      await act(answers);
      if (number === asked) dialog.close();
    } catch (error) {
      refusal = messageOf(error);
      if (number === asked) dialog.showModal();
    }
    isBusy = false;
    draw();
  }

  function draw() {
    if (number !== asked) return;
    const confirm = { class: isDestructive ? "danger" : "primary", "aria-disabled": isBusy && "true" };
    const form = h(
      "form",
      { onsubmit: submit, onkeydown: submitOnControlEnter },
      h("h2", {}, title),
      h("p", {}, prose(about)),
      fields.map(field),
      refusal && h("p", { class: "notice bad", role: "alert" }, prose(refusal)),
      h(
        "div",
        { class: "row end" },
        button("Back", () => dialog.close(), { ignoresDoubleClick: true }),
        h("button", { ...confirm, onclick: ignoreDoubleClick }, verb),
      ),
    );
    // Opening moves the focus into the dialog, so it waits until that has been drawn.
    render(dialog, h("div", { key: String(number) }, form), h("div", { key: `open ${number}`, mount: open }));
  }
  draw();
}

const open = () => dialog.showModal();

export const closeDialog = () => dialog.close();

/** The second click on what opened the dialog may land on its button. @param {MouseEvent} event */
export function ignoreDoubleClick(event) {
  if (event.detail > 1) event.preventDefault();
}

/** @param {KeyboardEvent & {currentTarget: HTMLFormElement}} event */
function submitOnControlEnter(event) {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.currentTarget.requestSubmit();
}

/** @param {Field} field */
function field({ name, label, kind, placeholder }) {
  if (kind === "checkbox") return h("label", { class: "tick" }, h("input", { type: "checkbox", name }), label);
  const box = kind === "text" ? h("textarea", { name, placeholder, rows: 4 }) : h("input", { name, placeholder });
  return h("label", {}, label, box);
}

/** @param {HTMLFormElement} form @param {Field[]} fields */
function answersIn(form, fields) {
  const given = new FormData(form);
  /** @type {Answers} */
  const answers = {};
  for (const { name, kind } of fields) {
    const text = String(given.get(name) ?? "").trim();
    if (text) answers[name] = kind === "checkbox" ? true : text;
  }
  return answers;
}
