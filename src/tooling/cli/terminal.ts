// Standard output carries the result and nothing else. Nothing that is written here can steer the terminal.

import { constants } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { escapeControls } from "../../core/text/wording.js";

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

/** npx passes on a signal that was sent to this process too, so a repeat this soon is the same one. */
const ECHO_MS = { SIGINT: 1000, SIGTERM: 100 };
const ABORT_WAIT_MS = 2000;

/**
 * Aborts at the first SIGINT or SIGTERM, with the exit status that it stands for.
 * A second one gives `abortSteps` a moment to work, and ends the process.
 */
export function interruption(abortSteps?: () => Promise<unknown>): AbortSignal {
  const controller = new AbortController();
  let first: number | undefined;
  for (const name of ["SIGINT", "SIGTERM"] as const) {
    process.on(name, async () => {
      const status = 128 + constants.signals[name];
      first ??= performance.now();
      controller.abort(status);
      if (performance.now() - first < ECHO_MS[name]) return;
      note("Stopped at once. Finished steps are kept.");
      if (abortSteps) await Promise.race([abortSteps(), sleep(ABORT_WAIT_MS)]);
      process.exit(status);
    });
  }
  return controller.signal;
}
