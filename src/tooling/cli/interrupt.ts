import { constants } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { note } from "./terminal.js";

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
