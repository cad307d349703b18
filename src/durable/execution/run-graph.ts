// Runs a durable run's graph, a superstep at a time, until it ends, waits or fails. Subgraphs take the same loop.

import { throwIfAborted } from "../../core/steps/runtime.js";
import type { Values } from "../../core/values/copy.js";
import { Paused, unwrapRefusal } from "../../core/waits/wait.js";
import { firstFailure, type Graph, type NodeResult } from "../../engine/graph.js";
import { innerScope, type Scope } from "../../engine/scope.js";
import { RunCheckpoint } from "../storage/checkpointer/run-checkpoint.js";
import type { RunRecorder } from "./recorder.js";
import { RunTask } from "./run-task.js";
import type { RunWriter } from "./run-writer.js";

type Ended = Required<NodeResult> & { task?: RunTask };

/** Lets every node end, so that one's failure or pause costs its siblings nothing. A failure outranks a pause. */
async function settle(running: Promise<Ended>[]): Promise<Ended[]> {
  const thrown: unknown[] = [];
  const ended = await Promise.all(running.map((node) => node.catch((error) => void thrown.push(unwrapRefusal(error)))));
  if (thrown.length === 0) return ended as Ended[];
  throw firstFailure(thrown.filter((error) => !(error instanceof Paused))) ?? thrown[0];
}

function applyUpdate({ channels }: Graph, checkpoint: RunCheckpoint, update: Values): void {
  for (const name in update) {
    const channel = Object.hasOwn(channels, name) ? channels[name] : undefined;
    if (channel) checkpoint.set(name, channel.reduce(checkpoint.values[name], update[name]));
  }
}

export class GraphRunner {
  readonly #writer: RunWriter;
  readonly #recorder: RunRecorder;

  constructor(writer: RunWriter, recorder: RunRecorder) {
    this.#writer = writer;
    this.#recorder = recorder;
  }

  /** The checkpoint that an earlier owner left, without the fields that changed code has dropped. */
  async load(graph: Graph, ns: string): Promise<RunCheckpoint | undefined> {
    const { store, record, stored } = this.#writer;
    const checkpoint = await store.driver.read(() => RunCheckpoint.load(store.driver, record.thread, ns, stored));
    for (const name in checkpoint?.values) if (!Object.hasOwn(graph.channels, name)) checkpoint.set(name, undefined);
    return checkpoint;
  }

  begin(graph: Graph, ns: string, update: Values = {}): RunCheckpoint {
    const checkpoint = new RunCheckpoint(ns, graph.first);
    applyUpdate(graph, checkpoint, update);
    this.#writer.addCheckpoint(checkpoint);
    return checkpoint;
  }

  /**
   * A step is on disk before the next one starts. Waiting until the last one is `stored` is left to the caller, so that
   * a run's end can share its commit.
   */
  async run(graph: Graph, outer: Scope, checkpoint: RunCheckpoint): Promise<{ stored?: Promise<void> | undefined }> {
    let stored: Promise<void> | undefined;
    while (checkpoint.next.length > 0) {
      if (stored) await stored;
      const ended = await settle(checkpoint.next.map((name) => this.#runNode(graph, name, outer, checkpoint)));
      // With no await from here on, the writes and their audit entries are in one transaction.
      for (const { update } of ended) applyUpdate(graph, checkpoint, update);
      checkpoint.advance([...new Set(ended.flatMap(({ next }) => next))]);
      this.#writer.addCheckpoint(checkpoint);
      stored = this.#recorder.store(ended.flatMap(({ task }) => task?.end() ?? []));
    }
    return { stored };
  }

  /** A branch that has ended runs again on resume, and finds its subgraph at the end. */
  async #runNode(graph: Graph, name: string, outer: Scope, checkpoint: RunCheckpoint): Promise<Ended> {
    const earlier = checkpoint.findResult(name);
    if (earlier) return earlier;
    const node = graph.nodes.get(name);
    if (!node) throw new Error(`it stands at "${name}", which the workflow lacks. Use rerun() to finish the work.`);
    const { values } = checkpoint;
    const scope = innerScope(outer, values, node.loops);
    const [path, isRestarted] = [scope.prefix + node.owner, !!scope.runtime.item?.isRestarted];
    const task = new RunTask(this.#writer, this.#recorder, checkpoint, name, path, isRestarted);
    const runSubgraph = async (inner: Scope, number = 0): Promise<Values> => {
      throwIfAborted(inner.runtime);
      const [subgraph, ns] = [node.subgraph as Graph, checkpoint.nameSubgraph(name, task.id, number)];
      const own = (checkpoint.isResumed && (await this.load(subgraph, ns))) || this.begin(subgraph, ns);
      await (await this.run(subgraph, inner, own)).stored;
      return own.values;
    };
    const { update, next = node.next } = await node.run({ scope, task, values, runSubgraph });
    return { update, next, task };
  }
}
