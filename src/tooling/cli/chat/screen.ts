// Prints a conversation. A message's later lines are indented, so that none can pass for a prompt or another speaker.

import { withholdCalls } from "../../../core/conversation/field.js";
import type { Token } from "../../../core/conversation/token-stream.js";
import { nameInPath } from "../../../core/flow/spec.js";
import type { Turn } from "../../../durable/audit/turns.js";
import { oneLine } from "../layout.js";

export class Screen {
  readonly #write: (text: string) => void;
  /** The last attempt of each step, and the messages that it has streamed. */
  readonly #streamed = new Map<string, { attempt: number; texts: Map<string, string> }>();
  readonly #printed = new Set<string>();
  /** The message whose line has not ended. */
  #open: string | undefined;

  constructor(write: (text: string) => void) {
    this.#write = write;
  }

  #add(id: string, speaker: string, text: string): void {
    if (this.#open !== id) {
      this.endLine();
      this.#write(`${oneLine(speaker)}: `);
    }
    this.#open = id;
    this.#write(text.replaceAll("\r", "").replaceAll("\n", "\n  "));
  }

  endLine(): void {
    if (this.#open !== undefined) this.#write("\n");
    this.#open = undefined;
  }

  stream({ step, attempt, text }: Token, messageId: string): void {
    const earlier = this.#streamed.get(step);
    const texts = earlier?.texts ?? new Map<string, string>();
    this.#streamed.set(step, { attempt, texts: texts.set(messageId, (texts.get(messageId) ?? "") + text) });
    const again = earlier && attempt > earlier.attempt ? " (correcting that)" : "";
    this.#add(messageId, nameInPath(step) + again, text);
  }

  /** Prints what has been said and not yet shown. The user's own words are left out unless they are `recalled`. */
  catchUp(turns: Turn[], recalled: boolean): void {
    for (const { field, visit, messages } of turns) {
      const [path, id] = [visit?.path ?? "", `${field}:${visit?.path}`];
      if (this.#printed.has(id) || typeof messages === "string") continue;
      this.#printed.add(id);
      const heard = [...(this.#streamed.get(path)?.texts.values() ?? [])].map((text) => text.trim());
      for (const [at, { role, content }] of withholdCalls(messages).entries()) {
        if (role === "user" ? recalled : !heard.includes(content.trim()))
          this.#add(id + at, role === "user" ? "you" : nameInPath(path) || role, content);
      }
    }
    this.endLine();
  }
}
