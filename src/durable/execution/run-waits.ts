// A durable run's waits, as its steps see them while one owner runs it.

import { createHash } from "node:crypto";
import { findStep, getAnswerRules, type WorkflowDefinition } from "../../core/flow/definition.js";
import { createRanker, listLoops, qualifyName } from "../../core/flow/paths.js";
import { buildAnswerSchema } from "../../core/waits/questions.js";
import { DUE, type Outcome, type WaitRequest, type Waits } from "../../core/waits/wait.js";
import type { RunEffects } from "../effects/run-effects.js";
import { KeptAnswers } from "../runs/rerun/kept-answers.js";
import { hasOpenItem, type StoredWait } from "../storage/waits/wait-rows.js";
import type { RunWriter } from "./run-writer.js";

export class RunWaits {
  /** By path, and then by part. */
  readonly #outcomes = new Map<string, Map<string, Outcome | typeof DUE>>();
  /** The items that hold those outcomes, by the path of their `forEach`. */
  readonly #answeredItems = new Map<string, Set<number>>();
  readonly #definition: WorkflowDefinition;
  readonly #writer: RunWriter;
  readonly #effects: RunEffects;
  #ownAnswers: KeptAnswers | undefined;
  #rank: ((path: string) => string) | undefined;

  /** `taken` are the waits that had an outcome when the owner began. Any later one is seen once the run is at rest. */
  constructor(definition: WorkflowDefinition, writer: RunWriter, taken: StoredWait[], effects: RunEffects) {
    this.#effects = effects;
    this.#definition = definition;
    this.#writer = writer;
    for (const { step, part, outcome } of taken) {
      this.#outcomes.set(step, (this.#outcomes.get(step) ?? new Map()).set(part, outcome ?? DUE));
      for (const [loop, index] of listLoops(step))
        this.#answeredItems.set(loop, (this.#answeredItems.get(loop) ?? new Set()).add(index));
    }
  }

  at(path: string, isRestarted: boolean): Waits {
    return {
      check: async (request) => this.#outcomes.get(path)?.get(request.part) ?? this.#open(request, isRestarted),
      isAnswered: () => this.#outcomes.has(path),
    };
  }

  /** The steps whose deadlines have passed with no `otherwise`. The first of them to run fails the run for them all. */
  listExpired(): string[] {
    const due = [...this.#outcomes].flatMap(([path, parts]) => (parts.get("") === DUE ? [path] : []));
    return due.filter((path) => !findStep(this.#definition, path)?.wait?.otherwise);
  }

  /** What was answered to the same question before its item started again, or in the run that this is a rerun of. */
  async #findAnswer(request: WaitRequest, isRestarted: boolean): Promise<Outcome | undefined> {
    if (isRestarted) this.#ownAnswers ??= new KeptAnswers((await this.#effects.load()).audit);
    const own = isRestarted ? await this.#ownAnswers?.take(this.#definition, request) : undefined;
    return own ?? this.#effects.reuse?.answers?.take(this.#definition, request);
  }

  async #open(request: WaitRequest, isRestarted: boolean): Promise<undefined> {
    const { due, given: _, ...wait } = request;
    const kept = await this.#findAnswer(request, isRestarted);
    const { thread, epoch, state } = this.#writer.record;
    // A stored wait keeps its id. One that was dropped gets a new one, which a late answer cannot hit.
    const id = createHash("sha256")
      .update(JSON.stringify([state.seed, thread, epoch, wait.step, wait.part]))
      .digest("hex");
    const askedAt = this.#writer.store.now();
    this.#rank ??= createRanker(this.#definition.spec);
    this.#writer.addWait(
      {
        ...wait,
        // Two calls to one workflow each wait for events of their own.
        ...(wait.event && { event: { ...wait.event, name: qualifyName(wait.step) } }),
        id: id.slice(0, 32),
        askedAt,
        ...(due && { dueAt: due(askedAt) }),
        schema: buildAnswerSchema(getAnswerRules(this.#definition, wait.step).fields, wait),
        rank: this.#rank(wait.step),
      },
      kept,
    );
    this.#writer.flushSoon();
  }

  async findAnsweredItems(path: string): Promise<number[] | undefined> {
    // A run comes to rest only once every item has ended or waits. Until then, some may not have begun.
    const { thread, state } = this.#writer.record;
    if (state.restedAt === undefined || !(await hasOpenItem(this.#writer.store.driver, thread, path, state.restedAt)))
      return undefined;
    return [...(this.#answeredItems.get(path) ?? [])];
  }
}
