// The OpenAPI 3.1 document, made from the table of routes and the served workflows.
import type { z } from "zod";
import { type AnyWorkflow, getDefinition } from "../../../core/flow/definition.js";
import { buildObjectSchema } from "../../../core/state/field-refs.js";
import { isPlainObject, mapValues } from "../../../core/values/copy.js";
import { type JsonSchema, toJsonSchema } from "../../../core/values/json.js";
import { listAnsweredWrites } from "../../../core/waits/waiting-step.js";
import { STATUSES as RUN_STATUSES } from "../../../durable/runs/run.js";
import { STATUSES } from "../refusal.js";
import type { Route, Server } from "../route.js";
import { listSteps } from "../runs.js";

/** What the document says of a route. */
export interface Operation {
  summary: string;
  gives: keyof typeof SCHEMAS | "Stream";
  query?: string[];
  body?: z.ZodType;
}

const refer = (name: string): JsonSchema => ({ $ref: `#/components/schemas/${name}` });
const listOf = (items: JsonSchema): JsonSchema => ({ type: "array", items });
const object = (required: Record<string, JsonSchema>, optional = {}): JsonSchema => ({
  type: "object",
  properties: { ...required, ...optional },
  required: Object.keys(required),
});
const asJson = (schema: JsonSchema): object => ({ content: { "application/json": { schema } } });
const [TEXT, TIME, VALUES] = [{ type: "string" }, { type: "string", format: "date-time" }, { type: "object" }];

const SCHEMAS = {
  Question: object(
    { id: TEXT, kind: TEXT, step: TEXT, question: TEXT, shown: VALUES, schema: VALUES, askedAt: TIME },
    { dueAt: TIME, role: TEXT, subject: TEXT, needed: { type: "integer" }, acceptedBy: listOf(TEXT) },
  ),
  Inbox: object(
    { questions: listOf({ allOf: [refer("Question"), object({ runId: TEXT, workflow: TEXT })] }) },
    { cursor: TEXT },
  ),
  Run: object(
    {
      ...{ id: TEXT, workflow: TEXT, tenant: TEXT, createdAt: TIME, updatedAt: TIME },
      ...{
        status: { enum: RUN_STATUSES },
        offline: { type: "boolean" },
        labels: VALUES,
        progress: VALUES,
        usage: VALUES,
      },
      ...{ decisions: listOf(VALUES), openIssues: listOf(VALUES), waiting: listOf(refer("Question")) },
    },
    { result: VALUES, error: object({ code: TEXT, step: TEXT, message: TEXT }), rerunOf: TEXT, replacedBy: TEXT },
  ),
  RunList: object({ runs: listOf(refer("Run")) }, { cursor: TEXT }),
  Bulk: object({ done: { type: "integer" }, refused: listOf(object({ id: TEXT, code: TEXT })) }),
  Answered: {
    description: "The run, for an operator.",
    anyOf: [refer("Run"), refer("Brief"), object({ ok: { const: true } })],
  },
  Sent: { anyOf: [refer("Run"), refer("Brief")] },
  Brief: object({ id: TEXT, status: { enum: RUN_STATUSES } }),
  Entry: object({ seq: { type: "integer" }, at: TIME, kind: TEXT, hash: TEXT }, { step: TEXT }),
  Audit: { anyOf: [object({ entries: listOf(refer("Entry")) }, { cursor: TEXT }), listOf(refer("Entry"))] },
  Effects: listOf(
    object(
      { step: TEXT, key: TEXT, status: { enum: ["started", "done", "undone"] }, undoable: { type: "boolean" } },
      { tool: TEXT },
    ),
  ),
  Document: VALUES,
  Refusal: object({ code: { enum: Object.keys(STATUSES) }, message: TEXT }),
};

/** A schema's references start from its own root, which the document moves. */
function moveReferences(json: unknown, root: unknown): unknown {
  if (Array.isArray(json)) return json.map((part) => moveReferences(part, root));
  if (!isPlainObject(json)) return json;
  return mapValues(json, (part, key) =>
    key === "$ref" && typeof part === "string" ? part.replace(/^#/, String(root)) : moveReferences(part, root),
  );
}

/** A component's name has few characters to choose from. */
const nameComponent = (...words: string[]): string =>
  words.map((word) => word.replace(/[^\w-]/g, (other) => `_${other.charCodeAt(0).toString(16)}`)).join(".");

/** Its input, its result, and the value that each of its events takes. A question carries its own schema. */
function describeWorkflow(workflow: AnyWorkflow): [string, unknown][] {
  const definition = getDefinition(workflow);
  const { fields, spec } = definition;
  const describe = (words: string[], schema: z.ZodType, io?: "output"): [string, unknown] => {
    const name = nameComponent(workflow.name, ...words);
    return [name, moveReferences(toJsonSchema(schema, io), refer(name).$ref)];
  };
  const events = [...listSteps(definition, "event")].map(([name, step]) =>
    describe(["event", name], buildObjectSchema(step.state.fields, listAnsweredWrites(step))),
  );
  return [
    describe(["input"], buildObjectSchema(fields, spec.input)),
    describe(["result"], buildObjectSchema(fields, spec.result), "output"),
    ...events,
  ];
}

function describeBody({ workflows }: Server, body: z.ZodType): object {
  const schema = toJsonSchema(body);
  const properties = schema.properties as JsonSchema;
  if (!properties.workflow || !properties.input) return { required: "required" in schema, ...asJson(schema) };
  const oneOf = [...workflows.keys()].map((name) => ({
    ...schema,
    properties: { ...properties, workflow: { const: name }, input: refer(nameComponent(name, "input")) },
  }));
  return { required: true, ...asJson({ oneOf }) };
}

function describeOperation(server: Server, { path, who, summary, gives, query = [], body }: Route & Operation): object {
  const inPath = [...path.matchAll(/:(\w+)/g)].map(([, name]) => ({ name, in: "path", required: true, schema: TEXT }));
  const success = gives === "Stream" ? { content: { "text/event-stream": { schema: TEXT } } } : asJson(refer(gives));
  return {
    summary,
    description: who === "operator" ? 'Needs the role "operator".' : "For any known user.",
    parameters: [...inPath, ...query.map((name) => ({ name, in: "query", schema: TEXT }))],
    ...(body && { requestBody: describeBody(server, body) }),
    responses: {
      200: { description: "Done.", ...success },
      ...(gives === "Stream" && { 204: { description: "The run has ended or failed, and you have every entry." } }),
      default: { description: "Refused.", ...asJson(refer("Refusal")) },
    },
  };
}

export function buildOpenApi(server: Server, routes: readonly (Route & Operation)[]): object {
  const paths: Record<string, object> = {};
  for (const route of routes) {
    const path = route.path.replace(/:(\w+)(\{.*\})?/g, "{$1}");
    paths[path] = { ...paths[path], [route.method.toLowerCase()]: describeOperation(server, route) };
  }
  const own = [...server.workflows.values()].flatMap(({ workflow }) => describeWorkflow(workflow));
  return {
    openapi: "3.1.0",
    info: { title: "Baton", version: "1" },
    servers: [{ url: server.basePath || "/" }],
    paths,
    components: { schemas: { ...SCHEMAS, ...Object.fromEntries(own) } },
  };
}
