import { openDatabase } from "langgraph-baton";
import { expect, it } from "vitest";
import { WORKFLOW } from "../../src/core/flow/definition.js";
import { SOURCE } from "../../src/langgraph/compiled/compile.js";
import { computeSignals } from "../../src/tooling/insight/signals/signals.js";
import { project } from "../support/listed.js";

const root = new URL("../..", import.meta.url);
const { graphs } = project;

/** The first option, or a plain value, for each part of an answer. */
function answerFor(schema) {
  const [first] = schema.oneOf ?? schema.anyOf ?? [];
  if (first) return answerFor(first);
  if (schema.type === "object") {
    // A yes is given even where it is optional, since that is how a person ends a conversation.
    const given = Object.entries(schema.properties ?? {}).filter(
      ([key, { type }]) => type === "boolean" || schema.required?.includes(key),
    );
    return Object.fromEntries(given.map(([key, part]) => [key, answerFor(part)]));
  }
  const plain = { string: "yes", number: schema.minimum ?? 1, integer: schema.minimum ?? 1, boolean: true, array: [] };
  return schema.const ?? schema.enum?.[0] ?? plain[schema.type];
}

if (Object.keys(graphs).length === 0) it.skip("langgraph.json lists no workflow");

it.for(Object.entries(graphs))("%s raises no warning on its sample", async ([, entry], { skip, onTestFinished }) => {
  const [file, name = "default"] = (entry.path ?? entry).split(":");
  const exported = (await import(new URL(file, root).href))[name];
  const { workflow, options } = exported[SOURCE] ?? { workflow: exported, options: {} };
  if (!(WORKFLOW in workflow) || !workflow.sample) skip("It is not a Baton workflow with a sample.");
  const db = await openDatabase(":memory:");
  onTestFinished(() => db.close());
  const runs = db.tenant("test").runs(workflow, { model: "offline", context: options.context });
  let run = await runs.start(workflow.sample);
  // Answering lets the steps after a pause be checked too. A loop may ask for ever, so it is bounded.
  for (let answers = 0; run.status === "waiting" && answers < 20; answers += 1) {
    const wait = run.waiting.find(({ kind }) => kind !== "sleep");
    if (!wait) break;
    const value = answerFor(wait.schema);
    const given = wait.kind === "event" ? runs.send(run.id, wait.step, value) : runs.answer(run.id, wait.id, value);
    run = await given.catch((error) => {
      if (error.code !== "invalid_answer") throw error;
      return run;
    });
  }
  if (run.error?.code === "model_failed") skip("It has an agent with no offline rules.");
  expect(run.error).toBeUndefined();
  expect(computeSignals(await runs.audit(run.id)).warnings).toEqual([]);
});
