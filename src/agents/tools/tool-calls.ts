// Takes a tool call from the model's wish to its saved result: check, approval, start, result.

import { runBranches } from "../../core/branches.js";
import { errorMessage } from "../../core/errors.js";
import { nameInPath, nameSubAgent } from "../../core/flow/spec.js";
import { redactCredentials } from "../../core/redaction/run-secrets.js";
import { AttemptError } from "../../core/steps/attempt-error.js";
import { elapsedMs } from "../../core/steps/attempts.js";
import type { Attempt } from "../../core/steps/definition.js";
import { runningTool } from "../../core/steps/delegation.js";
import type { ThrownCall } from "../../core/steps/recorder.js";
import type { Delegation, ReplayedCall } from "../../core/steps/task.js";
import { quoted } from "../../core/text/wording.js";
import { traceTool } from "../../core/tracing/span-handler.js";
import { fingerprint } from "../../core/values/codec.js";
import { copy, type Values } from "../../core/values/copy.js";
import { admitValue } from "../../core/values/parse.js";
import { isNamed } from "../../core/waits/signers.js";
import { type Outcome, STOPPED } from "../../core/waits/wait.js";
import type { ToolCall } from "../models/turns.js";
import { RequestMask } from "../request-mask.js";
import type { Call, CallOutput, CallResult, CallStart, PlannedCall, Transcript } from "../transcript.js";
import { checkArguments, type Tool } from "./adapt-tool.js";
import { type Approval, type ApprovalOptions, askApproval, countApprovers } from "./approval.js";
import { buildToolEntry, CUT_SHORT } from "./tool-entry.js";
import { readResult } from "./tool-result.js";
import { Trust } from "./trust.js";

function toReplayed({ args }: Call, tool: Tool): ReplayedCall {
  return { tool: tool.name, args, parse: async (recorded) => (await checkArguments(tool, recorded)).value?.args };
}

/** One attempt's handling of an agent's calls. */
export class ToolCalls {
  /** A window adds its tool in mid-loop. */
  readonly #listTools: () => Tool[];
  readonly #approval: ApprovalOptions;
  readonly #transcript: Transcript;
  readonly #attempt: Attempt;
  readonly #trust: Trust;
  /** The keys of the calls that today's code has checked. */
  readonly #planned = new Set<string>();

  constructor(listTools: () => Tool[], approval: Approval, transcript: Transcript, attempt: Attempt) {
    this.#listTools = listTools;
    this.#approval = approval;
    this.#transcript = transcript;
    this.#attempt = attempt;
    this.#trust = new Trust(approval, transcript, attempt);
  }

