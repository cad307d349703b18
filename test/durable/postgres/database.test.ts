import { inspect } from "node:util";
import pg from "pg";
import { expect, test } from "vitest";
import { freePort } from "../../../scripts/postgres-server.mjs";
import { openDatabase } from "../../../src/index.js";
import { newAddress, reaches, sql } from "../../support/databases.js";
import { tempDir } from "../../support/files.js";
import { open, thrownBy } from "../../support/runs.js";
import { chain, paused } from "../../support/worker-flows.js";

const SECRET = "hunter2-Zq9";
const later = (id) => ({ id, wait: false });
const relations = (address) => sql(address, "SELECT oid::regclass::text FROM pg_class WHERE oid > 16383 ORDER BY 1");
const jobs = async (address) => (await sql(address, "SELECT FROM baton_pgboss.job")).length;

test("many connections can open an empty database together, by either scheme", async () => {
  const address = await newAddress();
  const spellings = [address, `${address.replace(/^postgres(ql)?:/, "postgresql:")}\n`];
  const all = await Promise.all(Array.from({ length: 8 }, (_, at) => open(spellings[at % 2])));
  await Promise.all(
    all.map((db, n) =>
      db
        .tenant("acme")
        .runs(chain)
        .start({ n }, later(`r${n}`)),
    ),
  );
  expect((await all[0].tenant("acme").list()).runs).toHaveLength(8);
  expect(pg.types.getTypeParser(pg.types.builtins.INT8)("1")).toBe("1");
});

