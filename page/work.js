// One task or plan: a heading with its controls that stays in sight, and below that one of its tabs.

import { Actions } from "./actions.js";
import { addressOf, readAddress } from "./address.js";
import { showDiff } from "./diff.js";
import { h, render } from "./dom.js";
import { showEvolution } from "./evolution.js";
import { facts } from "./facts.js";
import { showFindings } from "./findings.js";
import { folderName, planName } from "./format.js";
import { showLogs } from "./logs.js";
import { showReport } from "./report.js";
import { isFinished, isPlan, jobOf } from "./shapes.js";
import { markInSidebar } from "./sidebar.js";
import { showTable } from "./table.js";
import { showTimeline } from "./timeline.js";
import { showTranscript } from "./transcript.js";
import { Watch } from "./watch.js";
import { badge, period, time } from "./widgets.js";

/** @typedef {(element: HTMLElement, watch: Watch, signal: AbortSignal, actions: Actions) => void} Show */

/** @type {Record<string, Show>} */
const TABS = {
  Tasks: showTable,
  Candidates: showEvolution,
  Transcript: showTranscript,
  Findings: showFindings,
  Diff: (element, watch, signal) => showDiff(element, watch, watch.id, signal),
  Logs: showLogs,
  Timeline: showTimeline,
  Report: showReport,
};
/** These show the same tasks, so the filter goes along from one to the other. */
const FILTERED = ["Tasks", "Timeline"];

/** @param {HTMLElement} element @param {string} id @param {AbortSignal} signal */
export function showWork(element, id, signal) {
  const watch = new Watch(id, signal);
  const actions = new Actions(watch, draw, signal);
  let visit = 0;

  function draw() {
    const { work } = watch;
    if (!work) return;
    const names = tabsOf(watch);
    const chosen = names.find((name) => name.toLowerCase() === readAddress().tab) ?? names[0];
    /** @type {import("./dom.js").Props["mount"]} */
    const mount = (pane, removed) => TABS[chosen](pane, watch, removed, actions);
    const isFailureANeed = watch.overview?.needs.some(({ kind }) => kind === "failure" || kind === "goal");
    const isFailureToldElsewhere = isPlan(work) && (chosen !== names[0] || isFailureANeed);
    document.title = `${titleOf(work)} · ${folderName(work.repository)} · brant`;
    markInSidebar(jobOf(work));
    render(
      element,
      h(
        "header",
        {},
        h("div", { class: "title" }, h("div", {}, heading(work), origin(work)), actions.buttons(work)),
        actions.steering(work),
        actions.answer(),
        h(
          "div",
          { class: "tabs" },
          names.map((name) => tab(id, name, chosen)),
        ),
      ),
      h(
        "div",
        { class: "content" },
        facts(isFailureToldElsewhere ? { ...work, error: null } : work),
        h("div", { id: "pane", key: `${chosen} ${visit}`, mount }),
      ),
    );
  }

  function turn() {
    if (readAddress().id !== id) return;
    visit += 1;
    draw();
    scrollTo(0, 0);
  }

  scrollTo(0, 0);
  watch.onChange(signal, draw);
  watch.onChange(signal, draw, "overview");
  addEventListener("hashchange", turn, { signal });
  addEventListener("querychange", draw, { signal });
}

/** @param {Watch} watch */
function tabsOf({ work, overview }) {
  if (!isPlan(work)) return ["Transcript", "Diff", "Logs", "Timeline", "Report"];
  if (work.kind === "optimisation") return ["Candidates", "Diff", "Logs", "Timeline", "Report"];
  const hasFindings = overview === null ? readAddress().tab === "findings" : overview.sweeps.length > 0;
  return ["Tasks", ...(hasFindings ? ["Findings"] : []), "Diff", "Logs", "Timeline", "Report"];
}

/** @param {string} id @param {string} name @param {string} chosen */
function tab(id, name, chosen) {
  const query = FILTERED.includes(name) && FILTERED.includes(chosen) ? readAddress().query : {};
  const href = addressOf(id, name.toLowerCase(), query);
  return h("a", { key: name, href, "aria-current": name === chosen && "page" }, name);
}

/** @param {import("./shapes.js").Work} work */
function titleOf(work) {
  if (!isPlan(work)) return work.name ?? work.id;
  return work.evolution ? `Optimise ${work.evolution.metric}` : planName(work);
}

/** @param {import("./shapes.js").Work} work */
const heading = (work) =>
  h("div", { class: "heading" }, h("h2", { title: titleOf(work) }, titleOf(work)), badge(work.standing));

/** @param {import("./shapes.js").Work} work */
function origin(work) {
  const plan = !isPlan(work) && work.plan;
  return h(
    "p",
    { class: "origin" },
    h("span", { title: work.repository }, folderName(work.repository)),
    plan && h("a", { href: `#${plan.id}` }, planName(plan)),
    isFinished(work.status) ? period(work.created_ms, work.updated_ms) : time(work.created_ms),
    h("span", { class: "id" }, work.id),
  );
}
