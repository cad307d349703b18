import { findStep, getAnswerRules } from "../../../core/flow/definition.js";
import { resolveName } from "../../../core/flow/paths.js";
import { buildObjectSchema } from "../../../core/state/field-refs.js";
import { toJsonSchema } from "../../../core/values/json.js";
import { listAnsweredWrites } from "../../../core/waits/waiting-step.js";
import { listEvents } from "../../../durable/runs/delivery.js";
import type { Call, Outcome } from "../call.js";
import { type DriveFlags, drive, findRun, findRunDefinition, suggestRerun } from "../drive.js";
import { fitInput } from "../input/fit.js";
import { readValue, type ValueFlags } from "../input/supplied.js";

type Flags = DriveFlags & ValueFlags & { key?: string; subject?: string; by?: string };

export default async function send(call: Call, flags: Flags, id: string, name: string): Promise<Outcome> {
  const { key, subject, by } = flags;
  const { found } = await findRun(call, id, flags);
  const definition = await findRunDefinition(call, id, found);
  const path = resolveName(listEvents(definition), name) ?? name;
  const [step, { fields }] = [findStep(definition, path), getAnswerRules(definition, path)];
  // The library refuses a name that is no event's.
  const schema = step?.kind === "event" ? toJsonSchema(buildObjectSchema(fields, listAnsweredWrites(step))) : {};
  const value = fitInput(fields, await readValue(flags, schema));
  return drive(call, found, flags, (runs, options) =>
    runs.send(id, name, value, { ...options, key, subject, by }).catch(suggestRerun(call, id)),
  );
}
