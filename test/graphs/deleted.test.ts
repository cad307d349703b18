// A fork may delete any example: its folder, and its line in langgraph.json.
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, readdirSync } from "node:fs";
import { join, relative } from "node:path";
import { build } from "esbuild";
import { expect, test } from "vitest";
import { root } from "../support/files.js";
import { project } from "../tooling/cli/project.js";

const EXAMPLES = ["loan", "research", "article", "support", "order"];

/** A fork that has only these parts of the checkout, and a way to run Node in it. */
function forkWith(names, graphs = {}) {
  const { dir } = project({ "langgraph.json": { graphs } });
  for (const name of names) cpSync(join(root, name), join(dir, name), { recursive: true });
  return { dir, node: (...args) => execFileSync(process.execPath, args, { cwd: dir, encoding: "utf8" }) };
}

test("without the loan, npm start says how to run the workflows that are left, or how to add one", () => {
  const said = (graphs) =>
    forkWith(["scripts"], graphs)
      .node("scripts/start.mjs")
      .match(/npx .*/g);
  expect(said({ order: "./graphs/order/graph.ts:graph" })).toEqual(["npx baton run order", "npx baton new <name>"]);
  expect(said({})).toEqual(["npx baton new <name>"]);
});

test("nothing imports an example but itself and its own folder of tests", async () => {
  const entryPoints = ["test", "examples", ...EXAMPLES.map((name) => `graphs/${name}`)]
    .filter((folder) => existsSync(join(root, folder)))
    .flatMap((folder) => readdirSync(join(root, folder), { recursive: true }).map((name) => join(folder, name)))
    .filter((path) => path.endsWith(".ts"));
  const options = { absWorkingDir: root, outdir: "unwritten", write: false, metafile: true, logLevel: "silent" };
  const { metafile } = await build({ ...options, entryPoints, format: "esm" });
  const strays = Object.values(metafile.outputs).flatMap(({ entryPoint, imports }) =>
    imports.flatMap(({ path }) => {
      const [, example] = /^graphs[\\/](\w+)/.exec(join(entryPoint, "..", path)) ?? [];
      const isOwn = new RegExp(`^(test/)?graphs/${example}/`).test(entryPoint);
      return path.startsWith(".") && EXAMPLES.includes(example) && !isOwn ? [`${entryPoint}: ${path}`] : [];
    }),
  );
  expect(entryPoints.length).toBeGreaterThan(100);
  expect(strays).toEqual([]);
});

test("npm test leaves out that folder once the example is gone", () => {
  const { dir, node } = forkWith(["package.json", "vitest.config.ts", "test/graphs"]);
  const files = JSON.parse(node("node_modules/vitest/vitest.mjs", "list", "--filesOnly", "--json"));
  const folders = files.map(({ file }) => relative(join(dir, "test/graphs"), join(file, "..")));
  expect(folders).toContain("");
  expect(folders.filter((name) => EXAMPLES.includes(name))).toEqual([]);
});
