// One form: its controls, what has been typed into them, and what is wrong with that.

import { MASK } from "../../../../core/redaction/secrets.js";
import type { Values } from "../../../../core/values/copy.js";
import { type JsonSchema, toJson } from "../../../../core/values/json.js";
import { SchemaNode } from "../../../schema-node.js";
import { toRefusal } from "../../refusal.js";
import { buildControl, type Control, mayBeBlank } from "./control.js";
import {
  type Draft,
  fillDraft,
  isUnchanged,
  listItems,
  listTexts,
  Mistake,
  nameMember,
  parseInput,
  reshapeDraft,
  SAME_FILE,
} from "./draft.js";
import { findLimitFault, sayPlainly } from "./faults.js";

/** The name of the control that holds all the others. */
export const ROOT = "value";

export interface FormSource {
  /** The value that fills the form. */
  initial?: unknown;
  /** The form gives only the members that were changed, so that a masked value is never written over the real one. */
  edits?: boolean;
  /** In an edit, an optional member that was emptied is given as `undefined`, which removes it. */
  removes?: boolean;
  /** The schema that references start from, if the form's own is a part of it. */
  root?: JsonSchema;
  /** Faults that the schema cannot tell, by the key of the member that has each. */
  check?(value: Values): Record<string, string> | undefined;
}

export class Form {
  readonly control: Control;
  draft: Draft;
  /** By the name of the control at fault. `ROOT` has those of the form as a whole. */
  readonly faults = new Map<string, string>();
  /** The control that takes the focus, after a list has grown or shrunk. */
  focus: string | undefined;
  status: 200 | 409 | 422 = 200;
  readonly initial: Draft;
  readonly #edits: boolean;
  readonly #check: FormSource["check"];
  /** Each control's name, by its place as the library's errors spell it, such as `vendors[0].name`. */
  readonly #names = new Map<string, string>();
  /** What each control gave. */
  readonly #values: [name: string, control: Control, value: unknown][] = [];

  constructor(schema: JsonSchema, { initial, edits = false, removes, root = schema, check }: FormSource = {}) {
    const control = buildControl(new SchemaNode(schema, root));
    // An edit that left a member out would keep its old value, and one that was removed would take its default unseen.
    if (edits && control.kind === "object")
      for (const [, member] of control.members) member.optional &&= !!removes && !("default" in member.schema);
    this.control = control;
    this.#edits = edits;
    this.#check = check;
    this.initial = fillDraft(new Map(), control, ROOT, toJson(initial));
    this.draft = this.initial;
  }

  #read(control: Control, name: string, place: string): unknown {
    const { draft } = this;
    this.#names.set(place, name);
    if (mayBeBlank(control) && listTexts(draft, control, name).every((text) => text.trim() === ""))
      return control.optional ? undefined : null;
    if (control.kind === "object") return this.#readMembers(control.members, name, place);
    const keep = (value: unknown): unknown => {
      this.#values.push([name, control, value]);
      return value;
    };
    if (control.kind === "list")
      return keep(listItems(draft, name).map((item, at) => this.#read(control.item, item, `${place}[${at}]`)));
    try {
      if (draft.get(name)?.includes(MASK) && this.initial.get(name)?.includes(MASK))
        throw new Mistake(`Part of this is masked. Type the real value in place of ${MASK}.`);
      // A paste brings spaces with it. With no script, Enter in a box of one line leaves a line break there.
      const text = draft.get(name);
      const isTyped = text && text !== this.initial.get(name) && control.kind !== "choice";
      if (isTyped && !text.trim().includes("\n")) draft.set(name, text.trim());
      return keep(parseInput(control, draft, name));
    } catch (error) {
      if (!(error instanceof Mistake)) throw error;
      return void this.faults.set(name, error.message);
    }
  }

  #readMembers(members: [string, Control][], name: string, place: string): Values {
    const entries = members.map(([key, member]) => [
      key,
      this.#read(member, nameMember(name, key), place ? `${place}.${key}` : key),
    ]);
    return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
  }

  get isChanged(): boolean {
    return !isUnchanged(this.initial, this.draft, this.control, ROOT);
  }

  #readValue(): unknown {
    if (this.#edits && !this.isChanged) return {};
    if (!this.#edits || this.control.kind !== "object") return this.#read(this.control, ROOT, "");
    const changed = this.control.members.filter(
      ([key, member]) => !isUnchanged(this.initial, this.draft, member, nameMember(ROOT, key)),
    );
    return { ...Object.fromEntries(changed.map(([key]) => [key, undefined])), ...this.#readMembers(changed, ROOT, "") };
  }

  /** The library gives a line for each fault, which starts with its place in quotes. */
  #markFaults(message: string): void {
    const [first, ...lines] = message.split("\n  ");
    for (const line of lines.length > 0 ? lines : [first ?? ""]) {
      const [, named = "", words = ""] = /^"(.*?)":? (.*)$/s.exec(line) ?? [];
      // A tool's check names its arguments as one value.
      const quoted = this.#names.has("arguments") ? named : named.replace(/^arguments\./, "");
      let place = quoted;
      while (place && !this.#names.has(place)) place = place.slice(0, Math.max(0, place.search(/[.[][^.[]*$/)));
      const name = (place && this.#names.get(place)) || ROOT;
      const said = place && place === quoted ? sayPlainly(words) : line;
      this.faults.set(name, [this.faults.get(name) ?? [], said].flat().join(" "));
    }
  }

  /** Takes what was typed, and hands its value to `act`. Gives false if the form must be shown again. */
  async submit(draft: Draft, act: (value: Values) => Promise<unknown>): Promise<boolean> {
    this.draft = draft;
    for (const [name, text] of this.initial) if (draft.get(name) === SAME_FILE) draft.set(name, text);
    this.focus = reshapeDraft(draft, this.initial);
    if (this.focus) return false;
    this.status = 422;
    const value = this.#readValue();
    const faults = this.faults.size === 0 && this.#check?.(value as Values);
    for (const [key, fault] of Object.entries(faults || {})) this.faults.set(nameMember(ROOT, key), fault);
    if (this.faults.size > 0) {
      // The library will not see this value, so the faults that it would find are told with these.
      for (const [name, control, each] of this.#values) {
        const fault = !this.faults.has(name) && findLimitFault(control, each);
        if (fault) this.faults.set(name, fault);
      }
      return false;
    }
    try {
      await act(value as Values);
      return true;
    } catch (error) {
      const refusal = toRefusal(error);
      if (refusal.status !== 422 && refusal.code !== "id_taken") throw refusal;
      if (refusal.code === "id_taken") this.status = 409;
      this.#markFaults(refusal.message);
      return false;
    }
  }
}
