// A durable run's waits while one owner runs it: it opens them, takes in their outcomes, and wakes whatever paused.

import { createHash } from "node:crypto";
import { getAnswerRules, type WorkflowDefinition } from "../../core/flow/definition.js";
import { createRanker, qualifyName } from "../../core/flow/paths.js";
import { listUserSteps } from "../../core/flow/user-steps.js";
import { buildAnswerSchema } from "../../core/waits/answers.js";
import {
  DUE,
  type Locate,
  type Outcome,
  OWNER,
  type Rival,
  readIndex,
  type Wait,
  type WaitRequest,
  type Waits,
} from "../../core/waits/wait.js";
import type { RunEffects } from "../effects/run-effects.js";
import { KeptAnswers } from "../runs/rerun/kept-answers.js";
import { findOutcomes, type Outcomes } from "../storage/waits/settle.js";
import type { StoredWait } from "../storage/waits/wait-rows.js";
import type { RunRecorder } from "./recorder.js";
import type { RunWriter } from "./run-writer.js";

interface Watcher {
  locate: Locate;
  wake(index: number): void;
}

export class RunWaits {
  /** Whether a chat has come to its user's turn under this owner. */
  hasOpenedTurn = false;
  /** By path, and then by part. */
  readonly #outcomes = new Map<string, Map<string, Outcome | typeof DUE>>();
  /** By the path that they watch under, innermost first. */
  readonly #watchers = new Map<string, Watcher[]>();
  /** By the path of a `forEach` that is not running: the items that have got outcomes. */
  readonly #wokenItems = new Map<string, Set<number>>();
  /** The places of the waits that were opened with a kept answer, which must not use up another. */
  readonly #kept = new Set<string>();
  readonly #definition: WorkflowDefinition;
  readonly #writer: RunWriter;
  readonly #recorder: RunRecorder;
  readonly #effects: RunEffects;
  #ownAnswers: KeptAnswers | undefined;
  #rank: ((path: string) => string) | undefined;
  #isSettling = false;
  #mayHaveMore = false;

  /** `taken` are the waits that had an outcome when the owner began. */
  constructor(
    definition: WorkflowDefinition,
    writer: RunWriter,
    recorder: RunRecorder,
    effects: RunEffects,
    taken: StoredWait[],
  ) {
    this.#definition = definition;
    this.#writer = writer;
    this.#recorder = recorder;
    this.#effects = effects;
    for (const wait of taken) this.#take(wait);
  }

  at(path: string, isRestarted: boolean): Waits {
    return {
      check: async (request) => {
        const outcome = this.#outcomes.get(path)?.get(request.part);
        // A machine's gates share one path, and its later visits must not find this answer.
        if (outcome && request.kind === "review" && request.part) this.#outcomes.delete(path);
        return outcome ?? this.#open(request, isRestarted);
      },
      race: (rivals, item) => this.#race(path, rivals, item, isRestarted),
      isAnswered: () => this.#outcomes.has(path),
      watch: (locate, wake) => this.watch(path, locate, wake),
    };
  }

