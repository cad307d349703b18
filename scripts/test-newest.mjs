// The lock file holds the last releases for Node 20. `test-newest.mjs <openai | ai> [files]` runs a package's tests
// against its newest release, which it installs in a folder of its own.
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { findNode } from "./with-postgres.mjs";

const root = fileURLToPath(new URL("..", import.meta.url));
const readPackage = (/** @type {string} */ folder) => JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));

// SQLite's driver is built for the machine's own Node, so these tests either open no database or run on Postgres.
const PACKAGES = {
  openai: {
    name: "@langchain/openai",
    range: readPackage(root).dependencies["@langchain/openai"],
    // As in an app, Baton and the package share one copy of this.
    peer: "@langchain/core",
    variable: "BATON_TEST_OPENAI",
    runner: ["node_modules/vitest/vitest.mjs", "run"],
    tests: ["clients/openai", "clients/compatible", "call", "errors", "recorded"].map(
      (name) => `test/agents/models/${name}.test.ts`,
    ),
  },
  ai: {
    name: "ai",
    range: "latest",
    peer: "zod",
    variable: "BATON_TEST_AI",
    runner: ["scripts/test-postgres.mjs"],
    tests: ["test/tooling/server/chat.test.ts"],
  },
};

const [which, ...named] = process.argv.slice(2);
if (!Object.hasOwn(PACKAGES, which)) {
  console.error(`Name the package to test: ${Object.keys(PACKAGES).join(" or ")}.`);
  process.exit(1);
}
const { name, range, peer, variable, runner, tests } = PACKAGES[/** @type {keyof typeof PACKAGES} */ (which)];
const node = findNode();
if (!node) {
  console.error(`The newest ${name} needs Node 22. Install it, or name it in BATON_TEST_NODE.`);
  process.exit(1);
}

const folder = mkdtempSync(join(tmpdir(), `baton-${which}-`));
process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
const installed = join(folder, "node_modules", name);
const env = { ...process.env, PATH: `${dirname(node)}${delimiter}${process.env.PATH}`, [variable]: installed };
const run = (/** @type {string} */ command, /** @type {string[]} */ args) =>
  execFileSync(command, args, { cwd: root, env, stdio: "inherit" });

run("npm", ["install", "--prefix", folder, "--legacy-peer-deps", "--no-audit", "--no-fund", `${name}@${range}`]);
symlinkSync(join(root, "node_modules", peer), join(folder, "node_modules", peer), "junction");
console.log(`Testing with ${name} ${readPackage(installed).version}.`);
run(node, [...runner, ...(named.length > 0 ? named : tests)]);
