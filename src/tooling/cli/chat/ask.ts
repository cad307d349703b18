// Puts each kind of question to the person at the terminal, and gives their answer.

import { MESSAGE } from "../../../core/conversation/turns.js";
import { invalidInput } from "../../../core/errors.js";
import { WAIT_KINDS } from "../../../core/kinds.js";
import type { Values } from "../../../core/values/copy.js";
import type { JsonSchema } from "../../../core/values/json.js";
import { parseJson } from "../../../core/values/parse-json.js";
import type { Question } from "../../../durable/runs/run.js";
import { SchemaNode } from "../../schema-node.js";
import { describeNode } from "../input/forms.js";
import { applySets } from "../input/set.js";
import { formatFields, indentText, markLines, oneLine } from "../layout.js";
import { note } from "../terminal.js";
import type { Keyboard } from "./keyboard.js";

export const YOU = "you> ";

/** What is typed here is a value, and never the name of a file. */
const asTyped = (set: string): string => set.replace(/^([^=]*=)@/, "$1@@");

function showQuestion({ step, question }: Question, shown: Values): void {
  note(`? ${oneLine(step)} asks: ${markLines(question)}`);
  if (Object.keys(shown).length > 0) note(indentText(formatFields(shown)));
}

async function askForFields(
  keyboard: Keyboard,
  schema: JsonSchema,
  members: SchemaNode["members"],
  given: Values,
): Promise<unknown> {
  const sets: string[] = [];
  for (const { key: name, node, isRequired } of members) {
    const prompt = `${oneLine(`${name} (${describeNode(node)}${isRequired ? "" : ", or nothing"})`)}> `;
    const line = await (isRequired ? keyboard.readWords(prompt) : keyboard.read(prompt));
    const flag = node.type === "boolean" && line.replace(/^y(es)?$/i, "true").replace(/^no?$/i, "false");
    if (line !== "") sets.push(asTyped(`${name}=${flag || line}`));
  }
  return applySets(given, sets, schema);
}

/** Only a whole word approves, so "yes, but…" is asked again. `edited` is the key under which an edit goes. */
async function askForVerdict(keyboard: Keyboard, schema: JsonSchema, edited: string): Promise<unknown> {
  const line = await keyboard.readWords("accept, edit name=value, or reject with a reason> ");
  const [, word = "", rest = ""] = /^(\p{L}*)[\s,:]*(.*)$/su.exec(line) ?? [];
  if (/^(a|accept|approve|y|yes)\.?$/i.test(line)) return { action: "accept" };
  if (/^(r|reject|n|no)$/i.test(word)) return { action: "reject", reason: rest || "No reason was given." };
  if (!/^(e|edit)$/i.test(word)) throw invalidInput('Type "accept", "edit" or "reject".');
  const changes = rest || (await keyboard.readWords("name=value, or JSON> "));
  if (changes.startsWith("{")) return { action: "edit", [edited]: parseJson(changes, "The edit") };
  if (!/^[\w.]+=/.test(changes)) throw invalidInput("Give each change as name=value, such as amount=50.");
  const sets = changes.split(/\s(?=[\w.]+=)/).map((change) => asTyped(`${edited}.${change.trim()}`));
  return applySets({ action: "edit" }, sets, schema);
}

/** The true-or-false writes of a person's turn. A message leaves each false, and `/name` makes it true. */
function listFlags(schema: JsonSchema): string[] {
  return new SchemaNode(schema).members.flatMap(({ key, node }) => (node.type === "boolean" ? [key] : []));
}

export function describeCommands({ schema }: Question): string {
  return `Type a message${listFlags(schema)
    .map((name) => `, /${oneLine(name)}`)
    .join("")} or /quit.`;
}

/** `field` is the conversation, which is on the screen already. */
export async function askForTurn(keyboard: Keyboard, question: Question, field: string): Promise<unknown> {
  const { schema, shown } = question;
  const { [field]: _, ...others } = shown;
  if (Object.keys(others).length > 0) showQuestion(question, others);
  const line = await keyboard.readWords(YOU);
  const flags = listFlags(schema);
  const flag = flags.find((name) => `${line} `.startsWith(`/${name} `));
  const required = new SchemaNode(schema).members.filter(({ isRequired }) => isRequired);
  const set = flags.filter((name) => name === flag || required.some(({ key }) => key === name));
  const answer = {
    ...Object.fromEntries(set.map((name) => [name, name === flag])),
    [MESSAGE]: flag === undefined ? line : line.slice(flag.length + 2),
  };
  const asked = required.filter(({ key }) => !flags.includes(key));
  return askForFields(keyboard, schema, asked, answer);
}

export async function askQuestion(keyboard: Keyboard, question: Question): Promise<unknown> {
  const { kind, schema, shown } = question;
  keyboard.dropTypedAhead();
  showQuestion(question, shown);
  if (WAIT_KINDS[kind].answer === "verdict")
    return askForVerdict(keyboard, schema, kind === "tool" ? "args" : "output");
  const { members } = new SchemaNode(schema);
  if (members.length === 0) await keyboard.read("Press Enter to go on> ");
  return askForFields(keyboard, schema, members, {});
}
