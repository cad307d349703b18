// The same tests run on SQLite under `npm test`, and on Postgres under `npm run test:postgres`.
import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { onTestFinished, vi } from "vitest";
import { tempDir } from "./files.js";

export const postgresUrl =
  process.env.BATON_TEST_ENGINE === "postgres" ? process.env.BATON_TEST_DATABASE_URL : undefined;

/** Runs SQL as any other client of the database would, and gives the rows. */
export async function sql(address, text, values?) {
  if (!address.startsWith("postgres")) {
    const db = new (await import("better-sqlite3")).default(address);
    try {
      const statement = db.prepare(text);
      return statement.reader ? statement.all() : void statement.run();
    } finally {
      db.close();
    }
  }
  const client = new (await import("pg")).default.Client(address);
  await client.connect();
  try {
    return (await client.query(text, values)).rows;
  } finally {
    await client.end();
  }
}

export async function createPostgresDatabase(options = "") {
  const name = `baton_test_${randomBytes(6).toString("hex")}`;
  await sql(postgresUrl, `CREATE DATABASE ${name} ${options}`);
  const address = Object.assign(new URL(postgresUrl), { pathname: name }).href;
  return { address, drop: () => sql(postgresUrl, `DROP DATABASE ${name} WITH (FORCE)`) };
}

/** The address of an empty database, which is removed when the current test ends. */
export async function newAddress(options?, atEnd = onTestFinished) {
  if (!postgresUrl) return join(tempDir(atEnd), "runs.db");
  const { address, drop } = await createPostgresDatabase(options);
  atEnd(drop);
  return address;
}

export function until(check, timeout = 90_000) {
  return vi.waitUntil(check, { timeout, interval: 50 });
}

/** The run, once it has this status. */
export function reaches(runs, id, status = "completed") {
  return until(async () => {
    const run = await runs.get(id);
    return run.status === status && run;
  });
}
