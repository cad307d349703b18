// Plays many simulated histories. It shrinks and prints the first that breaks each invariant, and counts the rest.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import "../test/support/loopback-only.mjs";
import { simulate } from "../test/simulation/simulate.js";
import { withPostgres } from "./with-postgres.mjs";

const USAGE = "Usage: npm run simulate -- [--count 1000] [--seed 1] [--shrink SECONDS] [--postgres]";

function readOptions() {
  const number = (/** @type {string} */ fallback) => ({ type: "string", default: fallback });
  const options = { count: number("1000"), seed: number("1"), shrink: number("30"), postgres: { type: "boolean" } };
  try {
    const { postgres, ...texts } = parseArgs({ options }).values;
    const numbers = Object.entries(texts).map(([name, text]) => {
      if (!/^\d+$/.test(text)) throw new Error(`--${name} takes a whole number, not "${text}".`);
      return [name, Number(text)];
    });
    return { postgres, ...Object.fromEntries(numbers) };
  } catch (error) {
    console.error(`${error.message}\n${USAGE}`);
    process.exit(2);
  }
}

/** @returns {Promise<{ address: string, drop: () => unknown }>} */
async function createDatabase(/** @type {string | undefined} */ server) {
  if (!server) {
    const folder = mkdtempSync(join(tmpdir(), "baton-simulation-"));
    return { address: join(folder, "runs.db"), drop: () => rmSync(folder, { recursive: true }) };
  }
  const { default: pg } = await import("pg");
  const client = new pg.Client(server);
  const name = `baton_simulation_${process.pid}`;
  await client.connect();
  await client.query(`CREATE DATABASE ${name}`);
  const drop = () => client.query(`DROP DATABASE ${name} WITH (FORCE)`).finally(() => client.end());
  return { address: Object.assign(new URL(server), { pathname: name }).href, drop };
}

const { postgres, seed, count, shrink } = readOptions();
const server = postgres && process.env.BATON_TEST_DATABASE_URL;
if (postgres && !server)
  await withPostgres([...process.execArgv, fileURLToPath(import.meta.url), ...process.argv.slice(2)]);

const { address, drop } = await createDatabase(server);
/** @type {Map<string, number[]>} */
const seeds = new Map();
const began = Date.now();
try {
  for await (const { seed: current, invariant, explain } of simulate(address, { seed, count })) {
    if (explain && !seeds.has(invariant)) console.log(`${await explain(shrink * 1000)}\n`);
    if (explain) seeds.set(invariant, [...(seeds.get(invariant) ?? []), current]);
    if ((current - seed + 1) % 1000 === 0) console.log(`${current - seed + 1} of ${count} histories played.`);
  }
} finally {
  await drop();
}
for (const [invariant, some] of seeds)
  console.log(`${some.length} broke "${invariant}": seeds ${some.slice(0, 12).join(", ")}`);
const took = `${((Date.now() - began) / 1000).toFixed(1)} s`;
console.log(
  `${count} histories from seed ${seed} on ${postgres ? "Postgres" : "SQLite"}, in ${took}: ${seeds.size > 0 ? "FAILED" : "clean"}.`,
);
process.exitCode = Number(seeds.size > 0);
