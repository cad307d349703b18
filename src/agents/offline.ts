// An agent's offline rules can call its tools, under the same keys and approvals as a model's calls.

import { AttemptError } from "../core/steps/attempt-error.js";
import type { StepContext } from "../core/steps/contract.js";
import type { Attempt } from "../core/steps/definition.js";
import type { Values } from "../core/values/copy.js";
import { copy } from "../core/values/copy.js";
import type { Tool } from "./tools/adapt-tool.js";
import type { ApprovalOptions } from "./tools/approval.js";
import { ToolCalls } from "./tools/tool-calls.js";
import { type Call, type CallOutput, Transcript } from "./transcript.js";

export interface RulesContext<Context = unknown> extends StepContext<Context> {
  /**
   * Calls one of the agent's tools. A failure or a rejection is an `error`. After a pause the rules run again from their
   * first line, and each call that had finished gives its saved result, so they must make the same calls in the same order.
   */
  callTool(name: string, args: Values): Promise<CallOutput>;
}

export async function runRules(
  rules: (inputs: Values, ctx: RulesContext) => unknown,
  loadTools: () => Promise<Tool[]>,
  approval: ApprovalOptions,
  attempt: Attempt,
): Promise<unknown> {
  let loop: [Transcript, ToolCalls] | undefined;
  let made = 0;

  async function call(name: string, args: Values): Promise<CallOutput> {
    if (!loop) {
      const transcript = await Transcript.load(attempt.progress);
      const tools = await loadTools();
      loop = [transcript, new ToolCalls(() => tools, approval, transcript, attempt)];
    }
    const [transcript, calls] = loop;
    const index = made++;
    if (index === transcript.batches.length) {
      const planned = await calls.plan([{ name, args }]);
      attempt.ctx.signal.throwIfAborted();
      transcript.add({ type: "calls", stepKey: attempt.ctx.idempotencyKey, calls: planned });
    }
    const batch = transcript.batches[index] as Call[];
    if (batch.length !== 1 || batch[0]?.tool !== name) {
      const fault = `its rules call "${name}" where the step had already called "${batch[0]?.tool}"`;
      throw new AttemptError("step_failed", `${fault}. Go on with the model or the rules that it began with.`);
    }
    await calls.finish(batch);
    return copy(batch[0].result?.output as CallOutput);
  }

  // Calls run one at a time. A pause or a failure stops all later ones, and the step too, even if the rules catch it.
  let last: Promise<unknown> = Promise.resolve();
  const callTool: RulesContext["callTool"] = (name, args) => {
    const output = last.then(() => call(name, args));
    last = output;
    output.catch(() => {});
    return output;
  };
  const ctx = Object.defineProperties({ callTool }, Object.getOwnPropertyDescriptors(attempt.ctx)) as RulesContext;
  try {
    return await rules(attempt.inputs, ctx);
  } finally {
    await last;
  }
}
