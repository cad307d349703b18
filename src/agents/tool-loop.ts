// Asks a model, and runs the tools that it calls, until it answers. Each reply is saved before its calls run, and each
// result before the next request, so the loop goes on from there after a retry, a pause or a crash.

import { setMaxListeners } from "node:events";
import { AttemptError } from "../core/steps/attempt-error.js";
import type { Attempt } from "../core/steps/contract.js";
import { quoted } from "../core/text/wording.js";
import type { JsonSchema } from "../core/values/json.js";
import { createListener, readAside, readWords } from "./chat-reply.js";
import { wrongShape } from "./envelope.js";
import { requestReply } from "./model-turn.js";
import type { ChatModel } from "./models/choose.js";
import { buildCorrection, buildOpeningTurns, type Prompt } from "./models/prompt.js";
import type { Reply } from "./models/reply.js";
import type { Turn } from "./models/turns.js";
import type { Tool } from "./tools/adapt-tool.js";
import type { ApprovalOptions } from "./tools/approval.js";
import { ToolCalls } from "./tools/tool-calls.js";
import { Transcript } from "./transcript.js";

export interface LoopSettings {
  prompt: Prompt;
  /** Without one, the answer is plain text. */
  schema: JsonSchema | undefined;
  /** The conversation so far. */
  history?: Turn[] | undefined;
  tools: Tool[];
  approval?: ApprovalOptions;
  maxTurns: number;
}

/** Gives the answer's text. */
export async function runToolLoop(model: ChatModel, settings: LoopSettings, attempt: Attempt): Promise<string> {
  const { prompt, schema, tools, approval = {}, maxTurns } = settings;
  const { ctx, previous, metadata, tokenStream } = attempt;
  const hasEnvelope = schema !== undefined;
  // Every request and every tool call listens to it.
  setMaxListeners(0, ctx.signal);
  const transcript = await Transcript.load(attempt.progress);
  ctx.signal.throwIfAborted();
  if (transcript.tokens) metadata.tokens ??= transcript.tokens;

  // An answer is stored with the step's result. One that failed the step is never saved, so `resume` asks again.
  const memory: { answer?: Reply | undefined } = attempt.memory;
  if (memory.answer && previous?.code === "contract_violation") {
    const { message: reply, tokens } = memory.answer;
    transcript.add({
      type: "correction",
      reply,
      tokens,
      text: buildCorrection(previous.message, hasEnvelope),
    });
  }
  memory.answer = undefined;

  const calls = new ToolCalls(tools, approval, transcript, attempt);
  const specs = tools.map(({ name, description, parameters, strict }) => ({ name, description, parameters, strict }));
  const opening = buildOpeningTurns(prompt, settings.history);
  const listSaid = (): string[] => transcript.listAsides().flatMap((text) => readAside(text, hasEnvelope) || []);
  if (tokenStream) tokenStream.saved = listSaid();
  for (;;) {
    await calls.finish(transcript.batches.at(-1) ?? []);
    const messages = [...opening, ...transcript.toTurns()];
    const listener = tokenStream && createListener(tokenStream, hasEnvelope);
    const reply = await requestReply(
      model,
      { system: prompt.system, messages, schema, tools: specs, signal: ctx.signal, ...listener },
      attempt,
    );
    if (reply.toolCalls.length === 0 && reply.ending !== "paused") {
      memory.answer = reply;
      // A model that spoke beside its calls may have nothing to add.
      if (!hasEnvelope && [...listSaid(), readWords(reply.text)].every((said) => said.trim() === ""))
        throw wrongShape("the reply says nothing to the user.");
      return reply.text;
    }
    // The model would never see the results, so these calls are not run.
    if (transcript.batches.length + 1 >= maxTurns) {
      const names = new Set(reply.toolCalls.map(({ name }) => name));
      const calling = `was still calling ${names.size > 0 ? quoted(names) : "its provider's tools"}`;
      const fix = "Raise maxTurns, or say in the instructions when to stop.";
      throw new AttemptError("model_failed", `the model ${calling} when it reached maxTurns (${maxTurns}). ${fix}`);
    }
    const planned = await calls.plan(reply.toolCalls);
    ctx.signal.throwIfAborted();
    transcript.add({
      type: "calls",
      stepKey: ctx.idempotencyKey,
      calls: planned,
      reply: reply.message,
      tokens: reply.tokens,
    });
    tokenStream?.finish(readAside(reply.text, hasEnvelope));
  }
}
