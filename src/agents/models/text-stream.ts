// What a listener hears of a reply: its answer, once, and none of the model's thinking.
import type { AIMessage } from "@langchain/core/messages";
import { listBlocks, readText } from "./reply.js";

const [OPEN, CLOSE] = ["<think>", "</think>"];

export class TextStream {
  readonly #onText: (text: string) => void;
  /** Text that may yet prove to be thinking. It is undefined once the answer has begun. */
  #held: string | undefined = "";
  #thinking = false;
  #muted = false;
  #sawFinal = false;
  #passed = "";

  constructor(onText: (text: string) => void) {
    this.#onText = onText;
  }

  add(chunk: AIMessage): void {
    // The Responses API begins each message with its phase.
    const phase = listBlocks(chunk).find((block) => block.phase)?.phase;
    if (phase) {
      this.#muted = phase === "commentary" || this.#sawFinal;
      this.#sawFinal ||= phase !== "commentary";
    }
    if (!this.#muted) this.#pass(readText(chunk));
  }

  /** Says whatever of the whole text has not been said, which is all of it when the client did not stream. */
  end(text: string): void {
    if (text.startsWith(this.#passed)) this.#pass(text.slice(this.#passed.length));
    if (this.#held && !this.#thinking) this.#onText(this.#held);
  }

  #pass(text: string): void {
    this.#passed += text;
    const visible = this.#held === undefined ? text : this.#skipThinking(this.#held + text);
    if (visible) this.#onText(visible);
  }

  #skipThinking(text: string): string {
    this.#thinking ||= text.trimStart().startsWith(OPEN);
    if (this.#thinking && !text.includes(CLOSE)) {
      this.#held = text.slice(-CLOSE.length);
      return "";
    }
    const rest = (this.#thinking ? text.slice(text.indexOf(CLOSE) + CLOSE.length) : text).trimStart();
    this.#thinking = false;
    this.#held = OPEN.startsWith(rest) ? rest : undefined;
    return this.#held === undefined ? rest : "";
  }
}
