// Runs a durable run's graph, a superstep at a time, until it ends, waits or fails. Subgraphs take the same loop.

import { runBranches } from "../../core/branches.js";
import { StepError } from "../../core/errors.js";
import type { WorkflowSpec } from "../../core/flow/spec.js";
import type { Handoff } from "../../core/steps/handoff.js";
import type { StagedEntry } from "../../core/steps/recorder.js";
import { RunAborted, RunHalted, throwIfAborted } from "../../core/steps/runtime.js";
import { Progress, type Task } from "../../core/steps/task.js";
import type { Values } from "../../core/values/copy.js";
import { Paused, unwrapRefusal } from "../../core/waits/wait.js";
import type { Graph, GraphNode, NodeResult } from "../../engine/graph.js";
import { findWritten } from "../../engine/nodes/update.js";
import { innerScope, type Scope } from "../../engine/scope.js";
import { updateLabels } from "../runs/labels.js";
import { RunCheckpoint } from "../storage/checkpointer/run-checkpoint.js";
import { loadProgress } from "../storage/runs/progress-rows.js";
import { closeWaits, closeWaitsWithin, hasOpenItem } from "../storage/waits/wait-rows.js";
import type { RunRecorder } from "./recorder.js";
import type { RunWaits } from "./run-waits.js";
import type { RunWriter } from "./run-writer.js";

/** `end` is called as the node's writes go into the writer, and gives the entries to store with them. */
type Ended = Required<NodeResult> & { end?(): StagedEntry[] };

/** Hears the root graph's values as it begins, and again with its nodes' updates once each superstep is stored. */
export type SuperstepListener = (updates: [node: string, update: Values][], values: Values) => void;

function applyUpdate({ channels }: Graph, checkpoint: RunCheckpoint, update: Values): void {
  for (const name in update) {
    const channel = Object.hasOwn(channels, name) ? channels[name] : undefined;
    if (channel) checkpoint.set(name, channel.reduce(checkpoint.values[name], update[name]));
  }
}

export class GraphRunner {
  /** See `RunState.held`. */
  readonly held: Set<string>;
  /** The steps that have failed at their deadlines. */
  readonly expired: string[] = [];
  /** By path: what may be stored only together with the run's failure. */
  readonly withFailure = new Map<string, () => void>();
  /** What nodes have failed with. A failure belongs to the first node that it unwinds. */
  readonly failures = new Set<unknown>();
  readonly #writer: RunWriter;
  readonly #recorder: RunRecorder;
  readonly #waits: RunWaits;
  readonly #rollsBack: boolean;
  /** The root graph's. A called workflow has fields of its own. */
  #spec: WorkflowSpec | undefined;
  /** By namespace: the subgraphs that have stopped short under this owner. Each resolves once it is all on disk. */
  readonly #stopped = new Map<string, Promise<void>>();
  /** By path: the audit's `seq` when a `forEach` last paused under this owner. */
  readonly #restedAt = new Map<string, number>();

  constructor(writer: RunWriter, recorder: RunRecorder, waits: RunWaits, rollsBack: boolean) {
    this.held = new Set(writer.record.state.held);
    this.#writer = writer;
    this.#recorder = recorder;
    this.#waits = waits;
    this.#rollsBack = rollsBack;
  }

  /** The stored checkpoint, without the fields that changed code has dropped. */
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

