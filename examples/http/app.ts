// Durable runs behind HTTP. docs/serving.md lists the routes.
import { createServer, type IncomingMessage, type Server } from "node:http";
import { BatonError, type Run, type RunEvent, type Runs, redactAudit, redactRun } from "langgraph-baton";
import { z } from "zod";
import type { Authenticate, User } from "../users.js";
import { HttpError, Reply, readBody } from "./wire.js";

const STATUS: Partial<Record<BatonError["code"], number>> = {
  invalid_input: 422,
  invalid_answer: 422,
  not_found: 404,
  not_waiting: 409,
  id_taken: 409,
  busy: 409,
  workflow_changed: 409,
  storage_failed: 503,
};

const startBody = z.strictObject({ input: z.unknown(), id: z.string().optional() });
const answerBody = z.strictObject({ question: z.string(), value: z.unknown() });

async function route<Input>(
  request: IncomingMessage,
  runs: Runs<Input, unknown>,
  user: User,
  onEvent: (event: RunEvent) => void,
): Promise<object> {
  const redacted = async (run: Run<unknown>): Promise<Run> => redactRun(run, await runs.audit(run.id));
  const [, id = "", action = ""] = /^\/runs(?:\/([^/?]+)(\/\w+)?)?(?:\?|$)/.exec(request.url ?? "") ?? [];
  const shape = `${request.method} ${id ? `/runs/:id${action}` : request.url?.split("?")[0]}`;
  switch (shape) {
    case "POST /runs": {
      const body = await readBody(request, startBody);
      return redacted(await runs.start(body.input as Input, { id: body.id, onEvent }));
    }
    case "GET /runs/:id":
      return redacted(await runs.get(decodeURIComponent(id)));
    case "GET /runs/:id/audit":
      return { entries: redactAudit(await runs.audit(decodeURIComponent(id))) };
    case "POST /runs/:id/answer": {
      const { question, value } = await readBody(request, answerBody);
      return redacted(await runs.answer(decodeURIComponent(id), question, value, { by: user.identity, onEvent }));
    }
    case "POST /runs/:id/resume":
      return redacted(await runs.resume(decodeURIComponent(id), { onEvent }));
    default:
      throw new HttpError(
        404,
        "no_route",
        "Use POST /runs, GET /runs/:id or its /audit, or POST /runs/:id/answer or /resume.",
      );
  }
}

function refusalOf(error: unknown): HttpError {
  if (error instanceof HttpError) return error;
  if (error instanceof URIError) return new HttpError(400, "bad_request", "The run's id is not percent-encoded.");
  const status = (error instanceof BatonError && STATUS[error.code]) || 500;
  if (error instanceof BatonError && status < 500) return new HttpError(status, error.code, error.message);
  // The server's own troubles may name its files, so they go to the log alone.
  console.error(error);
  return new HttpError(status, "server_error", "The server could not finish the call. Try it again.");
}

/** The tenant comes from the caller's token, never from the request. A caller who hangs up does not stop the run. */
export function createApp<Input>(runsFor: (tenant: string) => Runs<Input, unknown>, userOf: Authenticate): Server {
  return createServer(async (request, response) => {
    const reply = new Reply(request, response);
    try {
      const user = userOf(request.headers.authorization);
      if (!user) throw new HttpError(401, "unauthorized", "Send a known token as Authorization: Bearer <token>.");
      reply.end(200, "run", await route(request, runsFor(user.tenant), user, (event) => reply.progress(event)));
    } catch (error) {
      const { status, code, message } = refusalOf(error);
      reply.end(status, "error", { code, message });
    }
  });
}