  #find(name: string): Tool | undefined {
    return this.#listTools().find((tool) => tool.name === name);
  }

  #describeMissing(name: string): string {
    return `There is no tool "${name}". You may call ${quoted(this.#listTools().map((tool) => tool.name))}.`;
  }

  #countApprovers(tool: string, received: unknown, inDoubt?: number, doubted = new Set<string>()): Promise<number> {
    const context = this.#trust.createContext(doubted);
    return countApprovers(this.#approval, tool, received, this.#attempt.inputs, context, inDoubt);
  }

  /** Decides on the calls of the next batch. Nothing is saved, and nothing runs. */
  plan(calls: Omit<ToolCall, "id">[]): Promise<PlannedCall[]> {
    const { ctx } = this.#attempt;
    const batch = this.#transcript.batches.length;
    return Promise.all(
      calls.map(async ({ name, args, malformed, fault }, index): Promise<PlannedCall> => {
        const given = malformed ?? admitValue("arguments", args).value ?? {};
        const call = { key: fingerprint([ctx.idempotencyKey, batch, index, name, given]), tool: name, args: given };
        this.#planned.add(call.key);
        const tool = this.#find(name);
        if (!tool) return { ...call, fault: this.#describeMissing(name) };
        if (malformed !== undefined) return { ...call, fault: fault ?? "The arguments are not valid JSON." };
        const { value, faults } = await checkArguments(tool, args);
        if (faults) return { ...call, fault: `The arguments do not fit the tool's schema. ${faults.join(" ")}` };
        const doubted = new Set<string>();
        const needed = await this.#countApprovers(name, value.received, undefined, doubted);
        const doubt = needed > 0 && this.#trust.describe(doubted);
        return {
          ...call,
          args: value.args,
          ...(doubt && { doubt }),
          ...(needed > 0 && { needsApproval: true }),
          ...(needed > 1 && { needed }),
        };
      }),
    );
  }

  /** Gives every call of a batch its result. Throws `Paused` if some wait for approval, once the others have ended. */
  async finish(batch: Call[]): Promise<void> {
    const { ctx, waits, path } = this.#attempt;
    const open = batch.filter(({ result }) => !result);
    // An attempt that was given up may still wait for a call, and must leave answers to the next.
    const findCall = (step: string, part: string): number => {
      const holds = (call: Call): boolean =>
        step === path
          ? part.startsWith(call.key)
          : step.startsWith(`${nameSubAgent(path, call.tool, this.#count(call).index)}/`);
      return ctx.signal.aborted ? -1 : open.findIndex(holds);
    };
    await runBranches({
      count: open.length,
      run: (index) => this.#finishOne(open[index] as Call),
      watch: (wake) => waits?.watch?.(findCall, wake),
    }).finally(() => ctx.signal.throwIfAborted());
  }

  async #getAnswer(call: Call, tool: Tool | undefined): Promise<Outcome | undefined> {
    const { replay, execution } = this.#attempt;
    if (!call.isStarted && execution.runtime.findStop?.())
      return { by: "anonymous", action: "reject", reason: STOPPED, output: {} };
    if (replay) return tool && replay.takeAnswer(toReplayed(call, tool));
    if (call.approvedBy !== undefined)
      return { by: call.approvedBy, acceptedBy: call.approvers, action: "accept", output: {} };
    return call.needsApproval ? askApproval(this.#approval, call, tool, this.#attempt) : undefined;
  }

  /** Whether a deploy has changed what the tool would get. What was decided on the old arguments then does not hold. */
  async #revise(call: Call, tool: Tool, edit: Values | undefined): Promise<boolean> {
    if (this.#planned.has(call.key) || call.fault !== undefined || call.isDelegated) return false;
    this.#planned.add(call.key);
    const { value: today } = await checkArguments(tool, call.args as Values);
    if (!today || fingerprint(today.args) === fingerprint(call.args)) return false;
    const { args, received } = (edit && (await checkArguments(tool, edit)).value) || today;
    const needed = Math.max(
      call.needed ?? Number(!!call.needsApproval),
      await this.#countApprovers(call.tool, received),
    );
    this.#attempt.ctx.signal.throwIfAborted();
    this.#transcript.add({
      type: "revised",
      key: call.key,
      args,
      needsApproval: needed > 0,
      ...(needed > 1 && { needed }),
    });
    return true;
  }

  /** What a call's first start adds. It is sync from `before` on, so that no two calls borrow one key. */
  #describeStart(call: Call, tool: Tool, { args, edited }: CallStart, before: ThrownCall[]): Partial<CallStart> {
    const { effects } = this.#attempt;
    if (!effects || effects.isReadOnly(tool.name, tool.readOnlyHint)) return { readOnly: true };
    // A run that shares this loop may start the call as the model made it.
    const own = edited ? fingerprint([call.key, args]) : undefined;
    const idempotencyKey = this.#transcript.findThrownKey({ ...call, args }, before) ?? own;
    const undoable = !!effects.findUndo(tool.name);
    return { order: effects.tick(), ...(idempotencyKey && { idempotencyKey }), ...(undoable && { undoable }) };
  }

  async #finishOne(call: Call): Promise<void> {
    // It was running when its process died.
    if (call.runningIn !== undefined) this.#noteCutShort(call, 0);
    const tool = this.#find(call.tool);
    const rejection = this.#transcript.findRejection(call);
    if (rejection) return this.#saveResult(call, { output: rejection.output, rejected: true });
    const answer = await this.#getAnswer(call, tool);
    if (answer?.action === "reject") {
      const error = `The call was rejected, and did not run. Do not repeat it. The reason: ${answer.reason}`;
      return this.#saveResult(call, { output: { error }, rejected: true });
    }
    const edit = answer?.action === "edit" ? answer.output : undefined;
    if (tool && (await this.#revise(call, tool, edit))) return this.#finishOne(call);
    const start = {
      args: call.args,
      ...(answer && { approvedBy: answer.by }),
      ...(answer?.acceptedBy && { approvers: answer.acceptedBy }),
    };
    if (!answer || !tool || call.approvedBy !== undefined) return this.#run(call, tool, start);
    // A tool from a function is not at hand when the answer is given, so only now can all its checks run.
    const { value, faults } = await checkArguments(tool, edit ?? (call.args as Values));
    const [args, edited] = [edit ? value?.args : call.args, !!(edit || call.edited)];
    // An edit starts the count again. An accept is judged again too, since a deploy may ask for more people.
    const accepted = answer.acceptedBy ?? [answer.by];
    const needed = value ? await this.#countApprovers(call.tool, value.received, call.needed) : 0;
    this.#attempt.ctx.signal.throwIfAborted();
    if (edit && faults) this.#transcript.add({ type: "misfit", key: call.key, fault: faults.join(" ") });
    else if (needed <= accepted.length) return this.#run(call, tool, { ...start, args, ...(edited && { edited }) });
    else
      this.#transcript.add({
        type: "recount",
        key: call.key,
        args,
        needed,
        acceptedBy: accepted.filter(isNamed),
        edited,
      });
    return this.#finishOne(call);
  }

  async #run(call: Call, tool: Tool | undefined, start: CallStart): Promise<void> {
    const { ctx, number, note, replay, effects } = this.#attempt;
    const began = performance.now();
    let output: CallOutput = { error: call.fault ?? this.#describeMissing(call.tool) };
    const mayBorrow = !call.isStarted && effects && !effects.isReadOnly(call.tool, tool?.readOnlyHint);
    const before = mayBorrow ? await effects.listThrown() : [];
    ctx.signal.throwIfAborted();
    if (tool?.isSubAgent && call.fault === undefined && !replay) output = await this.#delegate(call, start);
    else if (tool && call.fault === undefined) {
      const first = !call.isStarted && this.#describeStart(call, tool, start, before);
      this.#transcript.add({ type: "start", key: call.key, attempt: number, start: { ...start, ...first } });
      const cutShort = (): void => this.#noteCutShort(call, elapsedMs(began));
      ctx.signal.addEventListener("abort", cutShort);
      try {
        await this.#transcript.flush();
        output = await (replay && !tool.isPure ? replay.takeOutput(toReplayed(call, tool)) : this.#invoke(tool, call));
        ctx.signal.throwIfAborted();
      } finally {
        ctx.signal.removeEventListener("abort", cutShort);
      }
    }
    if (!tool?.isPure) output = RequestMask.of(this.#attempt)?.maskStored(output) ?? output;
    const delegatedTo = call.isDelegated && nameInPath(nameSubAgent("", call.tool, this.#count(call).index));
    note({ ...buildToolEntry(call, output, elapsedMs(began)), ...(delegatedTo && { delegatedTo }) });
    await this.#saveResult(call, { output });
  }

  #count(call: Call): Pick<Delegation, "index" | "number"> {
    const all = this.#transcript.batches.flat();
    return { index: all.filter(({ tool }) => tool === call.tool).indexOf(call), number: all.indexOf(call) };
  }

  /** The call is no effect: its workflow's steps keep their own keys, and a failure among them is the step's. */
  async #delegate(call: Call, start: CallStart): Promise<CallOutput> {
    const { ctx, number: attempt, delegate } = this.#attempt;
    const { tool, key } = call;
    if (!delegate)
      throw new AttemptError(
        "step_failed",
        `it called the sub-agent "${tool}", which needs a run. Put the step in a workflow.`,
      );
    this.#transcript.add({ type: "start", key, attempt, start: { ...start, readOnly: true, isDelegated: true } });
    await this.#transcript.flush();
    const args = copy(call.args) as Values;
    const result = await delegate({ tool, key, stepKey: ctx.idempotencyKey, args, ...this.#count(call) });
    ctx.signal.throwIfAborted();
    return { result };
  }

  /** A tool's failure is the model's to deal with, so it is a result too. */
  async #invoke(tool: Tool, call: Call): Promise<CallOutput> {
    const { args, key, idempotencyKey = key, approvedBy = [], approvers = [approvedBy].flat() } = call;
    const { ctx, engine, path, probe } = this.#attempt;
    ctx.signal.throwIfAborted();
    try {
      const config = { signal: ctx.signal, configurable: { idempotencyKey, approvedBy: [...approvers] } };
      return await traceTool(tool.name, idempotencyKey, async (traced) => {
        const running = runningTool.run(tool.name, () => tool.run(copy(args), { ...config, ...traced }));
        probe?.({ step: path, tool: tool.name }, running);
        return { result: readResult(await running, engine) };
      });
    } catch (thrown) {
      if (engine.isInterrupt(thrown)) throw thrown;
      return { error: redactCredentials(errorMessage(thrown), ctx.context) };
    }
  }

  #saveResult(call: Call, result: CallResult): Promise<void> {
    // Once this attempt is given up, the loop belongs to the next.
    this.#attempt.ctx.signal.throwIfAborted();
    const mask = this.#find(call.tool)?.isPure ? undefined : RequestMask.of(this.#attempt);
    this.#transcript.add({ type: "result", key: call.key, ...result, ...mask?.maskResult(call, result.output) });
    return this.#transcript.flush();
  }

  #noteCutShort(call: Call, durationMs: number): void {
    const entry = { ...buildToolEntry(call, CUT_SHORT, durationMs), attempt: call.runningIn };
    this.#attempt.note(entry);
    this.#transcript.add({ type: "interrupted", key: call.key });
  }
}