  /** Runs the root graph, and again if an outcome comes while it unwinds. Any later one is the release's to find. */
  async runRoot(graph: Graph, scope: Scope, root: RunCheckpoint, listener?: SuperstepListener): Promise<void> {
    this.#spec = graph.definition.spec;
    listener?.([], root.values);
    let entries = 0;
    const run = async (): Promise<unknown> => {
      if (entries++ > 0) await this.#writer.flush();
      return this.#run(graph, scope, root, listener);
    };
    await runBranches({ count: 1, run, watch: (wake) => this.#waits.listen(wake) });
  }

  /**
   * A step is on disk before the next one starts. Waiting until the last one is `stored` is left to the caller, so that
   * a run's end can share its commit.
   */
  async #run(
    graph: Graph,
    outer: Scope,
    checkpoint: RunCheckpoint,
    listener?: SuperstepListener,
  ): Promise<{ stored?: Promise<void> | undefined }> {
    let stored: Promise<void> | undefined;
    while (checkpoint.next.length > 0) {
      if (stored) await stored;
      const { next } = checkpoint;
      const run = (index: number): Promise<Ended> => this.#runNode(graph, next[index] as string, outer, checkpoint);
      const ended = next.length === 1 ? [await run(0)] : await this.#runParallel(graph, outer, checkpoint, run);
      // With no await from here on, the writes and their audit entries are in one transaction.
      for (const { update } of ended) applyUpdate(graph, checkpoint, update);
      if (graph.definition.spec === this.#spec)
        for (const { update } of ended) this.#writer.labels = updateLabels(this.#writer.labels, findWritten(update));
      checkpoint.advance([...new Set(ended.flatMap(({ next }) => next))]);
      this.#writer.addCheckpoint(checkpoint);
      stored = this.#recorder.store(ended.flatMap(({ end }) => end?.() ?? []));
      if (!listener) continue;
      await stored;
      listener(
        next.map((node, at) => [node, (ended[at] as Ended).update]),
        checkpoint.values,
      );
    }
    return { stored };
  }

  #runParallel(
    { nodes }: Graph,
    outer: Scope,
    { next, values }: RunCheckpoint,
    run: (index: number) => Promise<Ended>,
  ): Promise<Ended[]> {
    const { prefix } = innerScope(outer, values, nodes.get(next[0] as string)?.loops);
    const findBranch = (path: string): number => {
      const [name = ""] = path.slice(prefix.length).split(/[[/]/, 1);
      return next.findIndex((branch) => nodes.get(branch)?.names?.has(name));
    };
    return runBranches({
      count: next.length,
      run,
      watch: (wake) => this.#waits.watch(prefix.slice(0, -1), findBranch, wake),
      byTime: true,
    });
  }

  /** A branch that has ended runs again on resume, and finds its subgraph at the end. */
  async #runNode(graph: Graph, name: string, outer: Scope, checkpoint: RunCheckpoint): Promise<Ended> {
    const earlier = checkpoint.findResult(name);
    if (earlier) return earlier;
    const node = graph.nodes.get(name);
    if (!node) throw new Error(`it stands at "${name}", which the workflow lacks. Use rerun() to finish the work.`);
    const [writer, { values, isResumed }] = [this.#writer, checkpoint];
    const { store, record } = writer;
    const scope = innerScope(outer, values, node.loops);
    const path = scope.prefix + node.owner;
    if (this.held.has(path) && !node.hasItems) throw new Paused();

    const staged: StagedEntry[] = [];
    const progress = new Progress({
      // The first owner has nothing to load, until a step runs again.
      load: async () => (record.epoch > 1 || isResumed ? loadProgress(store.driver, record.thread, path) : []),
      add: (added) => writer.addProgress(path, added),
      flush: () => writer.flush(),
    });
    const task: Task = {
      // Only a node with a subgraph needs one.
      id: node.subgraph || node.subAgents ? checkpoint.taskId(name) : "",
      checkpointId: checkpoint.id,
      waits: this.#waits.at(path, !!scope.runtime.item?.isRestarted),
      progress,
      stage: (entry) => void staged.push(entry),
      saveDraft: async (draft, entry) => {
        writer.addDraft(checkpoint, draft);
        await this.#recorder.store([entry]);
      },
      loadDraft: async () => checkpoint.draft as Handoff | undefined,
      ...(node.hasItems && {
        findWokenItems: () => this.#findWokenItems(path),
        withFailure: (work: () => void) => void this.withFailure.set(path, work),
      }),
    };
    const runSubgraph = (inner: Scope, number = 0, tool = ""): Promise<Values> =>
      this.#runSubgraph(
        (node.subgraph ?? node.subAgents?.get(tool)) as Graph,
        inner,
        checkpoint.nameSubgraph(name, task.id, number),
        isResumed,
      );
    const end = (): StagedEntry[] => {
      // A step that failed and let the run go on keeps its progress, for when its item starts again or the run is rerun.
      if (!progress.isEmpty && staged.some((entry) => entry.kind === "step" && entry.status === "failed"))
        writer.addWork(() => closeWaits(store.driver, record.thread, [path]));
      else if (isResumed || !progress.isEmpty) writer.clearStep(path);
      if (node.subAgents) this.#abandonWithin(`${path}/`);
      return staged;
    };
    try {
      const { update, next = node.next } = await node.run({ scope, task, values, runSubgraph });
      return { update, next, end };
    } catch (thrown) {
      checkpoint.isResumed = true;
      throw this.#noteStop(node, path, unwrapRefusal(thrown));
    }
  }

  async #runSubgraph(graph: Graph, scope: Scope, ns: string, mayHaveBegun: boolean): Promise<Values> {
    throwIfAborted(scope.runtime);
    if (this.held.has(scope.prefix)) throw new Paused();
    const stopped = this.#stopped.get(ns);
    if (stopped) await stopped;
    this.#stopped.delete(ns);
    const own = ((stopped || mayHaveBegun) && (await this.load(graph, ns))) || this.begin(graph, ns);
    try {
      await (await this.#run(graph, scope, own)).stored;
      return own.values;
    } catch (error) {
      this.#stopped.set(ns, this.#writer.flushSoon());
      throw error;
    }
  }

  /** An agent that goes on past a sub-agent's failure leaves nothing inside it waiting. */
  #abandonWithin(prefix: string): void {
    const failed = [...this.held].filter((path) => path.startsWith(prefix));
    for (const path of failed) this.held.delete(path);
    if (failed.length > 0) this.#writer.addWork(() => closeWaitsWithin(this.#writer.record.thread, prefix));
  }

  #noteStop({ hasItems }: GraphNode, path: string, error: unknown): unknown {
    if (error instanceof Paused) {
      if (hasItems) this.#restedAt.set(path, this.#writer.seq);
    } else if (!(error instanceof RunAborted) && !this.failures.has(error)) {
      this.failures.add(error);
      this.held.add(path);
      if (error instanceof StepError && error.code === "timeout") this.expired.push(path);
      // Whatever an answer began now would only have to be undone.
      if (this.#rollsBack && !(error instanceof RunHalted)) this.#waits.close();
    }
    return error;
  }

  async #findWokenItems(path: string): Promise<{ woken: Set<number>; areAll: boolean }> {
    const { store, record } = this.#writer;
    // A `forEach` comes to rest only once every item has ended or waits. Until then, some may not have begun.
    const restedAt = this.#restedAt.get(path) ?? record.state.restedAt;
    const areAll =
      [...this.held].some((held) => held === path || held.startsWith(`${path}[`)) ||
      (restedAt !== undefined && (await hasOpenItem(store.driver, record.thread, path, restedAt)));
    return { woken: this.#waits.getWokenItems(path), areAll };
  }
}
