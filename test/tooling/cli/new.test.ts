import { execFile } from "node:child_process";
import { cpSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { root } from "../../support/files.js";
import { bin, project } from "./bundled.js";
import { AWKWARD_NAMES, fork, start } from "./project.js";

// test/types/types.test.ts checks its types.
test("what new writes passes lint and tests untouched, and runs", { timeout: 400_000 }, async () => {
  const { dir, write } = fork();
  write("dist/src/index.js", 'throw new Error("The stale build was loaded.");');
  for (const name of ["vitest.config.ts", "test/support"])
    cpSync(join(root, name), join(dir, name), { recursive: true });
  const baton = (...args) => start(dir, args, { command: join(dir, "bin", "baton.js") }).ended;
  const [first, ...others] = AWKWARD_NAMES;
  expect((await baton("new", first)).status).toBe(0);
  for (const name of others) expect((await start(dir, ["new", name], { command: bin }).ended).status).toBe(0);

  const tool = (name, ...args) =>
    promisify(execFile)(join(root, "node_modules", ".bin", name), args, { cwd: dir }).catch((error) => {
      throw new Error(`${name} failed:\n${error.stdout}${error.stderr}`);
    });
  await tool("biome", "check", "--error-on-warnings", "--vcs-enabled=false", "graphs", "langgraph.json");
  expect((await tool("vitest", "run", "graphs/order-review", "--maxWorkers=1")).stdout).toContain("4 passed");

  // The package's own name means the source, and so does a fork's own path to it.
  const graph = readFileSync(join(dir, "graphs/class/graph.ts"), "utf8");
  write("graphs/class/graph.ts", graph.replace("langgraph-baton", "../../src/index.js"));
  await expect(tool("biome", "lint", "--vcs-enabled=false", "graphs")).rejects.toThrow(/copied into any app/);
  expect((await baton("run", "class", "--json")).json().result.reply).toBe("Dear Ada, we will answer this week.");
});

test("in an installed project it imports the package, and keeps the layout of langgraph.json", async () => {
  const before = '{\r\n\t"dependencies": ["."],\r\n\t"graphs": {\r\n\t\t"old": "./old.ts:graph"\r\n\t}\r\n}\r\n';
  const { dir, baton } = project({ "langgraph.json": before });
  await baton("new", "fresh");
  const added = '"./old.ts:graph",\r\n\t\t"fresh": "./graphs/fresh/graph.ts:graph"';
  expect(readFileSync(join(dir, "langgraph.json"), "utf8")).toBe(before.replace('"./old.ts:graph"', added));
  expect(readFileSync(join(dir, "graphs/fresh/graph.ts"), "utf8")).toContain('from "langgraph-baton"');
});

test("never overwrites, and refuses a name that is a path", async () => {
  const { dir, baton } = project({
    "langgraph.json": { graphs: { listed: "./x.ts" } },
    "graphs/mine/graph.ts": "mine",
  });
  for (const name of ["Mine", "listed", "../up", "node_modules"]) expect((await baton("new", name)).status).toBe(2);
  expect(readdirSync(join(dir, "graphs"), { recursive: true })).toEqual(["mine", join("mine", "graph.ts")]);
  expect(JSON.parse(readFileSync(join(dir, "langgraph.json"), "utf8"))).toEqual({ graphs: { listed: "./x.ts" } });
});
