// `npm run bench [-- <name>…]`: installs the peers beside this file, then runs the named benchmarks, or all of them.
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";

/** @returns {void} */
function run(/** @type {string} */ command, /** @type {string[]} */ args, /** @type {object} */ options = {}) {
  const env = { ...process.env, MASTRA_TELEMETRY_DISABLED: "1", LANGSMITH_TRACING: "false" };
  const { status } = spawnSync(command, args, { stdio: "inherit", env, ...options });
  if (status !== 0) process.exit(status ?? 1);
}

const wanted = process.argv.slice(2);
const local = wanted.filter((name) => name !== "postgres" && name !== "timers" && name !== "conversation");

run(process.execPath, ["scripts/setup.mjs"]);
if (wanted.length === 0 || local.length > 0) {
  if (!existsSync("bench/node_modules"))
    run("npm ci --ignore-scripts", [], { cwd: "bench", shell: true, stdio: ["ignore", 2, 2] });
  run(process.execPath, ["--import=./test/support/loopback-only.mjs", "--import=tsx", "bench/compare.ts", ...local]);
}
if (wanted.length === 0 || wanted.includes("timers")) run(process.execPath, ["--import=tsx", "bench/timers.ts"]);
if (wanted.length === 0 || wanted.includes("conversation"))
  run(process.execPath, ["--import=./test/support/loopback-only.mjs", "--import=tsx", "bench/conversation.ts"]);
if (wanted.length === 0 || wanted.includes("postgres")) run(process.execPath, ["scripts/bench-postgres.mjs"]);
