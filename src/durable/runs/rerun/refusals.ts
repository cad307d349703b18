// What can be told against a rerun before it starts. What depends on a result or a route shows only once it gets there.

import { BatonError, invalidInput } from "../../../core/errors.js";
import { findStep, type WorkflowDefinition } from "../../../core/flow/definition.js";
import { findCallPrefix, findStepSpec, qualifyName } from "../../../core/flow/paths.js";
import {
  findWriters,
  listNodes,
  listQualifiedNodes,
  listQualifiedSteps,
  type NodeTraits,
  traitsOf,
  type WorkflowSpec,
} from "../../../core/flow/spec.js";
import { fieldNames } from "../../../core/state/field-refs.js";
import { executionVersion, hashSource, type StepDefinition } from "../../../core/steps/definition.js";
import { copyInputs } from "../../../core/steps/inputs.js";
import { quoted, shorten } from "../../../core/text/wording.js";
import { listSpecs } from "../../audit/entries.js";
import type { StepRecord, UndoneKeys } from "../../effects/ledger.js";
import { isNamed, type LoadedLedger } from "../../effects/stored-ledger.js";
import { describeRepeat } from "../../effects/wording.js";
import { listResults } from "./reuse.js";

export interface RerunPlan {
  definition: WorkflowDefinition;
  earlier: LoadedLedger;
  keys: UndoneKeys;
  /** Names of steps: those that `from` forces, those whose version has changed, and those that `reuse` vouches for. */
  forced: string[];
  changed: string[];
  vouched: string[] | true;
  /** The run's inputs that differ. */
  inputs: string[];
}

/** The names of the steps inside the nodes whose parts run in one of these ways. */
function listWithin({ flow }: WorkflowSpec, ...ways: NodeTraits["runs"][]): Set<string> {
  const nodes = listQualifiedNodes(flow).filter(([, node]) => ways.includes(traitsOf(node).runs));
  return new Set(
    nodes.flatMap(([name, node]) => listQualifiedSteps([node], findCallPrefix(name)).map(([step]) => step)),
  );
}

/** Whether a finished step would have another version on the same inputs, as when its instructions are a function. */
async function hasOtherVersion(step: StepDefinition, { result, given }: StepRecord): Promise<boolean> {
  if (!result?.version || !given || step.replaced) return false;
  try {
    const variant = await step.variant?.(copyInputs(given.values, given.refs).inputs);
    return executionVersion(step, variant) !== result.version;
  } catch {
    // It takes other inputs now, which the rerun will find.
    return false;
  }
}

async function refuseRepeats({
  definition,
  earlier: { ledger },
  keys,
  forced,
  changed,
  inputs,
}: RerunPlan): Promise<void> {
  const { spec } = definition;
  const [routed, iterated] = [listWithin(spec, "oneOf", "byEdges"), listWithin(spec, "perItem")];
  const written = findWriters(spec, spec.flow);
  const isNew = (name: string): boolean => inputs.includes(name) && !written.has(name);
  const readingNew = listNodes(spec.flow).flatMap((node) =>
    node.type === "step" && !iterated.has(node.name) && fieldNames(node.reads).some(isNew) ? [node.name] : [],
  );
  for (const effect of ledger.listStanding().reverse()) {
    const [record, { key }] = effect;
    const [name, step] = [qualifyName(record.step), findStep(definition, record.step)];
    if (keys.spent.has(key)) {
      const fault = `has begun to undo "${record.step}", which may or may not stand`;
      throw new BatonError(
        "busy",
        `The run "${record.runId}", or one that shares its work, ${fault}. Finish that with rollback or resume, and then rerun.`,
      );
    }
    if (!step || record.isWaived || isNamed(record, forced) || (inputs.length > 0 && routed.has(name))) continue;
    // A step that an item left behind is not on the way that the rerun will take.
    if (record.origin === "own" && record.result && !record.isTaken && routed.has(name)) continue;
    const isAfresh = isNamed(record, [...changed, ...readingNew]) || ledger.isSpent(record);
    if (isAfresh || (await hasOtherVersion(step, record)))
      throw invalidInput(describeRepeat([{ ...record, origin: "earlier" }, effect[1]]));
  }
}

function refuseEditedBodies({ definition, earlier, forced, vouched }: RerunPlan): void {
  if (vouched === true) return;
  const specs = listSpecs(earlier.audit);
  const edited = listResults(earlier).filter((result) => {
    const { step: path, source, executor, version } = result;
    const step = findStep(definition, path);
    if (!source || !step || step.replaced || isNamed(result, forced) || isNamed(result, vouched)) return false;
    const now = findStepSpec(definition.spec, path)?.version;
    const isSame = step.variant ? specs.some((spec) => findStepSpec(spec, path)?.version === now) : version === now;
    return isSame && (hashSource(step, executor) ?? source) !== source;
  });
  const names = [...new Set(edited.map(({ step }) => qualifyName(step)))];
  if (names.length === 0) return;
  const standing = new Set(earlier.ledger.listStanding().map(([{ step }]) => qualifyName(step)));
  const acting = names.filter((name) => standing.has(name));
  const list = shorten(JSON.stringify(names), 1000);
  const [subject, its] = names.length > 1 ? ["Steps", "their"] : ["Step", "its"];
  throw invalidInput(
    [
      `${subject} ${shorten(quoted(names), 1000)} ran with other source text under the same version, so ${its} result may be out of date.`,
      `To keep it, rerun with reuse: ${list}, or with reuse: true for every step.`,
      `To run the new code, rerun with from: ${list}.`,
      ...(acting.length > 0 ? [`That repeats the effect of ${quoted(acting)}, which has not been undone.`] : []),
      "Another build tool, such as tsx in place of tsc, changes the text too.",
    ].join(" "),
  );
}

export async function checkRerun(plan: RerunPlan): Promise<void> {
  await refuseRepeats(plan);
  refuseEditedBodies(plan);
}
