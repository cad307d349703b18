// Durable runs behind routes of your own. docs/serving.md lists them.
import { createServer, type Server } from "node:http";
import { getRequestListener } from "@hono/node-server";
import { type Context, Hono } from "hono";
import { type Run, type Runs, redactAudit, redactRun } from "langgraph-baton";
import { z } from "zod";
import type { Authenticate, User } from "../users.js";
import { HttpError, readBody, sendJson, sendRun, toHttpError } from "./wire.js";

const startBody = z.strictObject({ input: z.unknown(), id: z.string().optional() });
const answerBody = z.strictObject({ question: z.string(), value: z.unknown() });

function refuse(c: Context, error: unknown): Response {
  const { status, code, message } = toHttpError(error);
  return c.json({ code, message }, status);
}

/** The tenant comes from the caller's token, never from the request. A caller who hangs up does not stop the run. */
export function createApp<Input>(runsFor: (tenant: string) => Runs<Input, unknown>, userOf: Authenticate): Server {
  const app = new Hono<{ Variables: { user: User; runs: Runs<Input, unknown> } }>();
  const mask = async (runs: Runs<Input, unknown>, running: Promise<Run<unknown>>): Promise<Run> => {
    const run = await running;
    return redactRun(run, await runs.audit(run.id));
  };

  app.use(async (c, next) => {
    const user = userOf(c.req.header("authorization"));
    if (!user) throw new HttpError(401, "unauthorized", "Send a known token as Authorization: Bearer <token>.");
    try {
      decodeURIComponent(new URL(c.req.url).pathname);
    } catch {
      throw new HttpError(400, "bad_request", "The run's id is not percent-encoded.");
    }
    c.set("user", user);
    c.set("runs", runsFor(user.tenant));
    await next();
  });

  app.post("/runs", async (c) => {
    const { runs } = c.var;
    const { input, id } = await readBody(c, startBody);
    return sendRun(c, (onEvent) => mask(runs, runs.start(input as Input, { id, onEvent })));
  });
  app.get("/runs/:id", (c) => sendRun(c, () => mask(c.var.runs, c.var.runs.get(c.req.param("id")))));
  app.get("/runs/:id/audit", async (c) =>
    sendJson(c, { entries: redactAudit(await c.var.runs.audit(c.req.param("id"))) }),
  );
  app.post("/runs/:id/answer", async (c) => {
    const { runs, user } = c.var;
    const { question, value } = await readBody(c, answerBody);
    return sendRun(c, (onEvent) =>
      mask(runs, runs.answer(c.req.param("id"), question, value, { by: user.identity, onEvent })),
    );
  });
  app.post("/runs/:id/resume", (c) =>
    sendRun(c, (onEvent) => mask(c.var.runs, c.var.runs.resume(c.req.param("id"), { onEvent }))),
  );

  const routes = "Use POST /runs, GET /runs/:id or its /audit, or POST /runs/:id/answer or /resume.";
  app.notFound((c) => refuse(c, new HttpError(404, "no_route", routes)));
  app.onError((error, c) => refuse(c, error));
  return createServer(getRequestListener(app.fetch));
}
