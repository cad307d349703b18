// The lock file holds the oldest @langchain/openai in our range, which is the last for Node 20. This runs the tests of
// that client against the newest, which it installs in a folder of its own.
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { findNode } from "./with-postgres.mjs";

// None of them opens SQLite, whose driver is built for the machine's own Node.
const TESTS = ["clients/openai", "clients/compatible", "call", "errors", "recorded"];

const root = fileURLToPath(new URL("..", import.meta.url));
const readPackage = (/** @type {string} */ folder) => JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));

const node = findNode();
if (!node) {
  console.error("The newest @langchain/openai needs Node 22. Install it, or name it in BATON_TEST_NODE.");
  process.exit(1);
}

const folder = mkdtempSync(join(tmpdir(), "baton-openai-"));
process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
const client = join(folder, "node_modules", "@langchain", "openai");
const env = { ...process.env, PATH: `${dirname(node)}${delimiter}${process.env.PATH}`, BATON_TEST_OPENAI: client };
const run = (/** @type {string} */ command, /** @type {string[]} */ args) =>
  execFileSync(command, args, { cwd: root, env, stdio: "inherit" });

const wanted = `@langchain/openai@${readPackage(root).dependencies["@langchain/openai"]}`;
run("npm", ["install", "--prefix", folder, "--legacy-peer-deps", "--no-audit", "--no-fund", wanted]);
// As in an app, Baton and the client share one @langchain/core.
symlinkSync(join(root, "node_modules", "@langchain", "core"), join(dirname(client), "core"), "junction");
console.log(`Testing with @langchain/openai ${readPackage(client).version}.`);
const named = process.argv.slice(2);
const tests = named.length > 0 ? named : TESTS.map((name) => `test/agents/models/${name}.test.ts`);
run(node, ["node_modules/vitest/vitest.mjs", "run", ...tests]);
