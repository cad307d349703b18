// Finds steps that went without something the run held: they fetched it again, or raised an issue about it.

import { extractJson } from "../../../agents/models/final-answer.js";
import { LOOKUP } from "../../../agents/tools/lookup-tool.js";
import { qualifyName } from "../../../core/flow/paths.js";
import { listWorkflows } from "../../../core/flow/spec.js";
import { STEP_KINDS } from "../../../core/kinds.js";
import { fieldNames } from "../../../core/state/field-refs.js";
import { type EntryOf, filterEntries } from "../../../durable/audit/entries.js";
import type { Replay } from "../../../durable/audit/replay.js";
import type { Version } from "../../../durable/audit/scope.js";
import type { Finding, Measure } from "./measure.js";
import { listLeaves, listParts, type Part } from "./measure.js";
import { listWords, Mentions } from "./mentions.js";
import type { Transfer } from "./transfers.js";

/** In characters: from here, two equal texts are no coincidence. */
const TELLING_TEXT = 80;
const DEPTH = 2;
/** Only this many fields are tried for one value, so that a value which all fields hold costs no more. */
const TRIED = 32;

function isTelling(value: unknown): boolean {
  const leaves = listLeaves(value).map(String);
  return leaves.filter(({ length }) => length > 1).length >= 3 || leaves.some(({ length }) => length >= TELLING_TEXT);
}

/** Whether one name says all that the other does, as `get_credit_score` does for `creditScore`. */
function areAlike(one: string, other: string): boolean {
  const [fewer = [], more = []] = [listWords(one), listWords(other)].sort((a, b) => a.length - b.length);
  return fewer.length > 0 && fewer.every((word) => more.includes(word));
}

class Search {
  readonly #measure: Measure;
  readonly #mentions: Mentions;
  /** The fields that ever held a value, whole or as a part, by the value's id. */
  readonly #holders = new Map<number, Set<string>>();
  readonly #contents = new Map<number, Set<number>>();
  readonly #longTexts = new Set<string>();
  readonly #calls = new Map<string, EntryOf<"tool">>();

