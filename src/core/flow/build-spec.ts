// Turns a flow, as written, into its spec, and finds the faults that each item has on its own.

import { isConversation } from "../conversation/field.js";
import type { Problem } from "../errors.js";
import type { SensitiveFields } from "../redaction/sensitive.js";
import { findKeyNames, findSensitiveFields } from "../redaction/sensitive.js";
import { type Field, type Fields, findField } from "../state/field.js";
import { fieldNames, parseFieldRef } from "../state/field-refs.js";
import { strategyName } from "../state/merge.js";
import { parseFieldRefs, type StepDefinition, stepVersion } from "../steps/definition.js";
import { invalidOption, nameProblems, optionProblems, stepProblems, unknownFields } from "../steps/problems.js";
import { adoptStep, sharedStepProblems } from "../steps/shared-step.js";
import { DEFINITION } from "../steps/step.js";
import { describeType } from "../text/wording.js";
import { mapValues } from "../values/copy.js";
import { schemaFingerprint } from "../values/json.js";
import { hasDefault, hasOpenKeys, hasTransform } from "../values/schema.js";
import { hasSubject } from "../waits/define-steps.js";
import { buildCallSpec, callProblems } from "./call.js";
import { type AnyWorkflow, findCalled, getDefinition, type WorkflowDefinition } from "./definition.js";
import {
  BRANCH_OPTIONS,
  type BuiltSpec,
  type Element,
  FIRST_OF_OPTIONS,
  type Flow,
  type FlowItem,
  FOR_EACH_OPTIONS,
  type NamedElement,
  REPEAT_OPTIONS,
} from "./elements.js";
import { firstOfProblems } from "./first-of.js";
import { buildMachineSpec, machineProblems } from "./machine.js";
import { type FieldSpec, type FlowSpec, listNodes, type NodeSpec, nameSubAgent } from "./spec.js";

export interface WorkflowSource {
  name: string;
  fields: Fields;
  input: readonly string[];
  result: readonly string[];
  flow: Flow;
  onFailure?: "rollback" | undefined;
  previous: WorkflowDefinition[];
  /** Steps whose bodies were swapped, and calls to workflows in which one was, by name. */
  replaced: ReadonlyMap<string, NamedElement>;
}

function elementProblems(element: NamedElement, fields: Fields, sensitive: SensitiveFields): Problem[] {
  const { name } = element;
  switch (element.kind) {
    case "branch": {
      const { reads, cases } = element.options;
      return [
        ...optionProblems(name, element.options, BRANCH_OPTIONS),
        ...unknownFields(fields, name, "reads", fieldNames(parseFieldRefs(reads))),
        ...(Object.keys(cases ?? {}).length > 0 ? [] : [invalidOption(name, "has no cases", "Give it at least one.")]),
      ];
    }
    case "firstOf":
      return optionProblems(name, element.options, FIRST_OF_OPTIONS);
    case "machine":
      return [];
    case "repeat":
      return [
        ...optionProblems(name, element.options, REPEAT_OPTIONS),
        ...unknownFields(fields, name, "clears", [element.options.clear ?? []].flat().map(String)),
        ...unknownFields(fields, name, "keeps", [element.options.keep ?? []].flat().map(String)),
        ...unknownFields(fields, name, "reads", fieldNames(parseFieldRefs(element.options.reads))),
      ];
    case "forEach": {
      const { over, as, collect = {} } = element.options;
      return [
        ...optionProblems(name, element.options, FOR_EACH_OPTIONS),
        ...unknownFields(fields, name, "goes over", [parseFieldRef(String(over)).name]),
        ...unknownFields(fields, name, "names each item", [as]),
        ...unknownFields(fields, name, "collects", [
          ...Object.keys(collect),
          ...fieldNames(parseFieldRefs(Object.values(collect))),
        ]),
        ...[as, ...Object.keys(collect)]
          .filter((field) => isConversation(fields, field))
          .map((field) =>
            invalidOption(
              name,
              `would replace the conversation "${field}", which can only be added to`,
              `Name another field, and have a step inside each item write "${field}".`,
            ),
          ),
      ];
    }
    case "call":
      return callProblems(element, { fields, sensitive });
    default:
      return [...stepProblems(element, fields, sensitive), ...sharedStepProblems(element, fields)];
  }
}

/** An item of a sensitive list is sensitive, and so is a list collected from a sensitive field. */
function spreadSensitivity(fields: Fields, flow: FlowSpec): SensitiveFields {
  const links = listNodes(flow).flatMap((node) =>
    node.type === "forEach"
      ? [[node.over.name, node.as], ...Object.entries(node.collect).map(([to, from]) => [from.name, to])]
      : [],
  );
  const sensitive = findSensitiveFields(fields);
  for (const name of sensitive.keys()) {
    for (const [from, to = ""] of links) {
      const field = findField(fields, to);
      if (from === name && field) sensitive.set(to, findKeyNames(field.schema));
    }
  }
  return sensitive;
}

function fieldSpec({ layer, merge, schema }: Field, sensitive: boolean): FieldSpec {
  const transforms = hasTransform(schema);
  return {
    layer,
    ...(merge && { merge: strategyName(merge) }),
    ...(merge === "union" && !transforms && { mayBeEmpty: acceptsEmptyList(schema) }),
    sensitive,
    ...(sensitive && hasOpenKeys(schema) && { keyNames: findKeyNames(schema) }),
    hasDefault: hasDefault(schema),
    transforms,
    schema: schemaFingerprint(schema),
  };
}

function acceptsEmptyList(schema: Field["schema"]): boolean {
  try {
    return schema.safeParse([]).success;
  } catch {
    return false;
  }
}

