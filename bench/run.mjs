// `npm run bench [-- <name>…]`: installs the peers beside this file, then runs the named benchmarks, or all of them.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { withPostgres } from "../scripts/with-postgres.mjs";

const LOCAL =
  "trivial facts100 facts500 items compiled uneven encryption growth listing labels conversation chat timers window".split(
    " ",
  );
const ON_POSTGRES = ["dbos", "postgres", "labelsPostgres"];
const MAIN = ["--import=./test/support/loopback-only.mjs", "--import=tsx", "bench/main.ts"];

Object.assign(process.env, { MASTRA_TELEMETRY_DISABLED: "1", LANGSMITH_TRACING: "false" });

/** @returns {void} */
function run(/** @type {string} */ command, /** @type {string[]} */ args, /** @type {object} */ options = {}) {
  const { status } = spawnSync(command, args, { stdio: "inherit", ...options });
  if (status !== 0) process.exit(status ?? 1);
}

const all = [...LOCAL, ...ON_POSTGRES];
const wanted = process.argv.length > 2 ? process.argv.slice(2) : all;
const unknown = wanted.find((name) => !all.includes(name));
if (unknown) {
  console.error(`There is no benchmark "${unknown}". Choose from ${all.join(", ")}.`);
  process.exit(1);
}

run(process.execPath, ["scripts/setup.mjs"]);
const peers = Object.keys(JSON.parse(readFileSync("bench/package.json", "utf8")).dependencies);
if (!peers.every((name) => existsSync(`bench/node_modules/${name}`)))
  run("npm ci --ignore-scripts", [], { cwd: "bench", shell: true, stdio: ["ignore", 2, 2] });
const [local, onPostgres] = [LOCAL, ON_POSTGRES].map((names) => names.filter((name) => wanted.includes(name)));
if (local.length > 0) run(process.execPath, [...MAIN, ...local]);
if (onPostgres.length > 0) await withPostgres([...MAIN, ...onPostgres]);
