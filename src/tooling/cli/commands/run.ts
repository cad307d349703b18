import { invalidInput } from "../../../core/errors.js";
import { WORKFLOW } from "../../../core/flow/definition.js";
import type { Values } from "../../../core/values/copy.js";
import { findWorkflow } from "../../project/workflows.js";
import type { Call, Outcome } from "../call.js";
import { type DriveFlags, drive } from "../drive.js";
import { fitInput } from "../input/fit.js";
import { describeSchema } from "../input/forms.js";
import { applySets } from "../input/set.js";
import { buildInputSchema, type InputFlags, readInput } from "../input/supplied.js";
import { note } from "../terminal.js";

export default async function run(
  call: Call,
  flags: InputFlags & DriveFlags & { id?: string },
  name: string,
): Promise<Outcome> {
  const found = await findWorkflow(call.project, name, { warn: note });
  const { workflow } = found;
  const schema = buildInputSchema(workflow);
  let base = workflow.sample ?? {};
  if (flags.input !== undefined) base = (await readInput(flags.input)) as Values;
  else if (workflow.sample !== undefined)
    note(`Using the sample input${flags.set ? ", with --set laid over it" : ""}.`);
  else if (!flags.set && schema.required)
    throw invalidInput(
      `"${name}" has no sample. Give --input FILE or --set field=value. It takes ${describeSchema(schema)}.`,
    );
  const input = fitInput(workflow[WORKFLOW].fields, await applySets(base, flags.set ?? [], schema)) as Values;
  return drive(call, found, { ...flags, graph: name }, (runs, options) =>
    runs.start(input, { ...options, id: flags.id }),
  );
}
