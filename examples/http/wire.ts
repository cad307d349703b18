// JSON in, and JSON or server-sent events out.
import type { IncomingMessage, ServerResponse } from "node:http";
import type { RunEvent } from "langgraph-baton";
import { z } from "zod";

const MAX_BYTES = 1_000_000;

export class HttpError extends Error {
  readonly status: number;
  readonly code: string;

  constructor(status: number, code: string, message: string) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

export async function readBody<T>(request: IncomingMessage, schema: z.ZodType<T>): Promise<T> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of request) {
    bytes += chunk.length;
    if (bytes <= MAX_BYTES) chunks.push(chunk);
  }
  if (bytes > MAX_BYTES) throw new HttpError(413, "too_large", `The body is over ${MAX_BYTES} bytes.`);
  try {
    return schema.parse(JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(Buffer.concat(chunks))));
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

/** A stream opens at its first event, so a call that is refused before anything runs still gets its status. */
export class Reply {
  readonly #response: ServerResponse;
  readonly #streams: boolean;

  constructor(request: IncomingMessage, response: ServerResponse) {
    this.#response = response;
    this.#streams = request.headers.accept?.includes("text/event-stream") ?? false;
  }

  progress(event: RunEvent): void {
    if (this.#streams) this.#send(event.type, event);
  }

  end(status: number, name: "run" | "error", body: object): void {
    if (this.#response.headersSent || (this.#streams && status === 200)) this.#send(name, body);
    else this.#response.writeHead(status, { "content-type": "application/json" }).write(JSON.stringify(body, jsonForm));
    this.#response.end();
  }

  #send(name: string, data: object): void {
    if (!this.#response.headersSent)
      this.#response.writeHead(200, { "content-type": "text/event-stream", "cache-control": "no-store" });
    this.#response.write(`event: ${name}\ndata: ${JSON.stringify(data, jsonForm)}\n\n`);
  }
}
