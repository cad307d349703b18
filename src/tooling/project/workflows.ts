// Loading the workflows that langgraph.json names.

import { existsSync } from "node:fs";
import nodeModule, { createRequire } from "node:module";
import { extname, relative } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { BatonError, errorMessage, invalidInput, type Problem } from "../../core/errors.js";
import { type AnyWorkflow, WORKFLOW } from "../../core/flow/definition.js";
import { didYouMean, quoted } from "../../core/text/wording.js";
import type { Values } from "../../core/values/copy.js";
import type { openDatabase } from "../../database.js";
import type { Workflow } from "../../define-workflow.js";
import type { RunSettings } from "../../durable/execution/own-run.js";
import type { CompileOptions } from "../../langgraph/compiled/call.js";
import { SOURCE } from "../../langgraph/compiled/compile.js";
import { type GraphEntry, listGraphs, type Project, type Warn } from "./config.js";
import { resolve } from "./module-hooks.js";

export interface LoadedWorkflow {
  kind: "workflow";
  id: string;
  workflow: AnyWorkflow;
  /** What its graph was compiled with. */
  settings: RunSettings;
}

export interface BrokenWorkflow {
  kind: "broken";
  id: string;
  message: string;
  problems?: Problem[] | undefined;
}

export type LoadedEntry = LoadedWorkflow | BrokenWorkflow | { kind: "foreign"; id: string };

interface Search {
  by?: "id" | "name";
  warn?: Warn;
}

let hooked: Promise<void> | undefined;

async function hookTypeScript(): Promise<void> {
  // A command that runs from its source has registered this half already.
  if (!import.meta.url.endsWith(".ts")) (await import("tsx/esm/api")).register();
  (await import("tsx/cjs/api")).register();
  const { registerHooks } = nodeModule as { registerHooks?: (hooks: object) => void };
  if (registerHooks) registerHooks({ resolve });
  else nodeModule.register(`./module-hooks${extname(import.meta.url)}`, import.meta.url);
}

/** One export of the user's own TypeScript or JavaScript. */
export async function importExport(file: string, exported: string): Promise<unknown> {
  hooked ??= hookTypeScript();
  await hooked;
  const module: Values = await import(pathToFileURL(file).href);
  // A CommonJS file's exports arrive inside its default one.
  const inner = module.default as Values | undefined;
  const exports = inner?.__esModule ? inner : module;
  const value = exports[exported] ?? inner?.[exported];
  if (value !== undefined) return value;
  const names = Object.keys(exports);
  throw invalidInput(
    `It has no export "${exported}".${didYouMean(exported, names) || ` It exports ${quoted(names)}.`}`,
  );
}

async function importGraph({ file, exported }: GraphEntry): Promise<unknown> {
  if (!existsSync(file))
    throw invalidInput("There is no such file. Mend its path in langgraph.json, or remove the entry.");
  const value = await importExport(file, exported);
  return typeof value === "function" ? value({ configurable: {} }) : value;
}

/** The line of the user's own code that threw. */
function locateError(error: Partial<Error>): string {
  const frame = error.stack
    ?.split("\n")
    .find((line) => /^\s+at .*:\d+:\d+\)?$/.test(line) && !/node_modules|node:/.test(line));
  return frame && error.name !== "BatonError" ? `\n  ${frame.trim()}` : "";
}

async function loadEntry(entry: GraphEntry): Promise<LoadedEntry> {
  const { id, file } = entry;
  if (file.endsWith(".py")) return { kind: "foreign", id };
  try {
    const value = Object(await importGraph(entry));
    if (WORKFLOW in value) return { kind: "workflow", id, workflow: value, settings: {} };
    if (!(SOURCE in value)) return { kind: "foreign", id };
    const { workflow, options }: { workflow: AnyWorkflow; options: CompileOptions } = value[SOURCE];
    return {
      kind: "workflow",
      id,
      workflow,
      settings: { model: options.model, prices: options.prices, context: options.context },
    };
  } catch (thrown) {
    const error: Partial<Error> & { problems?: Problem[] } = Object(thrown);
    const problems = error.name === "DefinitionError" ? error.problems : undefined;
    const cause = errorMessage(thrown) + (problems ? "" : locateError(error));
    return { kind: "broken", id, problems, message: `"${id}" (${relative(".", file)}) does not load. ${cause}` };
  }
}

export async function loadWorkflows(project: Project): Promise<LoadedEntry[]> {
  const loaded: LoadedEntry[] = [];
  for (const entry of listGraphs(project)) loaded.push(await loadEntry(entry));
  return loaded;
}

/** A run knows its workflow by name, which several entries may share. `warn` is told of those passed over. */
export function chooseWorkflow(loaded: LoadedEntry[], name: string, warn?: Warn): LoadedWorkflow | undefined {
  const rank = ({ id, settings }: LoadedWorkflow): number =>
    id === name ? 0 : (settings.model ?? settings.prices ?? settings.context) ? 1 : 2;
  const found = loaded.filter(
    (each): each is LoadedWorkflow => each.kind === "workflow" && each.workflow.name === name,
  );
  const [best, ...others] = found.sort((a, b) => rank(a) - rank(b));
  const ids = others.map(({ id }) => id);
  if (ids.length > 0) warn?.(`Using the graph "${best?.id}" for the workflow "${name}", not ${quoted(ids, "or")}.`);
  return best;
}

function explainUnknown(project: Project, loaded: LoadedEntry[], name: string): BatonError {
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
export async function lookUpWorkflow(
  project: Project,
  name: string,
  { by = "id", warn }: Search = {},
): Promise<LoadedWorkflow | BrokenWorkflow> {
  const entry = listGraphs(project).find(({ id }) => id === name);
  const direct = entry && (await loadEntry(entry));
  if (direct?.kind === "broken" && by === "id") return direct;
  if (direct?.kind === "workflow" && (by === "id" || direct.workflow.name === name)) return direct;
  const loaded = await loadWorkflows(project);
  const best = chooseWorkflow(loaded, name, warn);
  if (best) return best;
  if (direct?.kind === "broken") return direct;
  if (direct?.kind !== "foreign") throw explainUnknown(project, loaded, name);
  throw invalidInput(
    `"${name}" is not a Baton workflow. In langgraph.json, name what workflow() or its compile() gives.`,
  );
}

export async function findWorkflow(project: Project, name: string, search?: Search): Promise<LoadedWorkflow> {
  const found = await lookUpWorkflow(project, name, search);
  if (found.kind === "broken") throw invalidInput(found.message);
  return found;
}

// A run must stay within one copy of the library, and a workflow may have imported another than the command's.

/** The `openDatabase` of the copy that defined this workflow. */
export async function importOpenDatabase(workflow: AnyWorkflow): Promise<typeof openDatabase> {
  const { origin } = workflow[WORKFLOW];
  const module = new URL(`./database${extname(fileURLToPath(origin))}`, origin);
  const require = createRequire(origin);
  // Compiled to CommonJS, the same files are yet another copy, whose graphs come from LangGraph's CommonJS build.
  const required = require.cache[fileURLToPath(module)]?.exports;
  const isRequired =
    required && (workflow as Workflow).compile() instanceof require("@langchain/langgraph").CompiledStateGraph;
  return (isRequired ? required : await import(module.href)).openDatabase;
}
