// The reply that a task's model is writing. One stream brings all tasks' words to all of the browser's windows.

import { listen } from "./api.js";
import { subscribe } from "./windows.js";

/**
 * @typedef {{reasoning: string, text: string}} Words
 * @typedef {Record<string, Words & {is_fresh: boolean}> | "gap"} News By task, or that some words may have been missed.
 */

const RECONNECT_MS = 1000;

const STREAM = {
  name: "words",
  repeatsLatest: false,
  /** @param {(news: News) => void} publish @param {AbortSignal} turn */
  async produce(publish, turn) {
    while (!turn.aborted) {
      publish("gap");
      await listen("page/words", turn, publish);
      await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
    }
  },
};

/** `hear` gets all that has been heard of the reply, and no words once it has ended.
 * @param {string} id @param {AbortSignal} signal @param {(words: Words) => void} hear */
export function hearWords(id, signal, hear) {
  const none = { reasoning: "", text: "" };
  let words = none;
  subscribe(STREAM, signal, (news) => {
    const more = news === "gap" ? { ...none, is_fresh: true } : news[id];
    if (!more) return;
    const before = more.is_fresh ? none : words;
    words = { reasoning: before.reasoning + more.reasoning, text: before.text + more.text };
    hear(words);
  });
}
