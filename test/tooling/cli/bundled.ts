// The command and the fixtures as one bundle, for the tests that don't mind how it loads.
import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { bundlePackage } from "../../support/bundles.js";
import { root } from "../../support/files.js";
import * as checkout from "./project.js";

const files = [
  ...["tooling/cli/main", "tooling/project/module-hooks", "database", "index"].map((name) => `src/${name}.ts`),
  ...["workflows", "chat", "triage"].map((name) => `test/tooling/cli/fixtures/${name}.ts`),
  "test/agents/fixtures/claims.ts",
];
const sourceOf = (example) => `graphs/${example}/graph.ts`;
/** A fork may have deleted it. */
export const hasExample = (name) => existsSync(join(root, sourceOf(name)));

const entries = Object.fromEntries([
  ...files.map((file) => [basename(file, ".ts"), file]),
  ["http", "src/tooling/server/index.ts"],
  ...["order", "support"].filter(hasExample).map((name) => [name, sourceOf(name)]),
]);
const dir = bundlePackage(entries, "dist/src/tooling/cli");
const pathOf = (name) => join(dir, "dist/src/tooling/cli", `${name}.js`);

export const bin = join(dir, "bin", "baton.js");
export const library = pathOf("index");
export const http = pathOf("http");
export const fixtures = pathOf("workflows");
export const start = (cwd, args, options = {}) => checkout.start(cwd, args, { command: bin, ...options });
export const project = (files?) => checkout.project(files, bin);

/** A project whose langgraph.json names these exports of a fixture. */
export function projectFrom(fixture, ...names) {
  const graphs = Object.fromEntries(names.map((name) => [name, `${pathOf(fixture)}:${name}`]));
  return project({ "langgraph.json": { graphs } });
}

export const projectOfExample = (name) =>
  project({ "langgraph.json": { graphs: { [name]: `${pathOf(name)}:graph` } } });

export const projectOf = (...names) => projectFrom("workflows", ...names);
