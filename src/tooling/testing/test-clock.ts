import { invalidInput } from "../../core/errors.js";
import { DURATION, type Duration, parseDuration } from "../../core/options.js";
import { SKIPS_WAITS } from "../../database.js";

export interface TestClock {
  /** Give it to `openDatabase` as `now`. A retry on that database does not wait. */
  now: () => Date;
  /** Moves the time on. A run that is then due goes on at its next `resume`. */
  advance(duration: Duration): void;
}

/** A clock that stands still until it is advanced. By default it starts at the present. */
export function testClock(start: Date | string | number = Date.now()): TestClock {
  let time = start === null ? Number.NaN : new Date(start).getTime();
  if (Number.isNaN(time))
    throw invalidInput('testClock() cannot read its start. Give a Date, or text such as "2030-01-07T09:00:00Z".');
  return {
    now: Object.assign(() => new Date(time), { [SKIPS_WAITS]: true }),
    advance(duration) {
      const ms = parseDuration(duration);
      if (Number.isNaN(ms)) throw invalidInput(`advance() cannot read its duration. Give ${DURATION.description}.`);
      time += ms;
    },
  };
}
