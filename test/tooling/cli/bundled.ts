// The command and the fixtures as one bundle, for the tests that don't mind how it loads.
import { join } from "node:path";
import { bundlePackage } from "../../support/bundles.js";
import * as checkout from "./project.js";

const entries = [
  ...["tooling/cli/main", "tooling/project/module-hooks", "database", "index"].map((name) => `src/${name}.ts`),
  ...["workflows", "chat", "triage"].map((name) => `test/tooling/cli/fixtures/${name}.ts`),
  "test/agents/fixtures/claims.ts",
];
const dir = bundlePackage(entries, "dist/src/tooling/cli");
const pathOf = (name) => join(dir, "dist/src/tooling/cli", `${name}.js`);

export const bin = join(dir, "bin", "baton.js");
export const library = pathOf("index");
export const start = (cwd, args, options = {}) => checkout.start(cwd, args, { command: bin, ...options });
export const project = (files?) => checkout.project(files, bin);

/** A project whose langgraph.json names these exports of a fixture. */
export function projectFrom(fixture, ...names) {
  const graphs = Object.fromEntries(names.map((name) => [name, `${pathOf(fixture)}:${name}`]));
  return project({ "langgraph.json": { graphs } });
}

export const projectOf = (...names) => projectFrom("workflows", ...names);
