/** An attempt's `timeoutMs`. It stands still while the attempt waits for a limit. */
export class Timeout {
  readonly #expire: () => void;
  #leftMs: number;
  #since: number | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(ms: number | undefined, expire: () => void) {
    this.#leftMs = ms ?? Infinity;
    this.#expire = expire;
    this.resume();
  }

  /** A body that blocks the thread also blocks the timer, so this is asked once the body has ended. */
  get hasPassed(): boolean {
    return this.#leftMs < (this.#since === undefined ? 0 : performance.now() - this.#since);
  }

  resume(): void {
    if (this.#leftMs === Infinity) return;
    this.#since = performance.now();
    this.#timer = setTimeout(this.#expire, Math.max(0, this.#leftMs));
  }

  /** A body that outlives its attempt cannot start it again. */
  stop(): void {
    this.pause();
    this.#leftMs = Infinity;
  }

  pause(): void {
    clearTimeout(this.#timer);
    if (this.#since !== undefined) this.#leftMs -= performance.now() - this.#since;
    this.#since = undefined;
  }
}
