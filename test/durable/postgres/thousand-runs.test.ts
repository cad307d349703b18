import { expect, test } from "vitest";
import { sql, until } from "../../support/databases.js";
import { restartable } from "../../support/restartable.js";
import { open } from "../../support/runs.js";
import { chain } from "../../support/worker-flows.js";
import { fleet } from "../../support/workers.js";

const RUNS = Number(process.env.BATON_TEST_RUNS ?? 1000);
const LONG = 600_000;

test(`${RUNS} runs of 10 tenants finish on 3 workers, through kills and a restart, and no finished step runs twice`, {
  timeout: LONG,
}, async () => {
  const server = await restartable();
  const { launch, executions } = fleet(server.url);
  // These four are the first to open the database.
  const [db, ...workers] = await Promise.all([open(server.url), launch(), launch(), launch()]);
  const tenants = Array.from({ length: 10 }, (_, at) => db.tenant(`tenant ${at}`).runs(chain));
  const queueing = Promise.all(
    tenants.map(async (runs, at) => {
      for (let n = at; n < RUNS; n += 10) await runs.start({ n }, { id: `r${n}`, wait: false });
    }),
  );

  const killed = [];
  const progress = (share) => until(() => executions().length >= RUNS * 3 * share, LONG);
  const replace = async (at) => {
    killed.push(workers[at].pid);
    await workers[at].end("SIGKILL");
    workers[at] = await launch();
  };
  await progress(0.1);
  await replace(0);
  await progress(0.3);
  await server.stop("immediate");
  await server.start();
  await progress(0.5);
  await replace(1);
  await progress(0.7);
  await replace(2);
  await queueing;
  for (const runs of tenants) {
    await until(
      async () => (await runs.list({ limit: RUNS })).runs.every(({ status }) => status === "completed"),
      LONG,
    );
  }

  // A run is queued at epoch 1 and taken at 2, so these are the ones that the kills caught.
  expect((await sql(server.url, "SELECT FROM baton_runs WHERE epoch > 2")).length).toBeGreaterThan(0);
  const byRun = Map.groupBy(executions(), ({ n }) => n);
  for (let n = 0; n < RUNS; n++) {
    const [runs, id] = [tenants[n % 10], `r${n}`];
    const [{ result }, verdict, audit] = await Promise.all([runs.get(id), runs.verify(id), runs.audit(id)]);
    expect([result.c.value, verdict.ok]).toEqual([3 * n + 2, true]);
    expect(audit.map(({ kind, step }) => step ?? kind)).toEqual(["start", "a", "b", "c", "end"]);
    for (const step of ["a", "b", "c"]) {
      const tries = byRun.get(n).filter((each) => each.step === step);
      // Nothing ran after the execution that was recorded, and any before it was cut short by a kill.
      expect(tries.pop().execution).toBe(result[step].execution);
      for (const { pid } of tries) expect(killed).toContain(pid);
    }
  }
  for (const worker of workers) {
    expect(await worker.end("SIGTERM")).toBe(0);
    expect(worker.output()).not.toContain(new URL(server.url).password || "no password");
  }
});
