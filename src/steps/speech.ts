// What an agent says to the user, as a listener hears it.
import { randomUUID } from "node:crypto";
import { errorMessage } from "../errors.js";
import type { StepDefinition } from "./contract.js";
import type { Execution } from "./runtime.js";

/** A piece of what a conversation's agent says. */
export interface Token {
  runId: string;
  step: string;
  /** When it changes, discard the text of the step's last attempt. */
  attempt: number;
  text: string;
  /** The same for all pieces of one message. An agent may say something before a tool call, and more after it. */
  messageId: string;
}

export type TokenListener = (token: Token) => unknown;

/** One attempt's words. */
export class Speech {
  readonly #listener: TokenListener;
  readonly #source: Pick<Token, "runId" | "step" | "attempt">;
  #messageId = randomUUID();
  #said = "";

  constructor(listener: TokenListener, source: Pick<Token, "runId" | "step" | "attempt">) {
    this.#listener = listener;
    this.#source = source;
  }

  beginMessage(): void {
    this.#messageId = randomUUID();
    this.#said = "";
  }

  say(text: string): void {
    if (text === "") return;
    this.#said += text;
    const token = { ...this.#source, text, messageId: this.#messageId };
    // A listener's failure is not the step's.
    (async () => this.#listener(token))().catch((error) =>
      process.emitWarning(`onToken threw: ${errorMessage(error)}`),
    );
  }

  /** Says whatever of the whole message has not been said, which is all of it when rules wrote it. */
  finish(message: string): void {
    if (message.startsWith(this.#said)) this.say(message.slice(this.#said.length));
  }
}

/** Gives nothing unless the step is a conversation's agent, and someone listens. */
export function createSpeech(
  step: StepDefinition,
  { path, runtime, task }: Execution,
  attempt: number,
): Speech | undefined {
  const listener = runtime.onToken ?? task?.onToken;
  if (!listener || !step.conversation || step.kind !== "agent") return undefined;
  return new Speech(listener, { runId: runtime.runId ?? "", step: path, attempt });
}
