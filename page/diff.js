// A diff by file. A file's lines are fetched when it comes into sight.

import { addressOf } from "./address.js";
import { get, post } from "./api.js";
import { h, render } from "./dom.js";
import { count } from "./format.js";
import { drawHunks } from "./hunks.js";
import { poll } from "./polling.js";
import { aside, lines, pager, searchBox } from "./widgets.js";

/**
 * @typedef {{path: string, old_path: string | null, added: number | null, removed: number | null}} File
 * @typedef {{range: string | null, whole: {files: number, added: number, removed: number}, files: File[],
 *   paging: import("./shapes.js").Paging}} Listing
 */

/** A file with more changed lines starts folded. */
const MOST_OPEN_LINES = 400;
const FEWEST_TO_FILTER = 6;
const FILES_AT_ONCE = 8;
const LINE_HEIGHT_PX = 19;

/** @param {HTMLElement} element @param {import("./watch.js").Watch} watch @param {string} id @param {AbortSignal} signal */
export function showDiff(element, watch, id, signal) {
  /** @type {Listing | undefined} */
  let listing;
  let search = "";
  let offset = 0;
  /** @type {Set<string>} */
  const inSight = new Set();
  /** @type {Map<string, {range: string | null, content: import("./dom.js").Child}>} */
  const fetched = new Map();

  const reload = watch.follow(signal, async () => {
    listing = await get(`page/${id}/files?${new URLSearchParams({ search, offset: String(offset) })}`, signal);
    draw();
    void fetchFiles();
  });

  /** @type {() => Promise<void>} */
  const fetchFiles = poll(5000, signal, async () => {
    const { range = null, files = [] } = listing ?? {};
    const wanted = files.filter(({ path }) => inSight.has(path) && fetched.get(path)?.range !== range);
    if (wanted.length === 0) return;
    const batch = wanted.slice(0, FILES_AT_ONCE);
    /** @type {{files: import("./hunks.js").FileDiff[]}} */
    const reply = await post(`page/${id}/hunks`, { files: batch }, signal);
    batch.forEach(({ path }, index) => fetched.set(path, { range, content: drawHunks(reply.files[index]) }));
    draw();
    void fetchFiles();
  });

  /** @param {string} newSearch @param {number} newOffset */
  function narrow(newSearch, newOffset) {
    search = newSearch;
    offset = newOffset;
    void reload();
  }

  function draw() {
    if (!listing) return;
    const { whole, files, paging } = listing;
    if (whole.files === 0) return render(element, aside("No file has changed."));
    const pages = pager(paging, (to) => narrow(search, to));
    render(
      element,
      h(
        "div",
        { class: "row" },
        h("span", {}, `${count(whole.files, "file")} `, lines(whole.added, whole.removed)),
        (whole.files >= FEWEST_TO_FILTER || search) && searchBox("Filter by path", search, (to) => narrow(to, 0)),
        pages,
      ),
      files.length === 0 ? aside("No file matches.") : files.map(card),
      pages,
    );
  }

  /** @param {File} file */
  function card({ path, old_path, added, removed }) {
    const changed = (added ?? 0) + (removed ?? 0);
    const isOfPlan = id === watch.id && watch.work.kind === "plan";
    /** @type {import("./dom.js").Props["mount"]} */
    const mount = (marker, gone) =>
      whenInSight(/** @type {Element} */ (marker.parentElement), gone, (isInSight) => {
        if (!isInSight) return inSight.delete(path);
        inSight.add(path);
        return fetchFiles();
      });
    const placeholder = h("div", { class: "aside", style: `height: ${changed * LINE_HEIGHT_PX + 40}px` }, "Loading…");
    return h(
      "details",
      { key: path, class: "file", open: changed <= MOST_OPEN_LINES },
      h(
        "summary",
        {},
        h("code", {}, old_path && `${old_path} → `, path),
        lines(added, removed) ?? h("span", { class: "faint" }, "binary"),
        isOfPlan && h("a", { href: addressOf(id, "tasks", { path }) }, "Its tasks"),
      ),
      h("div", {}, h("span", { mount }), fetched.get(path)?.content ?? placeholder),
    );
  }
}

/** @param {Element} element @param {AbortSignal} signal @param {(isInSight: boolean) => unknown} hear */
function whenInSight(element, signal, hear) {
  const observer = new IntersectionObserver((entries) => entries.forEach((entry) => hear(entry.isIntersecting)), {
    rootMargin: "600px",
  });
  observer.observe(element);
  signal.addEventListener("abort", () => {
    observer.disconnect();
    hear(false);
  });
}
