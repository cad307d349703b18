// One HTTP request in OpenAI's protocol: what is added to its body, and what the server sent back.
import type { Values } from "../../../core/values/copy.js";
import { tryJson } from "../final-answer.js";
import type { Timer } from "../time-limits.js";

interface ServerError {
  message?: string;
  code?: unknown;
}

/** A whole reply, or one event of a streamed one. */
export interface WireEvent {
  choices?: { message?: Values; delta?: Values; finish_reason?: string; error?: ServerError }[];
  usage?: {
    prompt_tokens: number;
    completion_tokens: number;
    total_tokens: number;
    prompt_tokens_details?: { cached_tokens?: number; cache_write_tokens?: number } | null;
    /** DeepSeek's. */
    prompt_cache_hit_tokens?: number;
  };
  output?: unknown[];
  error?: ServerError | string | null;
  response?: { error?: ServerError | null };
}

interface Dispatcher {
  dispatch(options: object, handler: object): boolean;
}

/** Node's `fetch` gives up after 300 s of silence. This leaves that to Baton's own limits, and keeps an app's proxy. */
const patientDispatcher: Dispatcher = {
  dispatch(options, handler) {
    const shared: Dispatcher = Reflect.get(globalThis, Symbol.for("undici.globalDispatcher.1"));
    return shared.dispatch({ ...options, headersTimeout: 0, bodyTimeout: 0 }, handler);
  },
};

/** What a server sent, with a long integer exact. Undefined if it is not JSON. */
export function parseEvent(json: string): unknown {
  try {
    // The exact reader is slower, and refuses what the client would take.
    return (/\d{16}/.test(json) && tryJson(json)) || JSON.parse(json);
  } catch {
    return undefined;
  }
}

function parseEvents(json: string): WireEvent[] {
  // Gemini puts an error in a list.
  return [parseEvent(json) ?? []].flat() as WireEvent[];
}

export class Wire {
  readonly #timer: Timer;
  readonly #received: Uint8Array[] = [];
  #response: Response | undefined;
  #events: WireEvent[] | undefined;

  constructor(timer: Timer) {
    this.#timer = timer;
  }

  wrap(send: typeof fetch, editBody: (body: Values) => Values): typeof fetch {
    return async (url, init) => {
      if (typeof init?.body !== "string") return send(url, init);
      const body = JSON.stringify(editBody(JSON.parse(init.body)));
      return this.listen(await send(url, { dispatcher: patientDispatcher, ...init, body } as RequestInit));
    };
  }

  /** The same response, whose body is kept as the client reads it. */
  listen(response: Response): Response {
    this.#response = response;
    this.#timer.touch();
    return new Response(response.body && ReadableStream.from(this.#record(response.body)), response);
  }

  async *#record(body: AsyncIterable<Uint8Array>): AsyncIterable<Uint8Array> {
    for await (const bytes of body) {
      this.#timer.touch();
      this.#received.push(bytes);
      yield bytes;
    }
  }

  listEvents(): WireEvent[] {
    if (this.#events) return this.#events;
    const text = new TextDecoder().decode(Buffer.concat(this.#received));
    const data = text.split("\n").filter((line) => line.startsWith("data:"));
    this.#events =
      data.length > 0 ? data.flatMap((line) => parseEvents(line.slice("data:".length))) : parseEvents(text);
    return this.#events;
  }

  /** An error in the body. OpenRouter, and any server in mid-stream, sends one under the status 200. */
  findError(): Error | undefined {
    if (!this.#response) return undefined;
    const { ok, status, headers } = this.#response;
    const events = this.listEvents();
    const found = events
      .map((event) => event.error ?? event.choices?.[0]?.error ?? event.response?.error)
      .find(Boolean);
    if (!found) {
      const hasMessage = events.some((event) => event.choices?.length || event.output || event.response);
      if (!ok || hasMessage || events.length === 0) return undefined;
      return new Error("The server's reply holds no message. Check OPENAI_BASE_URL.");
    }
    const error = typeof found === "string" ? { message: found } : found;
    const meant = ok ? (typeof error.code === "number" ? error.code : undefined) : status;
    const message = [meant, error.message ?? JSON.stringify(error)].join(" ").trim();
    return Object.assign(new Error(), error, { message, status: meant, headers });
  }
}
