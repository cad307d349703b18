// The nearest langgraph.json, and the environment that goes with it.
import { existsSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import dotenv from "dotenv";
import { errorMessage, invalidInput } from "../../core/errors.js";
import { readText } from "../../core/text/files.js";
import { isPlainObject, type Values } from "../../core/values/copy.js";
import { parseJson } from "../../core/values/parse-json.js";

/** The checkout's own, or the one that the build writes. */
const BUNDLED = fileURLToPath(new URL("../../../langgraph.json", import.meta.url));

export interface Project {
  /** The folder of langgraph.json, or else the current one. */
  root: string;
  config: string | undefined;
}

/** Is told of what was passed over, or could not be read. */
export type Warn = (text: string) => void;

/** One of langgraph.json's graphs. */
export interface GraphEntry {
  id: string;
  file: string;
  exported: string;
}

export function findProject(): Project {
  for (let folder = process.cwd(); ; folder = dirname(folder)) {
    const config = join(folder, "langgraph.json");
    if (existsSync(config)) return { root: folder, config };
    if (dirname(folder) === folder) return { root: process.cwd(), config: undefined };
  }
}

export function readConfig(file: string): Values & { graphs: Values } {
  const config = parseJson(readText(file), `"${file}"`);
  const graphs = isPlainObject(config) ? (config.graphs ?? {}) : undefined;
  if (isPlainObject(graphs)) return { ...(config as Values), graphs };
  throw invalidInput(`"${file}" must look like { "graphs": { "name": "./graphs/name/graph.ts:graph" } }.`);
}

export function listGraphs({ config = BUNDLED }: Project): GraphEntry[] {
  if (!existsSync(config)) return [];
  return Object.entries(readConfig(config).graphs).map(([id, entry]) => {
    const spec = String(isPlainObject(entry) ? entry.path : entry);
    const [, file = spec, exported = "default"] = /^(.+):([^:/\\]+)$/.exec(spec) ?? [];
    return { id, file: resolve(dirname(config), file), exported };
  });
}

/** Reads what langgraph.json's `env` names, or else `.env`. The real environment wins. */
export function loadEnv({ root, config }: Project, warn: Warn): void {
  let env: unknown;
  try {
    env = config && readConfig(config).env;
  } catch (error) {
    // Stored runs can still be read. A command that needs a workflow reports the fault in full.
    warn(`Reading .env, since langgraph.json cannot be read. ${errorMessage(error).split("\n")[0]}`);
  }
  const file = resolve(root, typeof env === "string" ? env : ".env");
  // A Python virtual environment is often a folder named .env.
  const saved = statSync(file, { throwIfNoEntry: false })?.isDirectory() === false ? dotenv.parse(readText(file)) : {};
  for (const [name, value] of Object.entries({ ...saved, ...(isPlainObject(env) && env) }))
    process.env[name] ??= String(value);
}
