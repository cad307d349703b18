// Loading the workflows that langgraph.json names.

import { existsSync } from "node:fs";
import nodeModule from "node:module";
import { extname, relative } from "node:path";
import { pathToFileURL } from "node:url";
import { BatonError, errorMessage, type Problem } from "../errors.js";
import { type CompileOptions, SOURCE } from "../langgraph/compiled/compile.js";
import type { RunSettings } from "../runs/runner.js";
import type { Values } from "../serialization/copy.js";
import { didYouMean, quoted } from "../text/wording.js";
import type { AnyWorkflow } from "../workflow/definition.js";
import { WORKFLOW } from "../workflow/definition.js";
import { resolve } from "./module-hooks.js";
import { wrongCall } from "./outcome.js";
import { type GraphEntry, graphsOf, type Project } from "./project.js";
import { note } from "./terminal.js";

export interface Found {
  kind: "workflow";
  id: string;
  workflow: AnyWorkflow;
  /** What its graph was compiled with. */
  settings: RunSettings;
}

export interface Broken {
  kind: "broken";
  id: string;
  message: string;
  problems?: Problem[] | undefined;
}

export type Loaded = Found | Broken | { kind: "foreign"; id: string };

let hooked: Promise<void> | undefined;

async function hookTypeScript(): Promise<void> {
  // A command that runs from its source has registered this half already.
  if (!import.meta.url.endsWith(".ts")) (await import("tsx/esm/api")).register();
  (await import("tsx/cjs/api")).register();
  const { registerHooks } = nodeModule as { registerHooks?: (hooks: object) => void };
  if (registerHooks) registerHooks({ resolve });
  else nodeModule.register(`./module-hooks${extname(import.meta.url)}`, import.meta.url);
}

async function exportOf({ file, exported }: GraphEntry): Promise<unknown> {
  if (!existsSync(file))
    throw wrongCall("There is no such file. Mend its path in langgraph.json, or remove the entry.");
  hooked ??= hookTypeScript();
  await hooked;
  const module: Values = await import(pathToFileURL(file).href);
  // A CommonJS file's exports arrive inside its default one.
  const inner = module.default as Values | undefined;
  const exports = inner?.__esModule ? inner : module;
  const value = exports[exported] ?? inner?.[exported];
  if (value !== undefined) return typeof value === "function" ? value({ configurable: {} }) : value;
  const names = Object.keys(exports);
  throw wrongCall(`It has no export "${exported}".${didYouMean(exported, names) || ` It exports ${quoted(names)}.`}`);
}

/** The line of the user's own code that threw. */
function placeOf(error: Partial<Error>): string {
  const frame = error.stack
    ?.split("\n")
    .find((line) => /^\s+at .*:\d+:\d+\)?$/.test(line) && !/node_modules|node:/.test(line));
  return frame && error.name !== "BatonError" ? `\n  ${frame.trim()}` : "";
}

async function load(entry: GraphEntry): Promise<Loaded> {
  const { id, file } = entry;
  if (file.endsWith(".py")) return { kind: "foreign", id };
  try {
    const value = Object(await exportOf(entry));
    if (WORKFLOW in value) return { kind: "workflow", id, workflow: value, settings: {} };
    if (!(SOURCE in value)) return { kind: "foreign", id };
    const { workflow, options }: { workflow: AnyWorkflow; options: CompileOptions } = value[SOURCE];
    return { kind: "workflow", id, workflow, settings: { model: options.model, context: options.context } };
  } catch (thrown) {
    const error: Partial<Error> & { problems?: Problem[] } = Object(thrown);
    const problems = error.name === "DefinitionError" ? error.problems : undefined;
    const cause = errorMessage(thrown) + (problems ? "" : placeOf(error));
    return { kind: "broken", id, problems, message: `"${id}" (${relative(".", file)}) does not load. ${cause}` };
  }
}

export async function loadAll(project: Project): Promise<Loaded[]> {
  const loaded: Loaded[] = [];
  for (const entry of graphsOf(project)) loaded.push(await load(entry));
  return loaded;
}

/** A run knows its workflow by name, which several entries may share. `warn` is told of those passed over. */
export function serving(loaded: Loaded[], name: string, warn?: (text: string) => void): Found | undefined {
  const rank = ({ id, settings }: Found): number => (id === name ? 0 : (settings.model ?? settings.context) ? 1 : 2);
  const found = loaded.filter((each): each is Found => each.kind === "workflow" && each.workflow.name === name);
  const [best, ...others] = found.sort((a, b) => rank(a) - rank(b));
  if (others.length > 0)
    warn?.(
      `Using the graph "${best?.id}" for the workflow "${name}", not ${quoted(
        others.map(({ id }) => id),
        "or",
      )}.`,
    );
  return best;
}

function unknown(project: Project, loaded: Loaded[], name: string): BatonError {
  const broken = loaded.filter((each) => each.kind === "broken");
  const ids = loaded.filter(({ kind }) => kind !== "foreign").map(({ id }) => id);
  const names = loaded.flatMap((each) => (each.kind === "workflow" ? each.workflow.name : []));
  const holder = project.config
    ? `"${project.config}" has`
    : "With no langgraph.json here or above, the bundled ones are";
  const known = ids.length > 0 ? `${holder} ${quoted(ids)}.` : "Add one with: npx baton new <name>";
  const lines = [
    `There is no workflow "${name}".${didYouMean(name, [...ids, ...names])}`,
    known,
    ...broken.map(({ message }) => message),
  ];
  return new BatonError("not_found", lines.join("\n"));
}

/** By its id in langgraph.json, or else by its own name. The others are loaded only if the id does not settle it. */
export async function lookUp(project: Project, name: string, by: "id" | "name" = "id"): Promise<Found | Broken> {
  const entry = graphsOf(project).find(({ id }) => id === name);
  const direct = entry && (await load(entry));
  if (direct?.kind === "broken" && by === "id") return direct;
  if (direct?.kind === "workflow" && (by === "id" || direct.workflow.name === name)) return direct;
  const loaded = await loadAll(project);
  const best = serving(loaded, name, note);
  if (best) return best;
  if (direct?.kind === "broken") return direct;
  if (direct?.kind !== "foreign") throw unknown(project, loaded, name);
  throw wrongCall(`"${name}" is not a Baton workflow. In langgraph.json, name what workflow() or its compile() gives.`);
}

export async function findWorkflow(project: Project, name: string, by?: "id" | "name"): Promise<Found> {
  const found = await lookUp(project, name, by);
  if (found.kind === "broken") throw wrongCall(found.message);
  return found;
}
