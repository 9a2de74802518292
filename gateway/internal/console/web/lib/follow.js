// Keeps a page current. The server says only that the store has changed, and the page reads again
// what it shows, so the cost depends on neither the number of records nor that of writes.

import { stream } from './api.js';

const MIN_PAUSE_MS = 500;
const RECONNECT_MS = 2000;
// The server speaks every 20 s.
const SILENCE_MS = 50_000;

/** @param {number} ms */
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * Runs a job now, when poked, and every so often: one at a time, and not in a hidden tab.
 * @param {() => Promise<void>} job @param {number} everyMs
 */
export function repeat(job, everyMs) {
  let stopped = false;
  let poke = () => {};
  void (async () => {
    for (let first = true; !stopped; first = false) {
      const poked = new Promise((resolve) => (poke = () => resolve(null)));
      const started = performance.now();
      if (first || !document.hidden) await job();
      // A slow server gets as much rest as it took time.
      await sleep(Math.max(MIN_PAUSE_MS, performance.now() - started));
      await Promise.race([poked, sleep(everyMs - MIN_PAUSE_MS)]);
    }
  })();
  return { poke: () => poke(), stop: () => void (stopped = true) };
}

/**
 * Follows the store until onLost returns false. A hidden tab lets go of its stream, since a browser
 * opens only six connections to one server.
 * @param {(store: Api.Store, resumed: boolean) => void} onStore
 * @param {(error: unknown) => boolean} onLost
 */
export async function followStore(onStore, onLost) {
  for (;;) {
    while (document.hidden) await new Promise((resolve) => document.addEventListener('visibilitychange', resolve, { once: true }));
    const watch = new AbortController();
    document.addEventListener('visibilitychange', () => watch.abort('hidden'), { signal: watch.signal });
    let silence = setTimeout(() => watch.abort(), SILENCE_MS);
    try {
      let resumed = true;
      /** @type {AsyncGenerator<Api.Store>} */
      const stores = stream('GET', 'store:watch', { signal: watch.signal });
      for await (const store of stores) {
        clearTimeout(silence);
        silence = setTimeout(() => watch.abort(), SILENCE_MS);
        onStore(store, resumed);
        resumed = false;
      }
      throw new Error('The server ended the stream.');
    } catch (error) {
      if (watch.signal.reason === 'hidden') continue;
      if (!onLost(error)) return;
      await sleep(RECONNECT_MS * (0.5 + Math.random()));
    } finally {
      clearTimeout(silence);
      watch.abort();
    }
  }
}
