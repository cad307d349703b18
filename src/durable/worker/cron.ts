// When a schedule ticks. The library reads the line against a wall clock alone: given a time zone, it loses ticks and can
// search for minutes where the clocks change.
import { CronExpressionParser } from "cron-parser";

/** No zone's clocks move by more than this, or change twice within four times this. */
const HALF_DAY = 43_200_000;

/** The first whole second after `low` for which `holds` is true. It is true from there on, and at `high`. */
function bisect(low: number, high: number, holds: (time: number) => boolean): number {
  let [no, yes] = [Math.floor(low / 1000), Math.ceil(high / 1000)];
  while (yes - no > 1) {
    const middle = Math.floor((no + yes) / 2);
    [no, yes] = holds(middle * 1000) ? [no, middle] : [middle, yes];
  }
  return yes * 1000;
}

export class Cron {
  readonly #wallTimes: ReturnType<typeof CronExpressionParser.parse>;
  readonly #zone: Intl.DateTimeFormat;

  /** Throws if the line is no cron line, or never ticks. */
  constructor(given: string, timeZone: string) {
    const line = given.trim();
    const fields = line.split(/\s+/).filter(Boolean).length;
    // The library would fill in missing fields, so that "0 9" ticks at other times than it seems to.
    if (!line.startsWith("@") && fields !== 5 && fields !== 6)
      throw new Error(`It needs five fields, or six with seconds first, and has ${fields}`);
    // With a seed, an "H" means the same in every process.
    this.#wallTimes = CronExpressionParser.parse(line, { tz: "UTC", hashSeed: line });
    this.#zone = new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "longOffset" });
    this.findNext(Date.now());
  }

  /** How far the zone's clocks are ahead of UTC. */
  #findOffset(time: number): number {
    const [, sign, hours = 0, minutes = 0] = /GMT([+-])(\d+):(\d+)/.exec(this.#zone.format(time)) ?? [];
    return (sign === "-" ? -60_000 : 60_000) * (Number(hours) * 60 + Number(minutes));
  }

  /** The next tick, if the clocks stayed at this offset. */
  #findAtOffset(after: number, offset: number): number {
    this.#wallTimes.reset(new Date(after + offset));
    return this.#wallTimes.next().getTime() - offset;
  }

  /** Exact if the tick is within half a day, and otherwise out by less than that. */
  #findNear(after: number): number {
    const [low, high] = [after - 2 * HALF_DAY, after + 2 * HALF_DAY];
    const [from, to] = [this.#findOffset(low), this.#findOffset(high)];
    const unchanged = this.#findAtOffset(after, from);
    if (from === to) return unchanged;
    const change = bisect(low, high, (time) => this.#findOffset(time) === to);
    // A time that is repeated ticks once, unless the line names every hour.
    const repeated = this.#wallTimes.fields.hour.values.length < 24 ? Math.max(0, from - to) : 0;
    const changed = this.#findAtOffset(Math.max(after, change + repeated - 1), to);
    // A time that is skipped ticks when it would have come.
    return unchanged < change + Math.max(0, to - from) ? Math.min(unchanged, changed) : changed;
  }

  findNext(after: number): number {
    for (let from = after; ; ) {
      const tick = this.#findNear(from);
      if (tick <= from + HALF_DAY) return tick;
      from = Math.max(from + HALF_DAY, tick - HALF_DAY);
    }
  }

  /** The last tick that is later than `after` and no later than `now`. */
  findLatest(after: number, now: number): number | undefined {
    const isLast = (time: number): boolean => this.findNext(time) > now;
    return isLast(after) ? undefined : bisect(after, now, isLast);
  }
}
