// What the fields' values depend on at one point of a flow. The checks fill it from a spec, and `why` from a run.
import { type FieldSpec, findWriters, listNodes, type NodeSpec, type WorkflowSpec } from "../spec.js";

/** The built-in reads to which every step may add. */
export const NOTES: readonly string[] = ["decisions", "openIssues", "previousOutputs"];

export interface Causes<C> {
  /** The write that replaced whatever the field held. */
  source?: C | undefined;
  /** The last of what else has had a say since. Each reads the one before it. */
  others?: C | undefined;
}

export const listCauses = <C>({ source, others }: Causes<C> = {}): C[] =>
  [source, others].filter((cause) => cause !== undefined);

export class FieldCauses<C extends { reads: C[] }> {
  /** What has happened in this part of the flow. Reads fall through to the part around it. */
  readonly own = new Map<string, Causes<C>>();
  readonly #outer: FieldCauses<C> | undefined;

  constructor(outer?: FieldCauses<C>) {
    this.#outer = outer;
  }

  replace(field: string, source: C): void {
    this.own.set(field, { source });
  }

  add(field: string, cause: C): void {
    const { source, others } = this.own.get(field) ?? {};
    if (others) cause.reads.push(others);
    this.own.set(field, { source, others: cause });
  }

  findSource(field: string): C | undefined {
    return this.own.get(field)?.source ?? this.#outer?.findSource(field);
  }

  read(field: string): C[] {
    const own = this.own.get(field);
    return [...(own?.source ? [] : (this.#outer?.read(field) ?? [])), ...listCauses(own)];
  }
}

/** The fields and built-in reads that a node could change, whichever way it goes. */
export function listChangeable(spec: WorkflowSpec, node: NodeSpec): string[] {
  const hasSteps = listNodes([node]).some((each) => "writes" in each);
  return [...findWriters(spec, [node]).keys(), ...(hasSteps ? NOTES : [])];
}

/** A merge that picks one claim quotes them all in a decision, and a tie is an open issue. */
export function listMergeNotes(field: FieldSpec | undefined): string[] {
  if (field?.merge === "highestConfidence") return ["decisions", "openIssues"];
  return field?.layer !== "conversation" && ["lastWrite", "escalate", "function"].includes(field?.merge ?? "")
    ? ["decisions"]
    : [];
}
