// The table of the API's routes.
import { z } from "zod";
import { capitalise } from "../../../core/text/wording.js";
import { isPlainObject, type Values } from "../../../core/values/copy.js";
import { toJson } from "../../../core/values/json.js";
import type { CallOptions } from "../../../durable/execution/own-run.js";
import { ACTIONS, type ActionName, FILTER } from "../../../durable/runs/actions.js";
import type { Run } from "../../../durable/runs/run.js";
import { readJson } from "../guards.js";
import { answerQuestion, loadUserInbox, maskRun } from "../questions.js";
import { type Call, getParam, type Route } from "../route.js";
import { actOnRuns, findWorkflow, listEffects, listRuns, openRunsOf } from "../runs.js";
import { isOperator } from "../users.js";
import { sendAudit, streamAudit } from "./audit.js";
import { buildOpenApi, type Operation } from "./openapi.js";

export type ApiRoute = Route & Operation;
type Heading = Omit<Operation, "body"> & { who: "user" | "operator" };

const send = ({ http }: Call, value: unknown): Response => http.json(toJson(value) as object);

function get(path: string, heading: Heading, read: (call: Call, id: string) => unknown): ApiRoute {
  const handle = async (call: Call): Promise<Response> => {
    const found = await read(call, getParam(call, "id"));
    return found instanceof Response ? found : send(call, found);
  };
  return { method: "GET", path: `/api${path}`, ...heading, handle };
}

/** How an action is asked for over HTTP. Its summary, its role and its options are the action's own. */
interface Endpoint {
  path: string;
  /** A run, unless it says otherwise. */
  gives?: Heading["gives"];
  /** What the body holds besides the options. */
  body?: z.ZodRawShape;
  act(call: Call, id: string, body: never): Promise<unknown>;
}

type Delivered = CallOptions & { value?: unknown; brief?: boolean };

const VALUE = z.unknown().optional();

const ENDPOINTS: Record<ActionName, Endpoint | "not served"> = {
  start: {
    path: "/runs",
    body: { workflow: z.string(), input: VALUE },
    act: async (call, _, { workflow, input = {}, ...options }: { workflow: string; input?: Values }) =>
      (await findWorkflow(call, workflow).open(call.user.tenant)).start(input, options),
  },
  answer: {
    path: "/runs/:id/answer",
    gives: "Answered",
    body: { question: z.string().describe("A question's id."), value: VALUE },
    act: async (call, runId, { question, value, brief, wait }: Delivered & { question: string }) => {
      const answered = await answerQuestion(call, { runId, id: question }, value, { wait });
      if (!isOperator(call.user)) return { ok: true };
      return brief ? answered : call.records.get(runId);
    },
  },
  send: {
    path: "/runs/:id/events/:name{.+}",
    gives: "Sent",
    body: { value: VALUE },
    act: async (call, id, { value, ...options }: Delivered & { brief?: false }) =>
      (await openRunsOf(call, id)).send(id, getParam(call, "name"), value, { ...options, by: call.user.name }),
  },
  resume: { path: "/runs/:id/resume", act: async (call, id, body) => (await openRunsOf(call, id)).resume(id, body) },
  rerun: { path: "/runs/:id/rerun", act: async (call, id, body) => (await openRunsOf(call, id)).rerun(id, body) },
  rollback: {
    path: "/runs/:id/rollback",
    act: async (call, id, body) => (await openRunsOf(call, id)).rollback(id, body),
  },
  cancel: {
    path: "/runs/:id/cancel",
    body: { wait: z.boolean().optional() },
    act: ({ records }, id) => records.cancel(id),
  },
  resumeAll: { path: "/runs/resume-all", gives: "Bulk", act: (call, _, body) => actOnRuns(call, "resumeAll", body) },
  cancelAll: { path: "/runs/cancel-all", gives: "Bulk", act: (call, _, body) => actOnRuns(call, "cancelAll", body) },
  erase: "not served",
  prune: "not served",
};

const isRun = (given: unknown): given is Run => isPlainObject(given) && "waiting" in given;

function post([name, endpoint]: [string, Endpoint | "not served"]): ApiRoute[] {
  if (endpoint === "not served") return [];
  const { summary, role, options } = ACTIONS[name as ActionName];
  // The server knows who is calling, and only an operator sets a budget.
  const offered = Object.entries(options).filter(([key]) => key !== "by" && (key !== "budget" || role === "operator"));
  const schemas = offered.map(([key, { rule, json = rule, about }]) => [
    key,
    json.optional().describe(`${capitalise(about)}.`),
  ]);
  const body = z.strictObject({ ...endpoint.body, ...Object.fromEntries(schemas) });
  const handle = async (call: Call): Promise<Response> => {
    const given = await endpoint.act(call, getParam(call, "id"), (await readJson(call, body)) as never);
    return send(call, isRun(given) ? await maskRun(call, given) : given);
  };
  const { path, gives = "Run" } = endpoint;
  return [{ method: "POST", path: `/api${path}`, who: role, summary: capitalise(summary), gives, body, handle }];
}

const forOperators = (summary: string, gives: Heading["gives"] = "Run"): Heading => ({
  who: "operator",
  summary,
  gives,
});

export const API_ROUTES: readonly ApiRoute[] = [
  get(
    "/inbox",
    { who: "user", summary: "List the questions that wait for you", gives: "Inbox", query: ["limit", "cursor"] },
    loadUserInbox,
  ),
  ...Object.entries(ENDPOINTS).flatMap(post),
  get(
    "/runs",
    {
      ...forOperators("List runs, newest first", "RunList"),
      query: [...Object.keys(FILTER).map((name) => (name === "labels" ? "label" : name)), "limit", "cursor"],
    },
    async (call) => {
      const page = await listRuns(call);
      const runs: Run[] = [];
      for (const run of page.runs) runs.push(await maskRun(call, run));
      return { ...page, runs };
    },
  ),
  get("/runs/:id", forOperators("Get a run"), async (call, id) => maskRun(call, await call.records.get(id))),
  get(
    "/runs/:id/audit",
    { ...forOperators("Get a page of a run's audit, or with no query all of it", "Audit"), query: ["limit", "cursor"] },
    sendAudit,
  ),
  get(
    "/runs/:id/effects",
    forOperators("List a run's effects, in the order of their starts", "Effects"),
    async (call, id) => (await listEffects(call, id)).map(({ sharedWith: _, ...effect }) => effect),
  ),
  get("/runs/:id/stream", forOperators("Follow a run's audit, after Last-Event-ID", "Stream"), streamAudit),
  get("/openapi.json", { who: "user", summary: "Get this document", gives: "Document" }, ({ server }) =>
    buildOpenApi(server, API_ROUTES),
  ),
];
