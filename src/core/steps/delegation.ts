// How an agent hands one of its calls to a workflow, which then runs inside the same run.

import { AsyncLocalStorage } from "node:async_hooks";
import { invalidInput, StepError } from "../errors.js";
import { Paused } from "../waits/wait.js";
import { AttemptError } from "./attempt-error.js";
import { RunAborted, RunHalted } from "./runtime.js";
import type { Delegate, SubAgents } from "./task.js";
import type { Timeout } from "./timeout.js";

/** Carries what stopped a sub-agent past its agent's retries: its own steps have had theirs. */
export class SubAgentStopped extends Error {}

/** A sub-agent's steps have time limits of their own, so the agent's stands still while any runs. */
export function createDelegate({ run }: SubAgents, timeout: Timeout, isTolerant: boolean): Delegate {
  let running = 0;
  return async (call) => {
    if (running++ === 0) timeout.pause();
    try {
      return await run(call);
    } catch (cause) {
      if (cause instanceof Paused || cause instanceof RunAborted) throw cause;
      if (isTolerant && cause instanceof StepError && !(cause instanceof RunHalted))
        throw new AttemptError(cause.code, `its sub-agent "${call.tool}" failed. ${cause.message}`, { cause });
      throw new SubAgentStopped(undefined, { cause });
    } finally {
      if (--running === 0) timeout.resume();
    }
  };
}

/** The name of the tool whose function is running. */
export const runningTool = new AsyncLocalStorage<string>();

export function refuseInsideTool(step: string): void {
  const tool = runningTool.getStore();
  if (tool === undefined) return;
  const fix = "Put it in a workflow, and give the agent workflow.asTool({ description }) in place of that tool.";
  throw invalidInput(
    `Step "${step}" was invoked inside the tool "${tool}", where it would lose its approvals and its keys. ${fix}`,
  );
}
