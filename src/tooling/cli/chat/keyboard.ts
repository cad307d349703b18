// The lines that a person types, or that a pipe brings. Prompts go to standard error.
import { createInterface, type Interface } from "node:readline";
import { note } from "../terminal.js";

/** The input has ended, or the person has left. */
export class HungUp extends Error {}

export class Keyboard {
  readonly #lines: Interface;
  readonly #unread: string[] = [];
  readonly #isTerminal = process.stdin.isTTY === true;
  #closed = false;
  #wake = (): void => {};

  constructor(signal: AbortSignal | undefined) {
    const terminal = this.#isTerminal && process.stderr.isTTY;
    this.#lines = createInterface({
      input: process.stdin,
      output: process.stderr,
      terminal,
      crlfDelay: Infinity,
      signal,
    });
    this.#lines.on("line", (line) => {
      this.#unread.push(line);
      this.#wake();
    });
    this.#lines.on("close", () => {
      this.#closed = true;
      this.#wake();
    });
    // While it reads a terminal, Ctrl-C comes as a key.
    this.#lines.on("SIGINT", () => process.kill(process.pid, "SIGINT"));
  }

  /** A "yes" that was typed before a question was shown is no answer to it. */
  dropTypedAhead(): void {
    if (this.#isTerminal) this.#unread.length = 0;
  }

  /** Gives the next line without the space around it, or throws `HungUp`. */
  async read(prompt: string): Promise<string> {
    const isAsked = this.#isTerminal && this.#unread.length === 0 && !this.#closed;
    if (isAsked) {
      this.#lines.setPrompt(prompt);
      this.#lines.prompt(true);
    }
    while (this.#unread.length === 0 && !this.#closed)
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
    const line = this.#unread.shift()?.trim();
    if (isAsked && line === undefined) note("");
    if (line === undefined || line === "/quit") throw new HungUp();
    if (!isAsked) note(prompt + line);
    return line;
  }

  /** The next line that is not blank. */
  async readWords(prompt: string): Promise<string> {
    for (;;) {
      const line = await this.read(prompt);
      if (line !== "") return line;
    }
  }

  close(): void {
    this.#lines.close();
  }
}
