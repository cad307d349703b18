import type { Values } from "../../serialization/copy.js";
import { WORKFLOW } from "../../workflow/definition.js";
import type { Call } from "../call.js";
import { type DriveFlags, drive } from "../drive.js";
import { fitted } from "../input/fit.js";
import { formOf } from "../input/forms.js";
import { withSets } from "../input/set.js";
import { type InputFlags, inputSchemaOf, readInput } from "../input/supplied.js";
import { type Outcome, wrongCall } from "../outcome.js";
import { note } from "../terminal.js";
import { findWorkflow } from "../workflows.js";

export default async function run(
  call: Call,
  flags: InputFlags & DriveFlags & { id?: string },
  name: string,
): Promise<Outcome> {
  const found = await findWorkflow(call.project, name);
  const { workflow } = found;
  const schema = inputSchemaOf(workflow);
  let base = workflow.sample ?? {};
  if (flags.input !== undefined) base = (await readInput(flags.input)) as Values;
  else if (workflow.sample !== undefined)
    note(`Using the sample input${flags.set ? ", with --set laid over it" : ""}.`);
  else if (!flags.set && schema.required)
    throw wrongCall(`"${name}" has no sample. Give --input FILE or --set field=value. It takes ${formOf(schema)}.`);
  const input = fitted(workflow[WORKFLOW].fields, await withSets(base, flags.set ?? [], schema)) as Values;
  return drive(call, found, { ...flags, graph: name }, (runs, options) =>
    runs.start(input, { ...options, id: flags.id }),
  );
}
