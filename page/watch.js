// Follows one task or plan, for all the views that show it.

import { get } from "./api.js";
import { poll } from "./polling.js";
import { isFinished, jobOf } from "./shapes.js";

const PAUSE_MS = 1000;
/** Finished work changes only when someone acts on it, or on its repository. */
const FINISHED_PAUSE_MS = 2500;
const OVERVIEW_AGE_MS = 10_000;

export class Watch extends EventTarget {
  /** @type {import("./shapes.js").Work} It is there from the first `change` event on. */
  work = /** @type {never} */ (undefined);
  /** @type {import("./shapes.js").Overview | null} Only a plan has one. */
  overview = null;

  /** @param {string} id @param {AbortSignal} signal */
  constructor(id, signal) {
    super();
    this.id = id;
    const read = async () => {
      const before = this.work;
      this.work = await get(`page/${id}/summary`, signal);
      if (!before && this.work.kind === "plan") this.#followOverview(signal);
      if (this.work.revision !== before?.revision) this.dispatchEvent(new Event("change"));
    };
    /** Reads the work again now. */
    this.refresh = this.#whenStale(signal, FINISHED_PAUSE_MS, read, () => "");
  }

  get isRunning() {
    return this.work !== undefined && !isFinished(jobOf(this.work).status);
  }

  /**
   * Runs `load` now, and whenever the work may have changed. The result runs it at once.
   * @param {AbortSignal} signal @param {() => Promise<void>} load @param {number} maxAgeMs
   */
  follow(signal, load, maxAgeMs = Infinity) {
    const reload = this.#whenStale(signal, maxAgeMs, load, () => this.work.revision);
    // Running work changes all the time, and is read at the poll's own pace.
    this.onChange(signal, () => this.isRunning || reload());
    return reload;
  }

  /** @param {AbortSignal} signal @param {() => unknown} hear @param {string} name */
  onChange(signal, hear, name = "change") {
    this.addEventListener(name, hear, { signal });
  }

  /** @param {AbortSignal} signal @param {number} maxAgeMs @param {() => Promise<void>} load @param {() => string} revision */
  #whenStale(signal, maxAgeMs, load, revision) {
    /** @type {{revision: string, atMs: number} | null} */
    let loaded = null;
    let isAskedFor = false;
    const wake = poll(PAUSE_MS, signal, async () => {
      const isFresh = loaded?.revision === revision() && performance.now() - loaded.atMs < maxAgeMs;
      if (isFresh && !isAskedFor && !this.isRunning) return;
      const loading = revision();
      isAskedFor = false;
      loaded = null;
      await load();
      loaded = { revision: loading, atMs: performance.now() };
    });
    return () => {
      isAskedFor = true;
      return wake();
    };
  }

  /** @param {AbortSignal} signal */
  #followOverview(signal) {
    const read = async () => {
      this.overview = await get(`work/${this.id}/overview`, signal);
      this.dispatchEvent(new Event("overview"));
    };
    const reload = this.follow(signal, read, OVERVIEW_AGE_MS);
    // The user may be back from changing the repository.
    addEventListener("focus", reload, { signal });
  }
}
