// JSON in, and JSON or server-sent events out.
import { once } from "node:events";
import { PassThrough } from "node:stream";
import type { Context } from "hono";
import { streamSSE } from "hono/streaming";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import { BatonError, type Run, type RunEvent } from "langgraph-baton";
import { z } from "zod";

const MAX_BYTES = 1_000_000;

export class HttpError extends Error {
  readonly status: ContentfulStatusCode;
  readonly code: string;

  constructor(status: ContentfulStatusCode, code: string, message: string) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

const STATUS: Partial<Record<BatonError["code"], ContentfulStatusCode>> = {
  invalid_input: 422,
  invalid_answer: 422,
  not_found: 404,
  not_waiting: 409,
  id_taken: 409,
  busy: 409,
  workflow_changed: 409,
  storage_failed: 503,
};

export function toHttpError(error: unknown): HttpError {
  if (error instanceof HttpError) return error;
  const status = (error instanceof BatonError && STATUS[error.code]) || 500;
  if (error instanceof BatonError && status < 500) return new HttpError(status, error.code, error.message);
  // The server's own troubles may name its files, so they go to the log alone.
  console.error(error);
  return new HttpError(status, "server_error", "The server could not finish the call. Try it again.");
}

/** `JSON.parse` has rounded such a number, and a run would then act on another id or amount. */
function refuseRounded(key: string, value: unknown): unknown {
  if (typeof value !== "number" || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
  throw new Error(`"${key}" is too large to be read exactly. Send its digits in quotes.`);
}

/** The rest of a body that is too large is read and dropped, so that the caller is sure to get the refusal. */
export async function readBody<T>(c: Context, schema: z.ZodType<T>): Promise<T> {
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of c.req.raw.body ?? []) {
    bytes += chunk.length;
    if (bytes <= MAX_BYTES) chunks.push(chunk);
  }
  if (bytes > MAX_BYTES) throw new HttpError(413, "too_large", `The body is over ${MAX_BYTES} bytes.`);
  try {
    return schema.parse(
      JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(Buffer.concat(chunks)), refuseRounded),
    );
  } catch (error) {
    const why = error instanceof z.ZodError ? z.prettifyError(error) : (error as Error).message;
    throw new HttpError(400, "bad_request", `The body is not the UTF-8 JSON that this route takes: ${why}`);
  }
}

/** Writes the values that JSON lacks in the forms that Baton reads back. */
function jsonForm(this: Record<string, unknown>, key: string, value: unknown): unknown {
  const raw = this[key];
  if (raw instanceof Uint8Array) return Buffer.from(raw).toString("base64");
  if (raw instanceof Map || raw instanceof Set) return [...raw];
  return typeof raw === "bigint" || (typeof raw === "number" && !Number.isFinite(raw)) ? String(raw) : value;
}

export function sendJson(c: Context, body: object): Response {
  return c.body(JSON.stringify(body, jsonForm), 200, { "content-type": "application/json" });
}

/** A stream opens at its first event, so a call that is refused before anything runs still gets its status. */
export async function sendRun(
  c: Context,
  call: (onEvent?: (event: RunEvent) => void) => Promise<Run>,
): Promise<Response> {
  if (!c.req.header("accept")?.includes("text/event-stream")) return sendJson(c, await call());
  const events = new PassThrough({ objectMode: true });
  const ended = call((event) => void events.write(event)).finally(() => events.end());
  await Promise.race([ended, once(events, "readable")]);
  if (events.readableLength === 0) await ended;
  return streamSSE(c, async (stream) => {
    const send = (event: string, data: object) => stream.writeSSE({ event, data: JSON.stringify(data, jsonForm) });
    for await (const event of events) await send(event.type, event);
    try {
      await send("run", await ended);
    } catch (error) {
      const { code, message } = toHttpError(error);
      await send("error", { code, message });
    }
  });
}