  watch(under: string, locate: Locate, wake: Watcher["wake"]): () => void {
    const [watcher, watchers] = [{ locate, wake }, this.#watchers.get(under) ?? []];
    this.#watchers.set(under, watchers).get(under)?.unshift(watcher);
    return () => {
      watchers.splice(watchers.indexOf(watcher), 1);
      if (watchers.length === 0) this.#watchers.delete(under);
    };
  }

  /** It grows until that `forEach` watches for itself. */
  getWokenItems(path: string): Set<number> {
    if (!this.#wokenItems.has(path)) this.#wokenItems.set(path, new Set());
    return this.#wokenItems.get(path) as Set<number>;
  }

  /** Takes in outcomes as they come, and calls `wake` for those that no branch is watching for. */
  listen(wake: Watcher["wake"]): () => void {
    this.watch("", () => 0, wake);
    this.#writer.onOutcome = () => this.#settle();
    return () => this.close();
  }

  /** Outcomes stay where they are from now on, for the release to find. */
  close(): void {
    this.#writer.onOutcome = undefined;
  }

  /** Wakes the innermost branch around the wait that is being watched, and marks the items on the way there. */
  #take({ step, part, outcome }: StoredWait): void {
    this.#outcomes.set(step, (this.#outcomes.get(step) ?? new Map()).set(part, outcome ?? DUE));
    for (let end = step.length; end >= 0; end -= 1) {
      if (end > 0 && !"[/".includes(step.charAt(end))) continue;
      const around = step.slice(0, end);
      for (const { locate, wake } of this.#watchers.get(around) ?? []) {
        const index = locate(step, part);
        if (index >= 0) return void wake(index);
      }
      if (step[end] === "[") this.getWokenItems(around).add(readIndex(step, around));
    }
  }

  /** One commit finds the outcomes. Their entries go into the next, ahead of those of the steps that they wake. */
  async #settle(): Promise<void> {
    this.#mayHaveMore = true;
    if (this.#isSettling) return;
    this.#isSettling = true;
    const writer = this.#writer;
    const { store, record } = writer;
    while (this.#mayHaveMore && writer.onOutcome) {
      this.#mayHaveMore = false;
      let found: Outcomes | undefined;
      writer.addWork(function* () {
        found = yield* findOutcomes(store.driver, record.thread, store.now());
      });
      await writer.flushSoon();
      if (!found || writer.failure || !writer.onOutcome || found.entries.length + found.waits.length === 0) continue;
      for (const entry of found.entries) this.#recorder.note(entry);
      writer.addWork(found.take);
      writer.flushSoon();
      for (const wait of found.waits) this.#take(wait);
    }
    this.#isSettling = false;
  }

  /** Looks among what was answered before an item started again, and then in the run that this is a rerun of. */
  async #findKept<T>(
    path: string,
    isRestarted: boolean,
    take: (answers: KeptAnswers) => Promise<T>,
  ): Promise<T | undefined> {
    if (isRestarted) this.#ownAnswers ??= new KeptAnswers((await this.#effects.load()).audit);
    for (const answers of [isRestarted && this.#ownAnswers, this.#effects.reuse?.answers]) {
      const kept = answers && (await take(answers));
      if (!kept) continue;
      this.#kept.add(path);
      return kept;
    }
    return undefined;
  }

  async #open(request: WaitRequest, isRestarted: boolean): Promise<undefined> {
    const place = `${request.step} ${request.part}`;
    if (this.#kept.has(place)) return;
    this.#add(request, await this.#findKept(place, isRestarted, (answers) => answers.take(this.#definition, request)));
  }

  async #race(
    step: string,
    rivals: Rival[],
    item: string | undefined,
    isRestarted: boolean,
  ): Promise<string | undefined> {
    const findWinner = (): string | undefined => rivals.find(({ request }) => this.#outcomes.has(request.step))?.choice;
    if (findWinner() !== undefined || this.#kept.has(step)) return findWinner();
    const kept = await this.#findKept(step, isRestarted, (answers) =>
      answers.takeWinner(this.#definition, step, rivals, item),
    );
    const winner = findWinner();
    // With no await from here on, all open in one transaction, and none after its race is over.
    for (const { request, choice } of winner !== undefined ? [] : kept ? [kept] : rivals)
      this.#add(request, kept?.outcome, { step, choice });
    return winner;
  }

  #add(request: WaitRequest, kept: Outcome | undefined, race?: Wait["race"]): void {
    const { due, given: _, ...wait } = request;
    const { thread, epoch, state } = this.#writer.record;
    // A stored wait keeps its id. One that was dropped gets a new one, which a late answer cannot hit.
    const id = createHash("sha256")
      .update(JSON.stringify([state.seed, thread, epoch, wait.step, wait.part]))
      .digest("hex");
    const askedAt = this.#writer.store.now();
    const dueAt = due?.(askedAt);
    const turn =
      !!state.chat &&
      wait.kind === "human" &&
      listUserSteps(this.#definition).some(([name]) => name === qualifyName(wait.step));
    this.hasOpenedTurn ||= turn;
    this.#rank ??= createRanker(this.#definition.spec);
    this.#writer.addWait(
      {
        ...wait,
        // Two calls to one workflow each wait for events of their own.
        ...(wait.event && { event: { ...wait.event, name: qualifyName(wait.step) } }),
        id: id.slice(0, 32),
        askedAt,
        ...(dueAt !== undefined && { dueAt }),
        schema: buildAnswerSchema(getAnswerRules(this.#definition, wait.step).fields, wait),
        rank: this.#rank(wait.step),
        ...(race && { race }),
        ...(turn && { turn, role: OWNER }),
      },
      kept,
    );
    this.#writer.flushSoon();
    // It may be over as it begins, as when its event came early.
    if (kept || turn || wait.event || (dueAt ?? Infinity) <= askedAt) this.#writer.onOutcome?.();
  }
}
