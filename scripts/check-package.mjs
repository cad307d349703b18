// Packs Baton, lints the tarball, installs it in an empty folder, and uses it there as a new user would.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));
const scratch = mkdtempSync(join(tmpdir(), "baton-package-"));
const app = join(scratch, "app");
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));

// Neither a developer's own key and database, nor this npm run's idea of the project, may reach the app.
const env = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) => !/^(OPENAI_|LANGSMITH_|LANGCHAIN_|BATON_|NODE_ENV|npm_config_local_prefix)/.test(name),
  ),
);

function run(/** @type {string} */ cwd, /** @type {string} */ command, statuses = [0]) {
  console.error(`$ ${command}`);
  const { status, stdout, stderr } = spawnSync(command, { cwd, env, shell: true, encoding: "utf8" });
  assert.ok(statuses.includes(status), `It exited with ${status}:\n${stdout}${stderr}`);
  return stdout;
}

const tool = (/** @type {string} */ name) => `"${join(root, "node_modules", ".bin", name)}"`;
const baton = (/** @type {string} */ args, statuses = [0]) =>
  JSON.parse(run(app, `npx --no baton ${args} --json`, statuses));

run(root, `npm pack --pack-destination "${scratch}"`);
const tarball = `"${join(scratch, readdirSync(scratch)[0])}"`;
run(root, `${tool("publint")} run ${tarball} --strict`);
run(root, `${tool("attw")} ${tarball} --profile esm-only`);

mkdirSync(app);
writeFileSync(join(app, "package.json"), '{ "name": "app", "private": true }');
// Compiling SQLite takes minutes, so the app gets the checkout's version and then its binary.
const sqlite = join(root, "node_modules", "better-sqlite3");
const { version } = JSON.parse(readFileSync(join(sqlite, "package.json"), "utf8"));
run(app, `npm install --ignore-scripts --prefer-offline --no-audit --no-fund ${tarball} better-sqlite3@${version}`);
assert.match(baton("list", [1]).error.message, /npm rebuild better-sqlite3/);
const binary = join("build", "Release", "better_sqlite3.node");
cpSync(join(sqlite, binary), join(app, "node_modules", "better-sqlite3", binary));

const installed = Object.keys(JSON.parse(readFileSync(join(app, "package-lock.json"), "utf8")).packages);
for (const name of ["@langchain/langgraph", "@langchain/langgraph-checkpoint", "@langchain/core", "zod"]) {
  const copies = installed.filter((path) => path.endsWith(`node_modules/${name}`));
  assert.deepEqual(copies, [`node_modules/${name}`], `The app should hold one copy of ${name}.`);
}

// A fork may have deleted these, and its own workflows may need keys or services.
const { graphs } = JSON.parse(readFileSync(join(root, "langgraph.json"), "utf8"));
const bundled = ["loan", "research", "article", "support", "order"].filter((id) => id in graphs);
for (const id of bundled) assert.match(baton(`run ${id}`, [0, 3]).status, /^(completed|waiting)$/);

baton("new replies");
assert.equal(baton("check").ok, true);
assert.equal(baton("run replies --id R-1 --set message=urgent", [3]).status, "waiting");
assert.equal(baton("answer R-1 --set approved=true").result.approved, true);
assert.match(readFileSync(baton("report R-1").out, "utf8"), /<svg/);

writeFileSync(
  join(app, "app.mts"),
  `import { MemorySaver } from "@langchain/langgraph";
import { defineState, fact, openDatabase, workflow } from "langgraph-baton";
import { createHandler } from "langgraph-baton/http";
import { crashTest } from "langgraph-baton/testing";
import { z } from "zod";

const state = defineState({ n: fact(z.number()), twice: fact(z.number()) });
const double = state.step("double", { reads: ["n"], writes: ["twice"], run: ({ n }) => ({ twice: n * 2 }) });
// @ts-expect-error The published types must still refuse an undeclared read.
state.step("peek", { reads: [], writes: ["twice"], run: ({ n }) => ({ twice: n }) });
const flow = workflow({ name: "double", state, input: ["n"], result: ["twice"], flow: [double] });

const graph = flow.compile({ checkpointer: new MemorySaver() });
const plain: number = (await graph.invoke({ n: 2 }, { configurable: { thread_id: "1" } })).twice;
const db = await openDatabase(":memory:");
const durable: number | undefined = (await db.tenant("acme").runs(flow).start({ n: 21 })).result?.twice;
const handler = createHandler({ db, workflows: [flow], authenticate: () => ({ tenant: "acme", name: "kim", roles: [] }) });
const { status } = await handler(new Request("http://localhost/inbox"));
await db.close();
const { points } = await crashTest(flow, { input: { n: 2 }, check: (run) => run.result?.twice === 4 });
console.log(plain, durable, status, points);
`,
);
const types = `--types node --typeRoots "${join(root, "node_modules", "@types")}"`;
const strictly = "--strict --skipLibCheck --module nodenext --target es2023 --outDir out";
run(app, `${tool("tsc")} ${strictly} ${types} app.mts graphs/replies/graph.ts`);
assert.equal(run(app, "node out/app.mjs").trim(), "4 42 200 4");
console.error("The package installs, type-checks and runs.");