  constructor(replay: Replay, measure: Measure) {
    this.#measure = measure;
    this.#mentions = new Mentions([
      ...new Set(listWorkflows(replay.spec).flatMap(([, { fields }]) => Object.keys(fields))),
    ]);
    const called = replay.visits.flatMap(({ entries }) => filterEntries(entries, "call"));
    const written = [replay.input, ...called.map(({ input }) => input), ...replay.visits.map(({ output }) => output)];
    for (const [field, value] of written.flatMap((values) => Object.entries(values))) {
      if (typeof value === "string" && value.length >= TELLING_TEXT && this.#longTexts.size < TRIED)
        this.#longTexts.add(field);
      for (const id of this.#listContents(value)) {
        const fields = this.#holders.get(id) ?? new Set();
        if (fields.size < TRIED) this.#holders.set(id, fields.add(field));
      }
    }
  }

  /** The ids of a value and of its parts. */
  #listContents(value: unknown): Set<number> {
    const id = this.#measure.identify(value);
    if (!this.#contents.has(id))
      this.#contents.set(id, new Set(listParts("", value, DEPTH).map((part) => this.#measure.identify(part.value))));
    return this.#contents.get(id) as Set<number>;
  }

  /** Whether the step had a value after all: as an input, inside one, or behind a reference. */
  #hadValue({ visit }: Transfer): (value: unknown) => boolean {
    let given: { ids: Set<number>; texts: string[] } | undefined;
    return (value) => {
      if (!given) {
        const parts = listParts("", [visit.input, visit.result?.refs]).map((part) => part.value);
        const texts = parts.filter((part): part is string => typeof part === "string" && part.length >= TELLING_TEXT);
        given = { ids: new Set(parts.map((part) => this.#measure.identify(part))), texts };
      }
      const { ids, texts } = given;
      const isGiven = (part: unknown): boolean =>
        ids.has(this.#measure.identify(part)) ||
        (typeof part === "string" && texts.some((text) => text.includes(part)));
      const leaves = listLeaves(value);
      return isGiven(value) || (leaves.length > 0 && leaves.every(isGiven));
    };
  }

  #findWithheld({ visit, node }: Transfer, field: string): Version | undefined {
    return node.reads.some(({ name }) => name === field) ? undefined : visit.scope.get(field, visit.index);
  }

  #describe({ visit, node, name }: Transfer, field: string, fault: string): Finding {
    const { writer } = visit.scope.get(field, visit.index) as Version;
    const source = writer === undefined ? "its input" : `"${writer}"`;
    const allow = visit.spec.fields[field]?.sensitive && STEP_KINDS[node.kind].shownTo ? " and allowSensitive" : "";
    const message = `Step "${visit.path}" ${fault} "${field}", which the run already holds from ${source}. Add "${field}" to its reads${allow}.`;
    return { code: "under_passing", step: visit.path, message, cause: `${name}/${field}`, weight: 0 };
  }

  /** The withheld field that `parts` repeat. A small value counts only when it goes by the field's name. */
  #findRefetched(
    transfer: Transfer,
    parts: Part[],
    source: string,
    had: (value: unknown) => boolean,
  ): string | undefined {
    for (const { key, value } of parts) {
      const id = this.#measure.identify(value);
      for (const field of this.#holders.get(id) ?? []) {
        const held = this.#findWithheld(transfer, field);
        if (!held || !this.#listContents(held.value).has(id)) continue;
        // A round that comes to the same output as the last has fetched nothing.
        if (source === "" && qualifyName(held.writer ?? "") === transfer.name) continue;
        const isNamed = this.#measure.identify(held.value) === id && (areAlike(field, key) || areAlike(field, source));
        const isSmallCopy = isNamed && listLeaves(value).join("").length >= (source === "" ? 3 : 1);
        if ((isSmallCopy && (source !== "" || field !== key)) || isTelling(value)) {
          if (!had(value)) return field;
        }
      }
    }
    return undefined;
  }

  #searchToolCall(transfer: Transfer, call: EntryOf<"tool">, had: (value: unknown) => boolean): Finding[] {
    const { result } = call.output;
    const text = typeof result === "string" ? result : "";
    const parts = [result, extractJson(text) ?? result].flatMap((value) => listParts("", value, DEPTH));
    const isQuoted = (field: string): boolean => {
      const value = this.#findWithheld(transfer, field)?.value;
      return typeof value === "string" && value.length >= TELLING_TEXT && text.includes(value) && !had(value);
    };
    const field = this.#findRefetched(transfer, parts, call.tool, had) ?? [...this.#longTexts].find(isQuoted);
    const key = `${call.tool} ${this.#measure.identify(call.input)}`;
    const first = this.#calls.get(key) ?? call;
    this.#calls.set(key, first);
    if (field !== undefined) return [this.#describe(transfer, field, `calls the tool "${call.tool}" to fetch`)];

    // A clock, or a loop that polls, gets a new answer and is right to ask again.
    const isSame = this.#measure.identify(first.output.result) === this.#measure.identify(result);
    const isPoll = Object.keys(call.input).length === 0 || qualifyName(first.step) === transfer.name;
    // In a later turn of a conversation, what was looked up may have changed.
    const { node, visit } = transfer;
    const isTurn = node.reads.some(({ name }) => visit.spec.fields[name]?.layer === "conversation");
    if (isTurn && qualifyName(first.step) === transfer.name) return [];
    if (first.step === call.step || (!isSame && isPoll) || (isTelling(result) && had(result))) return [];
    const fault = `Step "${call.step}" repeats the call to the tool "${call.tool}" that "${first.step}" made, with the same arguments.`;
    const message = `${fault} Have one earlier step write the result to a field, and add that field to its reads.`;
    return [{ code: "under_passing", step: call.step, message, cause: `${transfer.name}(${call.tool})`, weight: 0 }];
  }

  #searchIssues(transfer: Transfer, had: (value: unknown) => boolean): Finding[] {
    const { visit, node, passed } = transfer;
    const raised = (visit.result ?? filterEntries(visit.entries, "error").at(-1))?.openIssues ?? [];
    // Under onError: "continue", the last issue is Baton's own account of the failure.
    const issues = visit.result?.status === "failed" ? raised.slice(0, -1) : raised;
    const own = fieldNames([...node.reads, ...node.writes]);
    const wentWithout = (field: string): boolean => {
      const held = this.#findWithheld(transfer, field);
      if (!held || visit.scope.isItemOf(field)) return false;
      const [id, contents] = [this.#measure.identify(held.value), this.#listContents(held.value)];
      const hasCopy = ({ key, value }: Part): boolean => this.#measure.identify(value) === id && areAlike(key, field);
      if (listParts("", visit.input).some(hasCopy) || (isTelling(held.value) && had(held.value))) return false;
      // The reader of a vendor's page may speak of "the vendor".
      return !passed.some(({ value }) => contents.has(this.#measure.identify(value)) && isTelling(value));
    };
    return issues
      .flatMap(({ text }) => this.#mentions.find(text))
      .flatMap((fields) => (fields.some((field) => own.includes(field)) ? [] : fields.filter(wentWithout)))
      .map((field) => this.#describe(transfer, field, "raises an open issue about"));
  }

  find(transfer: Transfer): Finding[] {
    const { entries, result } = transfer.visit;
    const had = this.#hadValue(transfer);
    const calls = filterEntries(entries, "tool").filter(({ tool, output }) => tool !== LOOKUP && "result" in output);
    const canFetch = transfer.node.kind !== "summary" && ["code", "offline"].includes(result?.executor ?? "");
    const outputs = Object.entries((canFetch && result?.output) || {});
    return [
      ...calls.flatMap((call) => this.#searchToolCall(transfer, call, had)),
      ...outputs.flatMap(([name, value]) => {
        const field = this.#findRefetched(transfer, listParts(name, value, 1), "", had);
        return field === undefined
          ? []
          : [this.#describe(transfer, field, `fetches again, as "${name}", the value of`)];
      }),
      ...this.#searchIssues(transfer, had),
    ];
  }
}

export function findUnderPassing(replay: Replay, transfers: Transfer[], measure: Measure): Finding[] {
  const search = new Search(replay, measure);
  return transfers.flatMap((transfer) => search.find(transfer));
}
