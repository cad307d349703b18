// Asks a model, and runs the tools that it calls, until it answers. Each reply is saved before its calls run, and each
// result before the next request, so the loop goes on from there after a retry, a pause or a crash.

import { setMaxListeners } from "node:events";
import type { ChatModel } from "../core/model.js";
import { AttemptError } from "../core/steps/attempt-error.js";
import type { Ref } from "../core/steps/contract.js";
import type { Attempt } from "../core/steps/definition.js";
import { quoted } from "../core/text/wording.js";
import { createListener, readAside, readWords } from "./chat-reply.js";
import { wrongShape } from "./envelope.js";
import { requestReply } from "./model-turn.js";
import { buildCorrection, buildOpeningTurns } from "./models/prompt.js";
import type { Reply } from "./models/request.js";
import type { Tool } from "./tools/adapt-tool.js";
import type { ApprovalOptions } from "./tools/approval.js";
import { lookupTool } from "./tools/lookup-tool.js";
import { ToolCalls } from "./tools/tool-calls.js";
import { Transcript } from "./transcript.js";
import { Window, type WindowSettings } from "./window/window.js";

export interface LoopSettings extends Omit<WindowSettings, "fields"> {
  /** The inputs that are references, as the model may see them. */
  refs: Ref[];
  tools: Tool[];
  approval?: ApprovalOptions;
  maxTurns: number;
}

/** Gives the answer's text. */
export async function runToolLoop(model: ChatModel, settings: LoopSettings, attempt: Attempt): Promise<string> {
  const { prompt, schema, tools, refs, history, approval = {}, maxTurns } = settings;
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

  const specs = tools.map(({ name, description, parameters, strict }) => ({ name, description, parameters, strict }));
  const window = new Window({ ...settings, tools: specs, fields: refs.map(({ key }) => key) }, transcript);
  let { pageTokens } = transcript;
  let lookup: Tool | undefined;
  const listTools = (): Tool[] => {
    if (!pageTokens && refs.length === 0) return tools;
    lookup ??= lookupTool(refs, {
      name: window.lookup,
      find: (key) => window.find(key),
      getPageTokens: () => pageTokens,
    });
    return [...tools, lookup];
  };
  const calls = new ToolCalls(listTools, approval, transcript, attempt);
  // The window replaces the messages and the tools, for each model that is asked.
  const request = {
    system: prompt.system,
    messages: buildOpeningTurns(prompt),
    schema,
    tools: specs,
    signal: ctx.signal,
    isCacheable: tools.length + refs.length > 0 || history !== undefined,
  };
  const listSaid = (): string[] => transcript.listAsides().flatMap((text) => readAside(text, hasEnvelope) || []);
  if (tokenStream) tokenStream.saved = listSaid();
  for (;;) {
    await calls.finish(transcript.batches.at(-1) ?? []);
    // A reply that was stopped ends where it is, unless the flow needs its writes.
    if (history && !hasEnvelope && attempt.execution.runtime.findStop?.()) return "";
    const listener = tokenStream && createListener(tokenStream, hasEnvelope);
    const reply = await requestReply(model, { ...request, ...listener }, window, attempt);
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
    pageTokens = reply.toolCalls.some(({ name }) => name === window.lookup) ? window.measurePages?.() : undefined;
    const planned = await calls.plan(reply.toolCalls);
    ctx.signal.throwIfAborted();
    transcript.add({
      type: "calls",
      stepKey: ctx.idempotencyKey,
      calls: planned,
      reply: reply.message,
      tokens: reply.tokens,
      ...(pageTokens && { pageTokens }),
    });
    tokenStream?.finish(readAside(reply.text, hasEnvelope));
  }
}
