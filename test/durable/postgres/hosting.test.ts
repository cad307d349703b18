// What hosted servers put in the way: few rights, their own certificates, time limits and poolers.
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { chmodSync, readFileSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { TLSSocket } from "node:tls";
import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { freePort } from "../../../scripts/postgres-server.mjs";
import { openDatabase } from "../../../src/index.js";
import { newAddress, postgresUrl, reaches, sql, until } from "../../support/databases.js";
import { tempDir } from "../../support/files.js";
import { open, thrownBy } from "../../support/runs.js";
import { chain } from "../../support/worker-flows.js";

const changed = (address, parts) => Object.assign(new URL(address), parts).href;

async function expectWorkerToFinishRun(address) {
  const db = await open(address);
  await db.tenant("acme").runs(chain).start({ n: 1 }, { id: "r", wait: false });
  await db.work([chain], { context: { dir: tempDir() } });
  expect((await reaches(db.tenant("acme"), "r")).result.c.value).toBe(5);
  await db.close();
}

test("a user who may not create schemas is told which one to ask for, and then works in it", async () => {
  const [username, password] = [`baton_${randomBytes(6).toString("hex")}`, randomBytes(12).toString("hex")];
  await sql(postgresUrl, `CREATE ROLE ${username} LOGIN PASSWORD '${password}'`);
  onTestFinished(() => sql(postgresUrl, `DROP ROLE ${username}`));
  const owner = await newAddress();
  await sql(owner, `GRANT CREATE ON SCHEMA public TO ${username}`);
  const address = changed(owner, { username, password });
  expect((await thrownBy(() => openDatabase(address))).message).toContain("CREATE SCHEMA baton_pgboss");
  await sql(owner, `CREATE SCHEMA baton_pgboss AUTHORIZATION ${username}`);
  await expectWorkerToFinishRun(address);
});

test("a self-signed certificate is refused with two settings that work", async () => {
  const [server, dir] = [new URL(await newAddress()), tempDir()];
  const [key, cert] = [join(dir, "key.pem"), join(dir, "cert.pem")];
  const request =
    "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1,DNS:localhost";
  execFileSync("openssl", [...request.split(" "), "-keyout", key, "-out", cert], { stdio: "ignore" });
  // It agrees to the client's request for TLS, and passes the rest on in the clear.
  const front = createServer(async (socket) => {
    await once(socket, "data");
    socket.write("S");
    const secure = new TLSSocket(socket, { isServer: true, key: readFileSync(key), cert: readFileSync(cert) });
    pipeline(secure, connect(Number(server.port), server.hostname), secure, () => {});
  }).listen(0, "127.0.0.1");
  onTestFinished(() => void front.close());
  await once(front, "listening");
  const addressWith = (search) => changed(server, { host: `127.0.0.1:${front.address().port}`, search });

  const { message } = await thrownBy(() => openDatabase(addressWith("sslmode=require")));
  expect(message).toMatch(/self.signed.*sslrootcert=FILE.*sslmode=no-verify/);
  for (const setting of ["sslmode=no-verify", `sslmode=require&sslrootcert=${cert}`])
    expect(await (await open(addressWith(setting))).tenant("acme").list()).toEqual({ runs: [] });
});

test("a statement_timeout is named on opening, and retried after that", async () => {
  const address = await newAddress();
  await (await open(address)).close();
  const impatient = changed(address, { search: "options=-cstatement_timeout=1000" });
  const runs = (await open(impatient)).tenant("acme").runs(chain, { context: { dir: tempDir() } });
  const blocker = new pg.Client(address);
  await blocker.connect();
  await blocker.query("BEGIN; LOCK baton_format");
  const started = runs.start({ n: 1 });
  // The second wait outlasts the call's first try.
  for (const _ of [1, 2])
    expect((await thrownBy(() => openDatabase(impatient))).message).toMatch(/Raise statement_timeout/);
  await blocker.end();
  expect((await started).status).toBe("completed");
});

const pgbouncer = ["pgbouncer", "/usr/sbin/pgbouncer"].find((program) => !spawnSync(program, ["--version"]).error);

/** The address of a PgBouncer in transaction mode, which has one connection to the server. */
async function startPooler(address) {
  const { hostname, port, username, password } = new URL(address);
  const [dir, ownPort] = [tempDir(), await freePort()];
  chmodSync(dir, 0o755);
  const settings = `[databases]
* = host=${hostname} port=${port} user=${username} password=${password}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${ownPort}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 1`;
  writeFileSync(join(dir, "pgbouncer.ini"), `${settings}\n`);
  // It refuses to run as root.
  const user = process.getuid() === 0 ? ["--user=nobody"] : [];
  const pooler = spawn(pgbouncer, [...user, join(dir, "pgbouncer.ini")], { stdio: "ignore" });
  onTestFinished(() => void pooler.kill("SIGKILL"));
  const pooled = changed(address, { host: `127.0.0.1:${ownPort}` });
  await until(() => sql(pooled, "SELECT").catch(() => false), 20_000);
  return pooled;
}

test("behind PgBouncer with one server connection, runs work in the schema that baton_schema names", async ({
  skip,
}) => {
  skip(!pgbouncer, "PgBouncer is not installed");
  const address = await newAddress();
  const pooled = await startPooler(address);
  const refusal = async (search) => (await thrownBy(() => openDatabase(changed(pooled, { search })))).message;
  expect(await refusal("options=-csearch_path=staging")).toContain("baton_schema=NAME");
  expect(await refusal("baton_schema=My%20Staging")).toContain("Create the schema");

  await sql(address, 'CREATE SCHEMA "My Staging"');
  await expectWorkerToFinishRun(changed(pooled, { search: "baton_schema=My%20Staging" }));
  await expectWorkerToFinishRun(pooled);
  for (const schema of ['"My Staging"', "public"])
    expect(await sql(address, `SELECT status FROM ${schema}.baton_runs`)).toEqual([{ status: "completed" }]);
});

test.for([
  ["off", "on", "directly"],
  ["off", "on", "behind PgBouncer"],
  ["remote_apply", "remote_apply", "directly"],
  ["local", "local", "directly"],
])("under synchronous_commit=%s, Baton alone commits with %s, %s", async ([given, used, how], { skip }) => {
  skip(how !== "directly" && !pgbouncer, "PgBouncer is not installed");
  const direct = await newAddress();
  await (await open(direct)).close();
  await sql(
    direct,
    `ALTER DATABASE ${new URL(direct).pathname.slice(1)} SET synchronous_commit = ${given};
     ALTER TABLE baton_audit ADD COLUMN setting TEXT DEFAULT current_setting('synchronous_commit')`,
  );
  const address = how === "directly" ? direct : await startPooler(direct);
  await expectWorkerToFinishRun(address);
  expect(await sql(address, "SELECT DISTINCT setting FROM baton_audit")).toEqual([{ setting: used }]);
  expect(await sql(address, "SHOW synchronous_commit")).toEqual([{ synchronous_commit: given }]);
});
