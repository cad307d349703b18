import { beforeEach, describe, expect, test } from "vitest";
import { until } from "../../../support/databases.js";
import { DAY, openWithClock } from "../../../support/time.js";
import { loadFixture, WITH_TRIPS } from "./fixtures/load.js";
import { approve, BEGUN, confirm, effects, KEYS, trip, tripsOf } from "./fixtures/trip.js";

beforeEach(() => void effects.splice(0));

const onDay = (days) => new Date(BEGUN.getTime() + days * DAY);
const waitsOf = ({ waiting }) => waiting.map(({ kind, step }) => `${kind} ${step}`).sort();
const repliesIn = ({ messages }) => messages.flatMap(({ content }) => (/^Charged/.test(content) ? [content] : []));

describe.each(WITH_TRIPS)("an encrypted run in %s", (name) => {
  async function opened() {
    const { db, clock } = await openWithClock(BEGUN.toISOString(), { address: await loadFixture(name), keys: KEYS });
    return { db, clock, runs: tripsOf(db) };
  }

  test("keeps its due times, event keys, tool calls and conversation, and can be undone once it has ended", async () => {
    const { runs, clock } = await opened();
    const { waiting } = await runs.get("midway");
    expect(Object.fromEntries(waiting.map(({ step, dueAt }) => [step, dueAt && new Date(dueAt)]))).toEqual({
      "legs[0]/book/coolOff": onDay(1),
      "legs[1]/book/confirmed": undefined,
      "talk[1]/assist": undefined,
      insure: onDay(2),
    });
    await confirm(runs, "midway", "Oslo", "sent again");
    await confirm(runs, "midway", "Rome", "9F");
    await approve(runs, "midway");
    await runs.answer("midway", "talk[1]/customer", { done: true });
    clock.skip(2 * DAY);
    const { result } = await runs.resume("midway");
    expect(result).toMatchObject({ seats: ["1A", "9F"], insured: false });
    expect(repliesIn(result)).toEqual(["Charged 2 and 200", "Charged 3 and 300"]);
    expect(effects.splice(0)).toEqual(["charge 300", "pay 1A,9F"]);

    expect((await runs.rollback("midway")).status).toBe("rolled_back");
    expect(effects).toEqual(["undo pay 1A,9F", "undo hold Rome", "undo hold Oslo", "undo deposit"]);
    expect((await runs.verify("midway")).ok).toBe(true);
  });

  test("has a worker act on a stored event, a sleep and a deadline", async () => {
    const { db, runs, clock } = await opened();
    const waitsBecome = (id, waits) => until(async () => String(waitsOf(await runs.get(id))) === String(waits));
    await db.work([trip], { model: "offline" });
    await waitsBecome("sent", [
      "event legs[0]/book/confirmed",
      "human insure",
      "sleep legs[1]/book/coolOff",
      "tool talk[0]/assist",
    ]);
    clock.skip(2 * DAY);
    await waitsBecome("sent", ["event legs[0]/book/confirmed", "tool talk[0]/assist"]);
    await waitsBecome("midway", ["event legs[1]/book/confirmed", "tool talk[1]/assist"]);
    expect(effects).toEqual([]);
  });

  test("is rolled back while it waits, or from the undo that had failed", async () => {
    const { runs } = await opened();
    expect((await runs.rollback("begun")).status).toBe("rolled_back");
    expect(effects.splice(0)).toEqual(["undo hold Rome", "undo hold Oslo", "undo deposit"]);
    expect((await runs.get("half-undone")).error.code).toBe("undo_failed");
    expect((await runs.resume("half-undone")).status).toBe("rolled_back");
    expect(effects).toEqual(["undo hold Oslo", "undo deposit"]);
    expect((await runs.verify("half-undone")).ok).toBe(true);
  });
});
