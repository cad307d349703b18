// Ticks are compared with those found by reading the zone's clock every quarter of an hour.
import { expect, test } from "vitest";
import { Cron } from "../../../src/durable/worker/cron.js";
import { DAY, HOUR } from "../../support/time.js";

const QUARTER = HOUR / 4;
const LINES = {
  "0 0 * * *": /00:00/,
  "0,30 2 * * *": /02:[03]0/,
  "15 2 * * *": /02:15/,
  "30,45 0-3,23 * * *": /(0[0-3]|23):(30|45)/,
  "15 * * * *": /:15/,
};

/** Each zone's changes of the clocks in 2027, as the day that holds each. Zones that change alike count once. */
function listChanges() {
  const changes = new Map();
  for (const timeZone of Intl.supportedValuesOf("timeZone")) {
    const format = new Intl.DateTimeFormat("sv", { timeZone, dateStyle: "short", timeStyle: "short" });
    const offset = (time) => Date.parse(`${format.format(time)}Z`) - time;
    for (let month = Date.UTC(2027, 0); month < Date.UTC(2028, 0); month += 14 * DAY) {
      if (offset(month) === offset(month + 14 * DAY)) continue;
      let day = month;
      while (offset(day + DAY) === offset(month)) day += DAY;
      changes.set(`${day} ${offset(day)} ${offset(day + DAY / 4)} ${offset(day + DAY)}`, { timeZone, day, offset });
    }
  }
  return [...changes.values()];
}

/** Each quarter of an hour around the day, with the times of day that tick at it. */
function readClock({ day, offset }) {
  const [before, after] = [offset(day), offset(day + DAY)];
  const shown = new Map();
  for (let time = day - 2 * DAY; time < day + 3 * DAY; time += QUARTER) {
    const wall = time + (time < day ? before : time > day + DAY ? after : offset(time));
    shown.set(wall, [...(shown.get(wall) ?? []), time]);
  }
  const walls = [...shown.keys()];
  for (let wall = walls[0]; wall < walls.at(-1); wall += QUARTER)
    if (!shown.has(wall)) shown.set(wall, [wall - before]);
  return [...shown].map(([wall, times]) => [new Date(wall).toISOString().slice(11, 16), times]);
}

test("in every zone, no tick is lost or doubled as the clocks change", () => {
  const changes = listChanges();
  expect(changes.map(({ timeZone }) => timeZone)).toEqual(
    expect.arrayContaining(["Pacific/Chatham", "Australia/Lord_Howe", "Antarctica/Troll", "America/Havana"]),
  );
  for (const change of changes) {
    const [clock, from, to] = [readClock(change), change.day - DAY / 4, change.day + 1.25 * DAY];
    for (const [line, pattern] of Object.entries(LINES)) {
      const due = clock.flatMap(([wall, times]) =>
        !pattern.test(wall) ? [] : line === "15 * * * *" ? times : times[0],
      );
      const expected = [...new Set(due)].filter((time) => time > from && time <= to).sort((a, b) => a - b);
      const [cron, ticks] = [new Cron(line, change.timeZone), []];
      for (let tick = cron.findNext(from); tick <= to; tick = cron.findNext(tick)) ticks.push(tick);
      expect(ticks, `${line} in ${change.timeZone}`).toEqual(expected);
    }
  }
});

test.each([
  ["0 0 * * *", "Pacific/Chatham", "2027-09-26T12:00Z", "2027-09-26T10:15Z"],
  ["0,30 2 * * *", "Europe/Berlin", "2027-03-28T01:10Z", "2027-03-28T01:00Z"],
  ["0,30 2 * * *", "Europe/Berlin", "2027-03-28T09:00Z", "2027-03-28T01:30Z"],
  ["15 2 * * *", "Australia/Lord_Howe", "2027-10-02T20:00Z", "2027-10-02T15:45Z"],
  ["30 2 28 3 *", "Europe/Berlin", "2027-12-01T00:00Z", "2027-03-28T01:30Z"],
  ["* * 9 * * *", "Asia/Kathmandu", "2027-06-01T20:00Z", "2027-06-01T04:14:59Z"],
])("after downtime, the latest tick of %s in %s by %s is %s", (line, timeZone, now, tick) => {
  const latest = new Cron(line, timeZone).findLatest(Date.parse("2026-08-01T00:00:00.123Z"), Date.parse(now) + 7);
  expect(new Date(latest)).toEqual(new Date(tick));
});
