// Real processes that die. The simulation covers a crash on either side of every write, so a few suffice here.
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { tempDir } from "../../support/files.js";
import { effectsIn, processes } from "../../support/processes.js";
import { open } from "../../support/runs.js";

const startProcess = processes();
const SCALE = Number(process.env.BATON_TEST_SCALE ?? 1);
const KILLS = 12 * SCALE;
const SEED = Number(process.env.BATON_TEST_SEED ?? 4);

/** All that a caller can see of a run's work, leaving out times and the order of parallel steps. */
async function workOf(tenant, id) {
  const { status, result, decisions, openIssues, progress } = await tenant.get(id);
  const entries = (await tenant.audit(id)).map(({ kind, step, field, choice }) => [kind, step, field, choice].join());
  const { ok } = await tenant.verify(id);
  return { status, result, decisions, openIssues, completed: progress.completed.sort(), entries: entries.sort(), ok };
}

/** Has a process finish every run, compares each with an undisturbed one, and gives the steps that had to run again. */
async function expectFinishedBy(survivor, file) {
  const calm = join(tempDir(), "calm.db");
  await survivor.call("open", file);
  await survivor.call("mazes", { until: 0 });
  await survivor.call("open", calm);
  await survivor.call("mazes", { until: 1 });

  const expected = await workOf((await open(calm)).tenant("acme"), "0");
  const steps = expected.entries.filter((entry) => entry.startsWith("step"));
  expect(expected).toMatchObject({ status: "completed", ok: true });
  expect([steps.length, new Set(steps).size]).toEqual([25, 25]);
  const tenant = (await open(file)).tenant("acme");
  const { runs } = await tenant.list({ limit: 1000 });
  for (const { id } of runs) expect(await workOf(tenant, id), `run ${id}`).toEqual(expected);

  const [finished, keys, interrupted] = [new Set(), new Map(), []];
  for (const { run, step, key, finished: done } of effectsIn(file)) {
    const execution = `${run} ${step ?? done}`;
    if (done) finished.add(execution);
    else {
      expect(finished.has(execution), `${execution} ran again after it had finished`).toBe(false);
      if (keys.has(execution)) interrupted.push(step);
      expect(key, execution).toBe(keys.get(execution) ?? key);
      keys.set(execution, key);
    }
  }
  expect(new Set(keys.values()).size).toBe(runs.length * 21);
  return interrupted;
}

test(`loses nothing and repeats no finished step over ${KILLS} kills at random moments`, {
  timeout: 900_000,
}, async () => {
  const file = join(tempDir(), "runs.db");
  const moments = fc.sample(fc.noBias(fc.nat(9999)), {
    seed: SEED,
    numRuns: KILLS,
  });
  let next = startProcess();
  for (const [kill, moment] of moments.entries()) {
    const victim = await next;
    next = startProcess();
    await victim.call("open", file);
    // Half die between two SQL statements, and half wherever the signal finds them after some step starts or ends.
    let events = 1 + (moment % 40);
    if (kill % 2) victim.child.on("message", ({ event }) => event && --events === 0 && victim.stop());
    const statements = kill % 2 ? 0 : 1 + (moment % (kill % 4 ? 250 : 40));
    expect(await victim.attempt("mazes", { until: Number.POSITIVE_INFINITY, statements })).toEqual({ died: true });
  }
  const interrupted = await expectFinishedBy(await next, file);
  expect(new Set(interrupted).size, "kills landed in many different steps").toBeGreaterThan(Math.min(10, KILLS / 4));
});

test("loses nothing and repeats no finished step when the disk fills at any point", async () => {
  const file = join(tempDir(), "runs.db");
  for (let blocks = 600; blocks < 600 + 3200 * SCALE; blocks += 630) {
    const cramped = await startProcess({ shell: `ulimit -f ${blocks} && exec "$@"` });
    await cramped.call("open", file);
    const { error } = await cramped.attempt("mazes", { until: Number.POSITIVE_INFINITY });
    expect(error).toMatchObject({ code: "storage_failed", message: expect.stringContaining("disk may be full") });
    // It is still alive, so no failed write went unhandled.
    await cramped.call("payment", "list");
    await cramped.stop();
  }
  expect((await expectFinishedBy(await startProcess(), file)).length).toBeGreaterThan(0);
});
