// The console and the API as one function from a request to a response.

import { Hono } from "hono";
import { z } from "zod";
import type { AnyWorkflow } from "../../core/flow/definition.js";
import { ANY, COUNT, checkOptions, FUNCTION, type Rules } from "../../core/options.js";
import { shorten } from "../../core/text/wording.js";
import type { Database, Runs } from "../../database.js";
import { indexByName, WORK_OPTIONS, type WorkOptions } from "../../durable/worker/options.js";
import { API_ROUTES } from "./api/routes.js";
import { CHAT_ROUTES, CHATS, checkChats } from "./chat/routes.js";
import { CHAT_PAGES } from "./console/chat.js";
import { CONSOLE_ROUTES } from "./console/routes.js";
import { showRefusal } from "./console/sign-in.js";
import { addSafetyHeaders, authorise, refuseCrossSite } from "./guards.js";
import { Refusal, toRefusal } from "./refusal.js";
import { type ChatOptions, openRecords, type Route, type ServedWorkflow, type Server, type Visit } from "./route.js";
import type { Authenticate } from "./users.js";

export type Handler = (request: Request) => Promise<Response>;

export interface HandlerOptions extends Pick<WorkOptions, "model" | "prices" | "context" | "callbacks"> {
  db: Database;
  workflows: readonly AnyWorkflow[];
  authenticate: Authenticate;
  /** The workflows that any signed-in user may talk to, by name, under `/api/chats`. */
  chats?: Record<string, ChatOptions>;
  /** Where the handler is mounted, such as `"/baton"`. Requests must still carry it. */
  basePath?: string;
  /** 25 MB by default. */
  maxBodyBytes?: number;
  /** How many event streams a tenant may have open. 100 by default. */
  maxStreams?: number;
}

const OPTIONS: Rules<HandlerOptions> = {
  db: z
    .custom((db) => typeof (db as Database | null)?.tenant === "function")
    .describe("what openDatabase() gave, once awaited")
    .nonoptional(),
  workflows: z.array(ANY).min(1).describe("a list of at least one workflow").nonoptional(),
  authenticate: FUNCTION.describe("a function from a request to its user, such as authenticateTokens(…)").nonoptional(),
  model: WORK_OPTIONS.model,
  prices: WORK_OPTIONS.prices,
  context: WORK_OPTIONS.context,
  callbacks: WORK_OPTIONS.callbacks,
  basePath: z
    .string()
    .regex(/^[^?#;\\]*$/)
    .describe('a path, such as "/baton"'),
  chats: CHATS,
  maxBodyBytes: COUNT,
  maxStreams: COUNT,
};

export const ROUTES: readonly Route[] = [...API_ROUTES, ...CONSOLE_ROUTES];

async function admit(route: Route, visit: Visit): Promise<Response> {
  const { server, http } = visit;
  if (route.method !== "GET") refuseCrossSite(http.req.raw);
  if (route.who === "public") return route.handle(visit);
  const user = await authorise(visit, route.who);
  return route.handle({ server, http, user, records: openRecords(server, user.tenant) });
}

function refuse(visit: Visit, refusal: Refusal): Response {
  const { code, message, status } = refusal;
  if (code === "unauthorized") visit.http.header("www-authenticate", "Bearer");
  const isApi = /^\/api(\/|$)/.test(visit.http.req.path);
  return isApi ? visit.http.json({ code, message }, status) : showRefusal(visit, refusal);
}

/** For a caller whose workflows each have settings of their own. */
export function serveWorkflows(
  workflows: ServedWorkflow[],
  options: Omit<HandlerOptions, "workflows" | "model" | "context" | "callbacks">,
): Handler {
  const { db, authenticate, maxBodyBytes = 25_000_000, maxStreams = 100 } = options;
  const segments = (options.basePath ?? "").split("/").filter(Boolean);
  const basePath = new URL(`http://host/${segments.join("/")}`).pathname.replace(/\/$/, "");
  const server: Server = {
    ...{ db, authenticate, basePath, maxBodyBytes, maxStreams, streams: new Map(), maskers: new Map() },
    workflows: new Map(workflows.map((served) => [served.workflow.name, served])),
    chats: new Map(Object.entries(options.chats ?? {})),
  };
  checkChats(server);
  // The base path is cut off as text, so that no character in it is taken for a pattern.
  const getPath = ({ url }: Request): string => {
    const path = new URL(url).pathname.replace(/\/$/, "");
    return `${path}/`.startsWith(`${basePath}/`) ? path.slice(basePath.length) || "/" : "/outside";
  };
  const app = new Hono({ getPath }).use(addSafetyHeaders);
  for (const route of server.chats.size > 0 ? [...ROUTES, ...CHAT_ROUTES, ...CHAT_PAGES] : ROUTES)
    app.on(route.method, route.path, (http) => {
      const visit = { server, http };
      return admit(route, visit).catch((error: unknown) => refuse(visit, toRefusal(error)));
    });
  app.notFound((http) => {
    const asked = `${http.req.method} ${shorten(new URL(http.req.url).pathname)}`;
    const where = `The console is at ${basePath}/ and ${basePath}/api/openapi.json lists the API.`;
    return refuse({ server, http }, new Refusal("no_route", `There is nothing at ${asked}. ${where}`));
  });
  return async (request) => app.fetch(request);
}

/** Serves the console, and the API under `/api`. It starts no worker: sleeps, deadlines and queued runs need `db.work`. */
export function createHandler(options: HandlerOptions): Handler {
  checkOptions("createHandler", options, OPTIONS);
  const { db, workflows, model, prices, context, callbacks } = options;
  indexByName(workflows);
  const served = workflows.map((workflow) => ({
    workflow,
    open: async (tenant: string): Promise<Runs> => {
      const settings = {
        model,
        prices,
        callbacks,
        context: typeof context === "function" ? await context(tenant) : context,
      };
      return db.tenant(tenant).runs(workflow as never, settings);
    },
  }));
  return serveWorkflows(served, options);
}
