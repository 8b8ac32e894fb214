// The description for a reviewer or a pull request, as the Markdown that would be pasted.

import { getText } from "./api.js";
import { h, render } from "./dom.js";
import { copyButton } from "./widgets.js";

/** @type {import("./work.js").Show} */
export function showReport(element, watch, signal) {
  watch.follow(signal, async () => {
    const report = await getText(`work/${watch.id}/report`, signal);
    const about = h("span", { class: "faint" }, "Markdown for a reviewer or a pull request.");
    render(
      element,
      h("div", { class: "row" }, copyButton(report, "Copy the report"), about),
      h("pre", { class: "output" }, report),
    );
  });
}
