// A browser opens only six connections to the daemon, for all of its windows. So a request that may last is made by
// one window, which tells the others.

/**
 * Until `signal`, `hear` gets what `produce` publishes in whichever visible window has its turn.
 * A window that joins gets the latest message at once if `repeatsLatest`.
 * @template T
 * @param {{name: string, repeatsLatest: boolean, produce: (publish: (message: T) => void, turn: AbortSignal) => void}} topic
 * @param {AbortSignal} signal @param {(message: T) => void} hear
 */
export function subscribe({ name, repeatsLatest, produce }, signal, hear) {
  const others = new BroadcastChannel(name);
  /** @type {{message: T} | null} */
  let latest = null;
  let visible = new AbortController();

  others.onmessage = ({ data }) => {
    if (data !== "joined") hear(data.message);
    else if (latest) others.postMessage(latest);
  };
  signal.addEventListener("abort", () => others.close());

  function queueUp() {
    visible.abort();
    latest = null;
    if (document.hidden) return;
    visible = new AbortController();
    const turn = AbortSignal.any([signal, visible.signal]);
    const publish = (/** @type {T} */ message) => {
      if (turn.aborted) return;
      latest = repeatsLatest ? { message } : null;
      others.postMessage({ message });
      hear(message);
    };
    const lead = async () => {
      if (turn.aborted) return;
      produce(publish, turn);
      await new Promise((resolve) => turn.addEventListener("abort", resolve));
    };
    navigator.locks.request(name, { signal: turn }, lead).catch((error) => {
      if (!turn.aborted) throw error;
    });
    others.postMessage("joined");
  }
  document.addEventListener("visibilitychange", queueUp, { signal });
  queueUp();
}
