// Pins the LangGraph internals that docs/architecture.md lists. If one fails after an upgrade, start there.
import { setTimeout as sleep } from "node:timers/promises";
import {
  _markInvalidResume,
  Annotation,
  Command,
  GraphInterrupt,
  interrupt,
  MemorySaver,
  START,
  StateGraph,
} from "@langchain/langgraph";
import { expect, test } from "vitest";

const thread = { configurable: { thread_id: "t" } };

function graphOf(nodes, checkpointer?) {
  const builder = new StateGraph(Annotation.Root({ x: Annotation() }));
  for (const [name, node] of Object.entries(nodes)) builder.addNode(name, node).addEdge(START, name);
  return builder.compile({ checkpointer });
}

test("a node's config shows its checkpointer, whether it resumes, and an answer not yet taken", async () => {
  const [saver, seen] = [new MemorySaver(), []];
  const ask = (_, { configurable: own, executionInfo }) => {
    const { interruptCounter, resume } = own.__pregel_scratchpad;
    seen.push([
      own.__pregel_checkpointer === saver,
      typeof own.__pregel_read,
      own.__pregel_resuming,
      interruptCounter,
      [...resume],
    ]);
    // Parking changes this digit, so it cannot meet a real task's id.
    expect(executionInfo.taskId[14]).toBe("5");
    return { x: interrupt("?") };
  };
  const graph = graphOf({ ask }, saver);
  const { __interrupt__: open } = await graph.invoke({}, thread);
  expect((await saver.getTuple(thread)).checkpoint.channel_values).toHaveProperty(["branch:to:ask"]);
  await graph.invoke(new Command({ resume: { [open[0].id]: "yes" } }), thread);
  expect(seen).toEqual([
    [true, "function", undefined, -1, []],
    [true, "function", true, -1, ["yes"]],
  ]);
});

test("subgraphCounter names a subgraph call's namespace", async () => {
  const inner = graphOf({ leaf: (_, { configurable }) => ({ x: configurable.checkpoint_ns }) });
  const call = (_, config) => {
    const scratchpad = { ...config.configurable.__pregel_scratchpad, subgraphCounter: 7 };
    expect(config.configurable.__pregel_abort_signals ?? {}).toBeTypeOf("object");
    return inner.invoke({}, { ...config, configurable: { ...config.configurable, __pregel_scratchpad: scratchpad } });
  };
  expect((await graphOf({ call }, new MemorySaver()).invoke({}, thread)).x).toMatch(/^call:[^|]+\|7\|leaf:/);
});

test("a marked error lets the nodes beside it finish", async () => {
  const error = new Error("down");
  _markInvalidResume(error);
  const graph = graphOf(
    { fails: () => Promise.reject(error), slow: () => sleep(30, { x: "kept" }) },
    new MemorySaver(),
  );
  await expect(graph.invoke({}, thread)).rejects.toBe(error);
  expect((await graph.getState(thread)).values.x).toBe("kept");
});

test("a node may raise interrupts under ids of its own, and finds their answers in the resume map", async () => {
  const [first, second] = ["a", "b"].map((digit) => digit.repeat(32));
  const ask = (_, { configurable }) => {
    if (!configurable.__pregel_resume_map) throw new GraphInterrupt([{ id: first }, { id: second }]);
    return { x: configurable.__pregel_resume_map };
  };
  const graph = graphOf({ ask }, new MemorySaver());
  expect((await graph.invoke({}, thread)).__interrupt__.map(({ id }) => id)).toEqual([first, second]);
  expect((await graph.invoke(new Command({ resume: { [second]: "yes" } }), thread)).x).toEqual({ [second]: "yes" });
});
