// A reply as the AI SDK's UI message stream. Each snapshot of the run is compared with what the client has been sent.

import { streamSSE } from "hono/streaming";
import type { Values } from "../../../core/values/copy.js";
import { CHAT_ENDED } from "../../../durable/runs/chat.js";
import { findRest, isUnderWay, type RunFollower, type Snapshot } from "../../../durable/runs/follow.js";
import { hasEnded } from "../../../durable/runs/run.js";
import { toRefusal } from "../refusal.js";
import type { Call } from "../route.js";
import { APPROVED, type Approval, type Block, type ChatTranscript, type Exchange, nameReply } from "./transcript.js";

const KEEP_ALIVE_MS = 5000;
const FAILED = "The reply could not be finished. Send a message to try again.";
const INTERRUPTED = "The reply was interrupted. Load the chat again to see it.";

type Chunks = Generator<Values, void>;

export interface ReplyPlan {
  /** The first exchange to send. By default, that of `messageId`. */
  from?: Exchange | undefined;
  /** The stream ends with the reply to this message. Without it, when the run is at rest. */
  messageId?: string;
  /** The id of the client's message that it writes to. Without it, each reply is a message of its own. */
  into?: string;
  /** What the client has already: texts to leave out, and approvals that it shows as open. */
  has?: (block: Block) => boolean;
}

class ReplyWriter {
  isOver = false;
  readonly #transcript: ChatTranscript;
  readonly #plan: ReplyPlan;
  /** By the ids of the text parts that are open. */
  readonly #sent = new Map<string, string>();
  /** Whether each approval that was sent has been settled. */
  readonly #approvals = new Map<string, boolean>();
  #exchange: Exchange | undefined;
  #started: string | undefined;

  constructor(transcript: ChatTranscript, plan: ReplyPlan) {
    this.#transcript = transcript;
    this.#plan = plan;
    this.#exchange = plan.from;
  }

  /** It comes just before the first part, so that a refusal or a failure leaves no empty message. */
  *#start(): Chunks {
    const messageId = this.#plan.into ?? nameReply(this.#exchange as Exchange);
    if (this.#started !== messageId) yield { type: "start", messageId };
    this.#started = messageId;
  }

  *#endTexts(): Chunks {
    for (const id of this.#sent.keys()) yield { type: "text-end", id };
    this.#sent.clear();
  }

  *#end(last: Values): Chunks {
    yield* this.#endTexts();
    if (!this.#started) yield { type: "start" };
    this.isOver = true;
    yield last;
  }

  fail(errorText: string): Chunks {
    return this.#end({ type: "error", errorText });
  }