test.each([
  ["a foreign table", false, "CREATE TABLE baton_runs (id int)", /baton_runs that is not Baton's/],
  ["a foreign format table", false, "CREATE TABLE baton_format (name text)", /not Baton's/],
  ["a newer format", true, "UPDATE baton_format SET version = 99", /format 99.*Upgrade/],
  ["a table missing", true, "DROP TABLE baton_writes", /no table baton_writes/],
])("a database with %s is refused untouched", async (_, created, change, message) => {
  const address = await newAddress();
  if (created) await (await open(address)).close();
  await sql(address, change);
  const before = await relations(address);
  expect(await thrownBy(() => openDatabase(address))).toMatchObject({
    code: "invalid_database",
    message: expect.stringMatching(message),
  });
  expect(await relations(address)).toEqual(before);
});

test("a database that cannot hold all text is refused", async () => {
  const address = await newAddress("ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0");
  expect((await thrownBy(() => openDatabase(address))).message).toMatch(/LATIN1.*UTF8/);
});

test("two schemas of one database, beside other tables, share neither runs nor jobs", async () => {
  const address = await newAddress();
  await sql(address, "CREATE TABLE customers (id int); CREATE SCHEMA staging");
  const staging = new URL(address);
  staging.searchParams.set("options", "-csearch_path=staging");
  staging.searchParams.set("pool_size", "1");
  const both = [await open(address), await open(staging.href)];
  for (const [n, db] of both.entries()) await db.tenant("acme").runs(chain).start({ n }, later("r"));
  for (const [n, db] of both.entries()) {
    expect((await db.tenant("acme").get("r")).status).toBe("queued");
    await db.work([chain], { context: { dir: tempDir() } });
    expect((await reaches(db.tenant("acme"), "r")).result.c.value).toBe(3 * n + 2);
  }
});

test("the audit and its values cannot be truncated", async () => {
  const address = await newAddress();
  await open(address);
  for (const table of ["baton_audit", "baton_values"])
    await expect(sql(address, `TRUNCATE ${table}`)).rejects.toThrow(/append-only/);
});

test("a run and its job are recorded together or not at all", async () => {
  const address = await newAddress();
  const runs = (await open(address)).tenant("acme").runs(chain);
  await sql(address, "ALTER TABLE baton_pgboss.job ADD CONSTRAINT closed CHECK (false)");
  expect((await thrownBy(() => runs.start({ n: 1 }, later("r")))).code).toBe("storage_failed");
  expect((await runs.list()).runs).toEqual([]);
  await sql(address, "ALTER TABLE baton_pgboss.job DROP CONSTRAINT closed");
  await runs.start({ n: 1 }, later("r"));
  await runs.start({ n: 1 }, later("r"));
  expect(await jobs(address)).toBe(1);
});

test("no job is left of a run that is erased, cancelled, finished or waiting", async () => {
  const address = await newAddress();
  const [db, context] = [await open(address), { dir: tempDir() }];
  const runs = db.tenant("acme").runs(chain, { context });
  for (const id of ["erased", "cancelled", "resumed", "worked"]) await runs.start({ n: 1 }, later(id));
  await db.tenant("acme").runs(paused).start({ n: 1 }, later("waiting"));
  await runs.erase("erased");
  await runs.cancel("cancelled");
  await runs.resume("resumed");
  expect(await jobs(address)).toBe(2);
  await db.work([chain, paused], { context });
  await reaches(runs, "worked");
  await reaches(db.tenant("acme"), "waiting", "waiting");
  expect(await jobs(address)).toBe(0);
});

test.each([
  ["no server", (host) => `postgres://ada:${SECRET}@${host}/runs`, /ECONNREFUSED.*server is running/],
  ["the password as a parameter", (host) => `postgres://ada@${host}/runs?password=${SECRET}`, /ECONNREFUSED/],
  ["an @ in the password", (host) => `postgres://ada:a@${SECRET}@${host}/runs`, /ECONNREFUSED/],
  ["a / in the password", (host) => `postgres://${host}/${SECRET}@${host}/runs`, /percent-encode/],
  ["a ? in the password", (host) => `postgres://${host}?${SECRET}@${host}/runs`, /percent-encode/],
  ["a # in the password", (host) => `postgres://ada:${SECRET}#1@${host}/runs`, /percent-encode/],
  ["a port that is no number", (host) => `postgres://ada:${SECRET}@${host}x/runs`, /cannot be read/],
  ["a missing certificate", (host) => `postgres://ada:${SECRET}@${host}/runs?sslrootcert=absent.pem`, /certificate/],
  ["a pool of no size", (host) => `postgres://ada:${SECRET}@${host}/runs?pool_size=0`, /pool_size/],
])("an address with %s is explained without its password", async (_, addressOf, message) => {
  const error = await thrownBy(async () => openDatabase(addressOf(`127.0.0.1:${await freePort()}`)));
  expect(error).toMatchObject({ name: "BatonError", message: expect.stringMatching(message) });
  expect(inspect(error, { depth: null, showHidden: true })).not.toContain(SECRET);
});

test("a wrong login or database name is explained without the password", async () => {
  const address = await newAddress();
  const login = await thrownBy(() =>
    openDatabase(Object.assign(new URL(address), { username: "nobody_at_all", password: SECRET }).href),
  );
  expect(login.message).toMatch(/Check the user and the password/);
  expect(inspect(login, { depth: null, showHidden: true })).not.toContain(SECRET);
  const name = await thrownBy(() => openDatabase(Object.assign(new URL(address), { pathname: "baton_absent" }).href));
  expect(name.message).toMatch(/"baton_absent" does not exist. Create the database/);
});

test("queued runs are not lost when a restore leaves out the jobs", async () => {
  const address = await newAddress();
  const before = await open(address);
  for (let n = 0; n < 20; n++)
    await before
      .tenant("acme")
      .runs(chain)
      .start({ n }, later(`r${n}`));
  await before.close();
  await sql(address, "DROP SCHEMA baton_pgboss CASCADE");
  const db = await open(address);
  await db.work([chain], { context: { dir: tempDir() } });
  for (let n = 0; n < 20; n++) expect((await reaches(db.tenant("acme"), `r${n}`)).result.c.value).toBe(3 * n + 2);
});

test("close() answers the calls that are waiting for a connection", async () => {
  const db = await open(await newAddress());
  const lists = Array.from({ length: 30 }, () => db.tenant("acme").list());
  await db.close();
  expect(await Promise.all(lists)).toEqual(lists.map(() => ({ runs: [] })));
});
