// Flags: how their values are read, and how an action's parameters and options are spelled as flags.
import { type Command, InvalidArgumentError } from "commander";
import { quoteForShell } from "../../core/text/wording.js";
import { pick, type Values } from "../../core/values/copy.js";
import {
  ACTIONS,
  type Action,
  type ActionName,
  type ActionOption,
  FILTER,
  type Parameter,
} from "../../durable/runs/actions.js";
import { parseLabels, type RunFilter } from "../../durable/runs/filter.js";

export function count(text: string): number {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError("Give a whole number, at least 1.");
  return Number(text);
}

export function countFromZero(text: string): number {
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError("Give a whole number, 0 or more.");
  return Number(text);
}

function dollars(text: string): number {
  if (!/^\d{0,9}\.?\d{1,9}$/.test(text) || Number(text) === 0)
    throw new InvalidArgumentError("Give an amount above 0, such as 2.50.");
  return Number(text);
}

export function port(text: string): number {
  if (!/^\d{1,5}$/.test(text) || Number(text) > 65_535) throw new InvalidArgumentError("Give a port, from 0 to 65535.");
  return Number(text);
}

/** Keeps `--db --json` from creating a database named "--json". */
export function named(text: string): string {
  if (text.trim() === "" || text.startsWith("--")) throw new InvalidArgumentError("Its value is missing.");
  return text;
}

export const gather = (item: string, earlier: string[] = []): string[] => [...earlier, item];

export const SET = [
  "--set <field=value>",
  "set one field, or a.b inside one; @file reads a file (repeatable)",
  gather,
] as const;

export const toFlag = (option: string): string =>
  `--${option.replace(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`)}`;

type AddFlags = (command: Command, about: string) => unknown;

const PARAMETERS: Record<Parameter, AddFlags> = {
  run: (command) => command.argument("<run>"),
  event: (command) => command.argument("<event>"),
  input: (command) =>
    command
      .argument("<workflow>")
      .option("--input <file>", "a JSON file, or - for standard input (default: the workflow's sample)")
      .option(...SET),
  question: (command) =>
    command.option("--question <id>", "which question, by its id or its step; needed when several are open"),
  value: (command) =>
    command.option("--value <json>", "the value as JSON, @file, or - for standard input").option(...SET),
};

/** The options that are not one flag of their own name, whose value the library takes as it is. */
const SPELLED_OTHERWISE: Record<string, AddFlags> = {
  brief: () => {},
  wait: (command) => command.option("--no-wait", "queue the run for a worker"),
  budget: (command, about) =>
    command
      .option("--budget <tokens>", about, count)
      .option("--budget-cost <dollars>", "the same, in US dollars", dollars),
  input: (command, about) =>
    command.option("--input <file>", `${about}: a JSON file, or - for standard input`).option(...SET),
  labels: (command, about) => command.option("--label <name=value>", `${about} (repeatable)`, gather),
  olderThanMs: (command) => command.requiredOption("--older-than <age>", "such as 30d, 12h or 45m"),
};

function addOption(command: Command, name: string, { rule, about, takes, repeats }: ActionOption): void {
  const flag = toFlag(name);
  if (!takes) command.option(flag, about);
  else if (repeats) command.option(`${flag} <${takes}>`, `${about} (repeatable)`, gather);
  // A subject may be any text, even an empty one.
  else if (name === "subject") command.option(`${flag} <${takes}>`, about);
  else command.option(`${flag} <${takes}>`, about, named);
  if (repeats && rule.safeParse(true).success) command.option(`${flag}-all`, `the same for every ${takes}`);
}

export function addFlags(command: Command, { parameters = [], options = {} }: Partial<Action>): Command {
  for (const parameter of parameters) PARAMETERS[parameter](command, "");
  for (const [name, option] of Object.entries(options)) {
    const spell = SPELLED_OTHERWISE[name];
    if (spell) spell(command, option.about);
    else addOption(command, name, option);
  }
  return command;
}

/** The flags that are an action's options as they stand. */
export function pickOptions(action: ActionName, flags: object): Values {
  const isPlain = (name: string): boolean => name in ACTIONS[action].options && !(name in SPELLED_OTHERWISE);
  return Object.fromEntries(Object.entries(flags).filter(([name]) => isPlain(name)));
}

export type FilterFlags = Omit<RunFilter, "labels"> & { label?: string[] };

export function readFilter(flags: FilterFlags): RunFilter {
  return { ...pick(flags, Object.keys(FILTER)), labels: parseLabels(flags.label) };
}

/** The library's refusals name its options, such as `from: ["pay"]`, which nobody can type here. */
export function spellAsFlags(message: string): string {
  const spell = (_: string, option: string, steps: string): string =>
    Array.from(steps.matchAll(/"(.+?)"(?=[,\]]|$)/g), ([, step = ""]) => `--${option} ${quoteForShell(step)}`).join(
      " ",
    );
  return message
    .replace(/(?<=rerun with )(from|reuse): (\[".*?"\]|".*?")(?=[.,](?: |$))/g, spell)
    .replace("with reuse: true", "with --reuse-all")
    .replace("give from a list", "repeat --from")
    .replace("with { subject }", "with --subject");
}