  *#writeApproval(approval: Approval): Chunks {
    const { id: toolCallId, tool: toolName, args: input, approved } = approval;
    const isSettled = this.#approvals.get(toolCallId) ?? (this.#plan.has?.(approval) ? false : undefined);
    if (isSettled) return;
    this.#approvals.set(toolCallId, approved !== undefined);
    yield* this.#start();
    if (isSettled === undefined) {
      yield { type: "tool-input-available", toolCallId, toolName, input, providerExecuted: true };
      yield { type: "tool-approval-request", toolCallId, approvalId: toolCallId };
    }
    if (approved) yield { type: "tool-output-available", toolCallId, output: APPROVED };
    else if (approved === false) yield { type: "tool-output-denied", toolCallId };
  }

  /** The protocol cannot take text back. Says whether the client's text is still the start of the reply's. */
  *#writeBlocks(blocks: Block[], isFinal: boolean): Generator<Values, boolean> {
    for (const block of blocks) {
      if ("tool" in block) yield* this.#writeApproval(block);
      if ("tool" in block || this.#plan.has?.(block)) continue;
      const { id, text, isWhole } = block;
      const sent = this.#sent.get(id) ?? "";
      const delta = findRest(sent, text, isWhole || isFinal);
      if (delta === undefined) return false;
      if (delta === "") continue;
      yield* this.#start();
      if (sent === "") yield { type: "text-start", id };
      this.#sent.set(id, text);
      yield { type: "text-delta", id, delta };
    }
    return !isFinal || [...this.#sent.keys()].every((id) => blocks.some((block) => block.id === id));
  }

  *write({ record }: Snapshot): Chunks {
    const [{ exchanges }, { messageId }] = [this.#transcript, this.#plan];
    const isAtRest = !isUnderWay(record);
    const isStopped = isAtRest && !!record.state.stopped && !this.#transcript.findWaiting();
    const hasFailed = record.status === "failed";
    this.#exchange ??= exchanges.find(({ id }) => id === messageId);
    while (this.#exchange) {
      const next: Exchange | undefined = exchanges[exchanges.indexOf(this.#exchange) + 1];
      const isFinal = !!next || (isAtRest && !isStopped && !hasFailed && record.status !== "cancelled");
      if (!(yield* this.#writeBlocks(this.#transcript.listBlocks(this.#exchange), isFinal)))
        return yield* this.fail(INTERRUPTED);
      if (!next) break;
      if (this.#exchange.id === messageId) return yield* this.#end({ type: "finish", finishReason: "stop" });
      yield* this.#endTexts();
      this.#exchange = next;
    }
    if (!isAtRest) return;
    const isQueued = messageId !== undefined && this.#exchange?.id !== messageId;
    if (hasFailed) return yield* this.fail(FAILED);
    if (hasEnded(record.status) && (isQueued || record.status !== "completed")) return yield* this.fail(CHAT_ENDED);
    if (isStopped) return yield* this.#end({ type: "abort" });
    const waiting =
      this.#transcript.findWaiting() ?? (isQueued && { type: "data-waiting", id: "waiting", data: { for: "you" } });
    yield* this.#endTexts();
    if (waiting) yield* [...this.#start(), waiting];
    yield* this.#end({ type: "finish", finishReason: "stop" });
  }
}

function sendChunks({ http }: Call, produce: (hungUp: AbortSignal) => AsyncIterable<Values[]> | Values[][]): Response {
  http.header("x-vercel-ai-ui-message-stream", "v1");
  http.header("x-accel-buffering", "no");
  return streamSSE(http, async (stream) => {
    const left = new AbortController();
    stream.onAbort(() => left.abort());
    const hangUp = (): void => stream.abort();
    if (http.req.raw.signal.aborted) hangUp();
    http.req.raw.signal.addEventListener("abort", hangUp);
    // A comment, so that no proxy closes the stream while a tool or an earlier message takes its time.
    const timer = setInterval(() => stream.write(": open\n\n"), KEEP_ALIVE_MS).unref();
    try {
      for await (const chunks of produce(left.signal))
        if (chunks.length > 0) await stream.write(chunks.map((chunk) => `data: ${JSON.stringify(chunk)}\n\n`).join(""));
      await stream.write("data: [DONE]\n\n");
    } finally {
      clearInterval(timer);
    }
  });
}

/** A refusal in the protocol's own way. */
export function streamError(call: Call, errorText: string): Response {
  return sendChunks(call, () => [[{ type: "error", errorText }]]);
}

export function streamReply(
  call: Call,
  { follower, transcript }: { follower: RunFollower; transcript: ChatTranscript },
  plan: ReplyPlan,
  onEnd?: () => void,
): Response {
  const writer = new ReplyWriter(transcript, plan);
  return sendChunks(call, async function* (hungUp) {
    try {
      for await (const snapshot of follower.follow(hungUp)) {
        await transcript.add(snapshot);
        yield [...writer.write(snapshot)];
        if (writer.isOver) return;
      }
    } catch (error) {
      // It goes to the log, unless it is only that the run has been erased.
      toRefusal(error);
    } finally {
      onEnd?.();
    }
    yield [...writer.fail(INTERRUPTED)];
  });
}
