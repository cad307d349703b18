// A database for one measurement, which is removed after it.
import { randomBytes } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

export async function withFile<T>(use: (file: string) => Promise<T>): Promise<T> {
  const dir = mkdtempSync(join(tmpdir(), "baton-bench-"));
  try {
    return await use(join(dir, "runs.db"));
  } finally {
    rmSync(dir, { recursive: true });
  }
}

/** The first cell of a query's answer, on a connection of its own. */
export async function askPostgres(address: string, sql: string): Promise<unknown> {
  const client = new (await import("pg")).default.Client(address);
  await client.connect();
  try {
    return (await client.query({ text: sql, rowMode: "array" })).rows[0]?.[0];
  } finally {
    await client.end();
  }
}

export async function withPostgres<T>(use: (address: string) => Promise<T>): Promise<T> {
  const [server, name] = [process.env.BATON_TEST_DATABASE_URL, `baton_bench_${randomBytes(6).toString("hex")}`];
  if (!server) throw new Error("This needs a Postgres server. Run it with npm run bench, which starts one.");
  await askPostgres(server, `CREATE DATABASE ${name}`);
  try {
    return await use(Object.assign(new URL(server), { pathname: name }).href);
  } finally {
    await askPostgres(server, `DROP DATABASE ${name} WITH (FORCE)`);
  }
}
