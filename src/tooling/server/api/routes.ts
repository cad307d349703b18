// The table of the API's routes.
import { z } from "zod";
import { errorMessage } from "../../../core/errors.js";
import type { Values } from "../../../core/values/copy.js";
import { toJson } from "../../../core/values/json.js";
import { describeIssues } from "../../../core/values/parse.js";
import { parseJson } from "../../../core/values/parse-json.js";
import type { Run } from "../../../durable/runs/run.js";
import { readBody } from "../guards.js";
import { answerQuestion, loadUserInbox, maskRun } from "../questions.js";
import { Refusal } from "../refusal.js";
import { type Call, getParam, type Route } from "../route.js";
import { findWorkflow, listEffects, listRuns, openRunsOf } from "../runs.js";
import { isOperator } from "../users.js";
import { sendAudit } from "./audit.js";
import { buildOpenApi, type Operation } from "./openapi.js";
import { streamAudit } from "./stream.js";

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

async function readJson<Body>(call: Call, schema: z.ZodType<Body>): Promise<Body> {
  const bytes = await readBody(call);
  let json: unknown;
  try {
    json = parseJson(new TextDecoder("utf-8", { fatal: true }).decode(bytes).trim() || "{}", "The body");
  } catch (error) {
    const isUndecoded = error instanceof TypeError;
    throw new Refusal("bad_request", isUndecoded ? "The body is not UTF-8. Send a JSON object." : errorMessage(error));
  }
  const { data, error } = schema.safeParse(json);
  if (!error) return data;
  throw new Refusal(
    "bad_request",
    `The body is not what this route takes. ${describeIssues("", error.issues).join(" ")}`,
  );
}

const WAIT = z
  .boolean()
  .optional()
  .describe("With false, the run is queued for a worker and the call returns at once.");
const TEXT = z.string().optional();
const STEPS = z.union([z.string(), z.array(z.string())]);
const BUDGET = z.strictObject({ tokens: z.number() }).optional();
const VALUE = z.unknown().optional();

function post<WorkflowSpec extends z.ZodRawShape>(
  path: string,
  heading: Heading,
  spec: WorkflowSpec,
  act: (
    call: Call,
    id: string,
    body: z.output<z.ZodObject<WorkflowSpec>> & { wait?: boolean },
  ) => Promise<Run | undefined>,
): ApiRoute {
  const body = z.strictObject({ ...spec, wait: WAIT });
  const handle = async (call: Call): Promise<Response> => {
    const run = await act(call, getParam(call, "id"), (await readJson(call, body)) as never);
    return send(call, run ? await maskRun(call, run) : { ok: true });
  };
  return { method: "POST", path: `/api${path}`, ...heading, body, handle };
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
  post(
    "/runs/:id/answer",
    { who: "user", summary: "Answer a question that you can see", gives: "Answered" },
    { question: z.string().describe("A question's id."), value: VALUE },
    async (call, runId, { question, value, wait }) => {
      await answerQuestion(call, { runId, id: question }, value, { wait });
      return isOperator(call.user) ? call.records.get(runId) : undefined;
    },
  ),
  post(
    "/runs",
    forOperators("Start a run"),
    { workflow: z.string(), input: VALUE, id: TEXT, budget: BUDGET },
    async (call, _, { workflow, input = {}, ...options }) =>
      (await findWorkflow(call, workflow).open(call.user.tenant)).start(input as Values, options),
  ),
  get(
    "/runs",
    {
      ...forOperators("List runs, newest first", "RunList"),
      query: ["workflow", "status", "search", "limit", "cursor"],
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
  post(
    "/runs/:id/events/:name{.+}",
    forOperators("Send an event"),
    { value: VALUE, key: TEXT, subject: TEXT },
    async (call, id, { value, ...options }) =>
      (await openRunsOf(call, id)).send(id, getParam(call, "name"), value, { ...options, by: call.user.name }),
  ),
  post(
    "/runs/:id/resume",
    forOperators("Go on after a crash or a failure"),
    { budget: BUDGET },
    async (call, id, options) => (await openRunsOf(call, id)).resume(id, options),
  ),
  post(
    "/runs/:id/rerun",
    forOperators("Start a new run that reuses the unchanged steps"),
    {
      id: TEXT,
      input: z.record(z.string(), z.unknown()).optional(),
      from: STEPS.optional(),
      reuse: z
        .union([z.boolean(), STEPS])
        .optional()
        .describe("Steps whose results hold though their source text has changed."),
      keepOriginal: z.boolean().optional().describe("Leaves a run that has not ended as it is."),
      keepAnswers: z.boolean().optional(),
      budget: BUDGET,
    },
    async (call, id, options) => (await openRunsOf(call, id)).rerun(id, options),
  ),
  post("/runs/:id/cancel", forOperators("Stop a run for good"), {}, ({ records }, id) => records.cancel(id)),
  post("/runs/:id/rollback", forOperators("Undo a run's effects, the latest first"), {}, async (call, id, options) =>
    (await openRunsOf(call, id)).rollback(id, options),
  ),
  get("/openapi.json", { who: "user", summary: "Get this document", gives: "Document" }, ({ server }) =>
    buildOpenApi(server, API_ROUTES),
  ),
];
