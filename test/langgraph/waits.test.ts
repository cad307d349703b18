import { Command, MemorySaver } from "@langchain/langgraph";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { INPUT, sketch } from "../support/sketch.js";
import { DAY } from "../support/time.js";

beforeEach(() => void vi.useFakeTimers({ toFake: ["Date"], now: new Date("2027-01-01") }));
afterEach(() => void vi.useRealTimers());
const skip = (ms) => vi.setSystemTime(Date.now() + ms);

describe.each([
  ["at the top of a flow", (step) => step],
  ["inside an item", (step, each) => each([step], { collect: { all: "x?" } })],
])("on a stock checkpointer, %s,", (place, wrap) => {
  function compile(build) {
    const result = place.includes("item") ? "all" : "x?";
    const flow = sketch(({ state, each }) => [wrap(build(state), each)], { result });
    const graph = flow.compile({ checkpointer: new MemorySaver() });
    const invoke = async (input) => {
      const { __interrupt__, x, all } = await graph.invoke(input, { configurable: { thread_id: "t" } });
      return __interrupt__?.[0].value ?? { x: x ?? all?.[0] };
    };
    return {
      invoke,
      start: () => invoke({ ...INPUT, list: ["a"] }),
      give: (resume) => invoke(new Command({ resume })),
    };
  }
  const paid = (deadline) => (state) => state.event("paid", { writes: ["x"], deadline });

  test("a sleep keeps its time, takes no answer, and goes on once it is due", async () => {
    const { start, invoke, give } = compile((state) => state.sleep("rest", { for: "2d" }));
    const wait = await start();
    expect(wait).toMatchObject({ kind: "sleep", dueAt: "2027-01-03T00:00:00.000Z" });
    skip(DAY);
    await expect(give({ now: true })).rejects.toMatchObject({ code: "not_waiting" });
    expect(await invoke(null)).toEqual(wait);
    skip(DAY);
    expect(await invoke(null)).toEqual({});
  });

  test("an event is checked, and wins before its deadline", async () => {
    const { start, give } = compile(paid({ after: "2d" }));
    expect(await start()).toMatchObject({ kind: "event", event: { name: "paid" } });
    await expect(give({ x: 1 })).rejects.toMatchObject({ code: "invalid_answer" });
    expect(await give({ x: "1" })).toEqual({ x: "1" });
  });

  test("a late event is refused, and otherwise gives the writes", async () => {
    const { start, invoke, give } = compile(paid({ after: "2d", otherwise: () => ({ x: "late" }) }));
    await start();
    skip(2 * DAY);
    await expect(give({ x: "1" })).rejects.toMatchObject({ code: "not_waiting" });
    expect(await invoke(null)).toEqual({ x: "late" });
  });

  test("a step that failed at its deadline waits afresh", async () => {
    const { start, invoke, give } = compile(paid({ after: "2d" }));
    await start();
    for (const day of ["05", "07"]) {
      skip(2 * DAY);
      await expect(invoke(null)).rejects.toMatchObject({ code: "timeout" });
      expect((await invoke(null)).dueAt).toBe(`2027-01-${day}T00:00:00.000Z`);
    }
    expect(await give({ x: "1" })).toEqual({ x: "1" });
  });
});