export function duplicateName(name: string): Problem {
  const fix =
    "Give each its own name. One step may stand twice only in different cases of a branch, or states of a machine.";
  return { code: "duplicate_name", step: name, message: `The name "${name}" is used for more than one step.`, fix };
}

export function buildSpec(
  source: WorkflowSource,
): BuiltSpec & Pick<WorkflowDefinition, "children"> & { problems: Problem[] } {
  const { fields } = source;
  const problems: Problem[] = [];
  const originals = new Map<string, NamedElement>();
  const elements = new Map<string, NamedElement>();
  const children = new Map<string, WorkflowDefinition>();
  const taken = new Set<string>();

  // The engine refuses a node that is named like a channel.
  function nodeFor(name: string): string {
    const clashes = name in fields || ["decisions", "openIssues", "previousOutputs"].includes(name);
    const base = clashes ? `${name}_step` : name;
    let node = base;
    for (let count = 2; taken.has(node) || node in fields; count += 1) node = `${base}_${count}`;
    taken.add(node);
    return node;
  }

  function firstNode(flow: FlowSpec): string {
    const first = flow[0] as NodeSpec;
    return first.type === "parallel" ? (first.branches[0]?.node as string) : first.node;
  }

  function specOf(original: Element): NodeSpec[] {
    if (original.kind === "parallel") {
      const flows = original.branches.map(flowOf).filter((flow) => flow.length > 0);
      const branches = flows.map((flow) => ({ node: firstNode(flow), flow }));
      const node = branches[0] && nodeFor(`join_${branches[0].node}`);
      return node ? [{ type: "parallel", name: node, node, branches }] : [];
    }
    const { name } = original;
    if ((originals.get(name) ?? original) !== original) problems.push(duplicateName(name));
    const element = source.replaced.get(name) ?? original;
    originals.set(name, original);
    elements.set(name, "writes" in element ? adoptStep(element, fields) : element);
    const named = { name, node: nodeFor(String(name)) };
    switch (element.kind) {
      case "branch": {
        const { reads, cases } = element.options;
        return [{ type: "branch", ...named, reads: parseFieldRefs(reads), cases: mapValues(cases ?? {}, flowOf) }];
      }
      case "firstOf": {
        const { as, cases } = element.options;
        const node = {
          type: element.kind,
          ...named,
          ...(as !== undefined && { as }),
          cases: mapValues(cases ?? {}, flowOf),
        };
        problems.push(...firstOfProblems(node, fields));
        return [node];
      }
      case "machine": {
        const node = buildMachineSpec(element, named.node, nodeFor, flowOf);
        problems.push(...machineProblems(element, node, fields));
        return [node];
      }
      case "repeat": {
        const { reads, max, flow, clear } = element.options;
        const cleared = Array.isArray(clear) ? [...new Set(clear.map(String))] : [];
        const clearing = cleared.length > 0 && { clear: { node: nodeFor(`clear_${name}`), fields: cleared } };
        return [{ type: "repeat", ...named, reads: parseFieldRefs(reads), max, ...clearing, flow: flowOf(flow) }];
      }
      case "forEach": {
        const { over, as, collect = {}, flow } = element.options;
        return [
          {
            type: "forEach",
            ...named,
            over: parseFieldRef(String(over)),
            as,
            collect: mapValues(collect, parseFieldRef),
            flow: flowOf(flow),
          },
        ];
      }
      case "call":
        children.set(name, findCalled(element) as WorkflowDefinition);
        return [buildCallSpec(element, named.node, fields)];
      default: {
        const tolerant = element.options.onError === "continue";
        const writes = (original as StepDefinition).writes.map(({ name, optional }) => ({
          name,
          optional: optional || tolerant,
        }));
        const given = [...element.reads, ...element.refs];
        // A write adds to a conversation, and so depends on what it held.
        const extended = writes.filter(({ name }) => isConversation(fields, name) && !fieldNames(given).includes(name));
        const reads = [...given, ...extended];
        const subAgents = element.subAgents?.map(({ tool, workflow }) => {
          const child = getDefinition(workflow as AnyWorkflow);
          children.set(nameSubAgent(name, tool), child);
          return { tool, workflow: child.spec };
        });
        return [
          {
            type: "step",
            ...named,
            kind: element.kind,
            reads,
            writes,
            version: stepVersion(original as StepDefinition),
            ...(hasSubject(element) && { hasSubject: true }),
            ...(element.undo && { undo: true as const }),
            ...(subAgents && { subAgents }),
          },
        ];
      }
    }
  }

  function flowOf(flow: Flow | FlowItem): FlowSpec {
    if (Array.isArray(flow)) return flow.flatMap(flowOf);
    const element = (flow as FlowItem | undefined)?.[DEFINITION];
    if (element) return specOf(element);
    const fix =
      "List only steps, parallel(…), branches, loops and arrays of them. An undefined one is often a circular import.";
    problems.push({
      code: "invalid_option",
      message: `The flow holds ${describeType(flow)} where a step should be.`,
      fix,
    });
    return [];
  }

  const flow = flowOf(source.flow);
  const sensitive = spreadSensitivity(fields, flow);
  const [input, result] = [parseFieldRefs(source.input), parseFieldRefs(source.result)];
  problems.push(
    ...unknownFields(fields, undefined, "takes as input", fieldNames(input)),
    ...unknownFields(fields, undefined, "gives as result", fieldNames(result)),
    ...[...elements.values()].flatMap((element) => [
      ...nameProblems(element.name),
      ...elementProblems(element, fields, sensitive),
    ]),
  );
  const specs = mapValues(fields, (field, name) => fieldSpec(field, sensitive.has(name)));
  return {
    spec: { name: source.name, fields: specs, input, result, flow },
    fields,
    elements,
    children,
    sensitive,
    problems,
  };
}
