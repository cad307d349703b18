// Every way in which the server says no, and the status of each.
import type { BatonError } from "../../core/errors.js";

export const STATUSES = {
  bad_request: 400,
  unauthorized: 401,
  forbidden: 403,
  not_found: 404,
  no_route: 404,
  id_taken: 409,
  not_waiting: 409,
  busy: 409,
  workflow_changed: 409,
  too_large: 413,
  invalid_input: 422,
  invalid_answer: 422,
  too_many_streams: 429,
  too_many_messages: 429,
  server_error: 500,
} as const;

export class Refusal extends Error {
  readonly code: keyof typeof STATUSES;
  readonly status: (typeof STATUSES)[keyof typeof STATUSES] | 503;

  constructor(code: Refusal["code"], message: string, status: Refusal["status"] = STATUSES[code]) {
    super(message);
    this.code = code;
    this.status = status;
  }
}

export function toRefusal(thrown: unknown): Refusal {
  if (thrown instanceof Refusal) return thrown;
  // By name, since the workflows may come from another copy of the library.
  const { name, code, message } = Object(thrown) as BatonError;
  if (name === "BatonError" && code in STATUSES) return new Refusal(code as Refusal["code"], message);
  // The server's own troubles may name its files, so they go to the log alone.
  console.error(thrown);
  const status = code === "storage_failed" ? 503 : 500;
  return new Refusal("server_error", "The server could not finish the call. Try it again.", status);
}
