// A running node of a durable run, as its step sees it.

import type { Handoff } from "../../core/steps/handoff.js";
import type { StagedEntry, StepEntry } from "../../core/steps/recorder.js";
import type { Task } from "../../core/steps/task.js";
import { Progress } from "../../core/steps/task.js";
import type { Waits } from "../../core/waits/wait.js";
import type { RunCheckpoint } from "../storage/checkpointer/run-checkpoint.js";
import { closeWaits } from "../storage/waits/wait-rows.js";
import type { RunRecorder } from "./recorder.js";
import type { RunWriter } from "./run-writer.js";

export class RunTask implements Task {
  readonly checkpointId: string;
  readonly waits: Waits;
  readonly progress: Progress;
  readonly #writer: RunWriter;
  readonly #recorder: RunRecorder;
  readonly #checkpoint: RunCheckpoint;
  readonly #node: string;
  readonly #path: string;
  readonly #isResumed: boolean;
  readonly #staged: StagedEntry[] = [];
  #id: string | undefined;

  constructor(
    writer: RunWriter,
    recorder: RunRecorder,
    checkpoint: RunCheckpoint,
    node: string,
    path: string,
    isRestarted: boolean,
  ) {
    this.checkpointId = checkpoint.id;
    this.waits = recorder.waitsAt(path, isRestarted);
    this.progress = new Progress(recorder.progressAt(path));
    this.#writer = writer;
    this.#recorder = recorder;
    this.#checkpoint = checkpoint;
    this.#node = node;
    this.#path = path;
    this.#isResumed = checkpoint.isResumed;
  }

  /** Made on demand, since only a node with a subgraph needs one. */
  get id(): string {
    this.#id ??= this.#checkpoint.taskId(this.#node);
    return this.#id;
  }

  stage(entry: StagedEntry): void {
    this.#staged.push(entry);
  }

  async saveDraft(draft: Handoff, entry: StepEntry): Promise<void> {
    this.#writer.addDraft(this.#checkpoint, draft);
    await this.#recorder.store([entry]);
  }

  async loadDraft(): Promise<Handoff | undefined> {
    return this.#checkpoint.draft as Handoff | undefined;
  }

  /** Call it as the task's writes go into the writer. It removes what the step kept, and gives the entries to store. */
  end(): StagedEntry[] {
    const [writer, path] = [this.#writer, this.#path];
    // A step that failed and let the run go on keeps its progress, for when its item starts again or the run is rerun.
    if (!this.progress.isEmpty && this.#staged.some((entry) => entry.kind === "step" && entry.status === "failed"))
      writer.addWork(() => closeWaits(writer.store.driver, writer.record.thread, [path]));
    else if (this.#isResumed || !this.progress.isEmpty) writer.clearStep(path);
    return this.#staged;
  }
}
