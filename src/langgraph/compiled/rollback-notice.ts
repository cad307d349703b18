// A compiled graph cannot roll back, since it has no audit. It must still compile, for Studio, so it says so as it runs.
import { StepError } from "../../core/errors.js";
import type { WorkflowDefinition } from "../../core/flow/definition.js";

export class RollbackNotice {
  readonly #text: string | undefined;
  #hasWarned = false;

  constructor({ onFailure, spec }: WorkflowDefinition) {
    const fix = "Start it with openDatabase(…).tenant(…).runs(workflow).";
    this.#text =
      onFailure &&
      `The workflow "${spec.name}" has onFailure: "rollback", and only a durable run can roll back. ${fix}`;
  }

  warn(): void {
    if (this.#text && !this.#hasWarned) process.emitWarning(this.#text);
    this.#hasWarned = true;
  }

  explain(error: unknown): unknown {
    if (this.#text && error instanceof StepError) error.message += `\nNothing was undone. ${this.#text}`;
    return error;
  }
}
