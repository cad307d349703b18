// When a schedule ticks.
import { CronExpressionParser } from "cron-parser";

/** Enough that a tick which the library finds only when it looks forward, at a change of the clocks, is not passed over. */
const TICKS_BACK = 3;

export class Cron {
  readonly #line: string;
  readonly #timeZone: string;

  /** Throws if the line is no cron line, or never ticks. */
  constructor(line: string, timeZone: string) {
    [this.#line, this.#timeZone] = [line.trim(), timeZone];
    const fields = this.#line.split(/\s+/).filter(Boolean).length;
    // The library would fill in missing fields, so that "0 9" ticks at other times than it seems to.
    if (!this.#line.startsWith("@") && fields !== 5 && fields !== 6)
      throw new Error(`It needs five fields, or six with seconds first, and has ${fields}`);
    this.findNext(Date.now());
  }

  #parse(time: number): ReturnType<typeof CronExpressionParser.parse> {
    // With a seed, an "H" means the same in every process.
    return CronExpressionParser.parse(this.#line, {
      currentDate: new Date(time),
      tz: this.#timeZone,
      hashSeed: this.#line,
    });
  }

  findNext(after: number): number {
    return this.#parse(after).next().getTime();
  }

  /** The last tick that is later than `after` and no later than `now`. */
  findLatest(after: number, now: number): number | undefined {
    // Looking back, the library misses a time that the clocks skip and doubles one that they repeat.
    const recent = this.#parse(now).take(-TICKS_BACK).at(-1)?.getTime() ?? after;
    let latest: number | undefined;
    for (let tick = this.findNext(Math.max(after, recent - 1)); tick <= now; tick = this.findNext(tick)) latest = tick;
    return latest;
  }
}
