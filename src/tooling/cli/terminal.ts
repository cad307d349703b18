// Standard output carries the result and nothing else. Nothing that is written here can steer the terminal.

import { escapeControls } from "../../core/text/escape.js";

const writeOut = process.stdout.write.bind(process.stdout);

/** From here on, what a workflow's own code prints goes to standard error. */
export function claimStdout(): void {
  process.stdout.write = (...written: unknown[]): boolean =>
    Reflect.apply(process.stderr.write, process.stderr, written);
  // `exit` reports a result that could not be written. Progress that nobody reads must not stop a run.
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
}

let unwritten: NodeJS.ErrnoException | undefined;
let written: Promise<void> = Promise.resolve();

export function print(text: string): void {
  written = new Promise((resolve) => {
    writeOut(escapeControls(text), (error) => {
      unwritten ??= error ?? undefined;
      resolve();
    });
  });
}

/** A list goes out item by item, since a long audit may not fit in one string. */
export function printJson(json: unknown): void {
  if (Array.isArray(json) && json.length > 0) {
    for (const [at, item] of json.entries())
      print(`${at === 0 ? "[" : ","}${JSON.stringify([item], null, 2).slice(1, -2)}`);
    print("\n]\n");
  } else {
    print(`${JSON.stringify(json, null, 2)}\n`);
  }
}

export function note(text: string): void {
  process.stderr.write(`${escapeControls(text)}\n`);
}

/** Waits until a slow reader has everything, and not for the timers and sockets that a step has left open. */
export async function exit(status: number): Promise<never> {
  await written;
  const lost = unwritten && !["EPIPE", "ECONNRESET"].includes(unwritten.code ?? "");
  if (lost) note(`The result could not be written: ${unwritten?.message}.`);
  await new Promise((resolve) => process.stderr.write("", resolve));
  process.exit(lost ? status || 1 : status);
}
