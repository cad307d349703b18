const FIRST_DELAY_MS = 1000;
const LONGEST_DELAY_MS = 30_000;
const FORGET_AFTER_MS = 60_000;

/** Exponential backoff, kept apart for each key. */
export class Backoff<Key> {
  readonly #delays = new Map<Key, { delayMs: number; until: number }>();

  /** Records a failure, and gives how long to wait. Failures during the wait count as the same one. */
  fail(key: Key): number {
    const [last, now] = [this.#delays.get(key), performance.now()];
    if (last && last.until > now) return last.delayMs;
    const delayMs = last ? Math.min(last.delayMs * 2, LONGEST_DELAY_MS) : FIRST_DELAY_MS;
    this.#delays.set(key, { delayMs, until: now + delayMs });
    return delayMs;
  }

  listWaiting(): Key[] {
    return [...this.#delays].filter(([, { until }]) => until > performance.now()).map(([key]) => key);
  }

  forgetOld(): void {
    const longAgo = performance.now() - FORGET_AFTER_MS;
    for (const [key, { until }] of this.#delays) if (until < longAgo) this.#delays.delete(key);
  }
}
