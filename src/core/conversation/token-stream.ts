// What an agent says to the user, as a listener hears it.

import { randomUUID } from "node:crypto";
import { errorMessage } from "../errors.js";

/** A piece of what a conversation's agent says. */
export interface Token {
  runId: string;
  step: string;
  /** When it rises, discard all of the step's text. What still holds is said again. */
  attempt: number;
  text: string;
}

/** An agent may say something before a tool call, and more after it. The pieces of one message share a `messageId`. */
export type TokenListener = (token: Token, messageId: string) => unknown;

/** A listener's failure is not the step's. */
export function sendToken(listener: TokenListener, token: Token, messageId: string): void {
  (async () => listener(token, messageId))().catch((error) =>
    process.emitWarning(`onToken threw: ${errorMessage(error)}`),
  );
}

/** One step's words, over all its attempts. */
export class TokenStream {
  /** The messages that were saved with their tool calls, and so outlast an attempt. */
  saved: string[] = [];
  readonly #listener: TokenListener | undefined;
  readonly #keep: ((step: string, texts: string[]) => void) | undefined;
  readonly #source: Pick<Token, "runId" | "step">;
  #attempt = 1;
  /** The listener has yet to hear of this attempt. */
  #isNewAttempt = false;
  #messageId = randomUUID();
  #said = "";

  constructor(
    listener: TokenListener | undefined,
    source: Pick<Token, "runId" | "step">,
    keep?: (step: string, texts: string[]) => void,
  ) {
    this.#keep = keep;
    this.#listener = listener;
    this.#source = source;
  }

  beginAttempt(): void {
    this.#attempt += 1;
    this.#isNewAttempt = true;
    this.#beginMessage();
  }

  /** Takes back the part of a message that has been heard, if any has. */
  retract(): void {
    if (this.#said !== "") this.beginAttempt();
  }

  say(text: string): void {
    if (text === "") return;
    if (this.#isNewAttempt) for (const message of this.saved) this.#send(message, randomUUID());
    this.#isNewAttempt = false;
    this.#said += text;
    this.#send(text, this.#messageId);
    this.#keep?.(this.#source.step, [...this.saved, this.#said]);
  }

  /** Leaves the listener with just this message. Only a whole reply shows that its start was reasoning or a draft. */
  finish(message: string): void {
    const [whole, heard] = [message.trimStart(), this.#said.trimStart()];
    if (whole.startsWith(heard)) this.say(whole.slice(heard.length));
    else if (whole.trimEnd() !== heard.trimEnd()) {
      this.retract();
      this.say(message);
    }
    if (whole !== "") this.saved.push(message);
    this.#beginMessage();
  }

  #beginMessage(): void {
    this.#messageId = randomUUID();
    this.#said = "";
    this.#keep?.(this.#source.step, [...this.saved, ""]);
  }

  #send(text: string, messageId: string): void {
    if (this.#listener) sendToken(this.#listener, { ...this.#source, attempt: this.#attempt, text }, messageId);
  }
}
