import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { tempDir } from "../../support/files.js";
import { effectsIn, processes } from "../../support/processes.js";
import { entriesOf, open, thrownBy } from "../../support/runs.js";
import { payment } from "../runs/fixtures/workflows.js";

const startProcess = processes();
const RACES = 20;
const until = (check) => vi.waitFor(check, { timeout: 60_000, interval: 20 });

async function setUp(count, options?) {
  const database = join(tempDir(), "runs.db");
  const runs = (await open(database)).tenant("acme").runs(payment, { context: { database } });
  const others = await Promise.all(Array.from({ length: count }, () => startProcess(options)));
  await Promise.all(others.map((other) => other.call("open", database)));
  const effects = (run, step) => effectsIn(database).filter((effect) => effect.run === run && effect.step === step);
  return { runs, others, effects, letGo: () => writeFileSync(`${database}.go`, "") };
}

/** Has another process approve a run and stay in its payment step. */
async function paying({ runs, others: [owner], effects }) {
  const { waiting } = await runs.start({ run: "1", hold: "pay" }, { id: "1" });
  const call = owner.attempt("payment", "answer", "1", waiting[0].id, { approved: true });
  await until(() => expect(effects("1", "pay")).toHaveLength(1));
  return { owner, call };
}

describe("a run has one owner", () => {
  test("who is replaced at once when it dies, and whose step runs again with the same key", async () => {
    const world = await setUp(1);
    const { runs, effects, letGo } = world;
    const { owner } = await paying(world);
    await until(async () => expect((await runs.get("1")).progress.running).toEqual(["pay"]));
    for (const call of [runs.resume, runs.erase, runs.rerun])
      expect((await thrownBy(() => call("1"))).code).toBe("busy");
    await owner.stop();
    letGo();
    expect((await runs.resume("1")).result).toEqual({ outcome: "paid", approver: "anonymous" });
    const [first, second] = effects("1", "pay");
    expect([second.key, effects("1", "prepare").length]).toEqual([first.key, 1]);
  });

  test.runIf(process.platform === "linux")("who counts as dead even before its parent has collected it", async () => {
    const world = await setUp(1, { shell: '"$@" & exec sleep 600' });
    const { owner } = await paying(world);
    process.kill(owner.pid, "SIGKILL");
    await until(() => expect(readFileSync(`/proc/${owner.pid}/stat`, "utf8")).toMatch(/\) Z /));
    world.letGo();
    expect((await world.runs.resume("1")).status).toBe("completed");
  });

  test("who keeps it through a long step, but is replaced once it stalls, and writes nothing when it wakes", async () => {
    const [slow, stalled] = await Promise.all([setUp(1), setUp(1)]);
    const working = await paying(slow);
    const { owner, call } = await paying(stalled);
    const { runs, effects, letGo } = stalled;
    // It stops itself: stopped inside a write, it would hold SQLite's lock on the whole file.
    owner.attempt("stall");
    await until(() => expect(String(execFileSync("ps", ["-o", "stat=", "-p", `${owner.pid}`]))).toContain("T"));
    letGo();
    expect((await thrownBy(() => runs.resume("1"))).code).toBe("busy");
    const finished = await until(() => runs.resume("1"));
    const audit = await runs.audit("1");

    owner.child.kill("SIGCONT");
    expect((await call).error).toMatchObject({ code: "busy", message: expect.stringContaining("taken over") });
    expect([await runs.get("1"), await runs.audit("1"), (await runs.verify("1")).ok]).toEqual([finished, audit, true]);
    expect(effects("1", "notify").map(({ pid }) => pid)).toEqual([process.pid]);

    expect((await thrownBy(() => slow.runs.resume("1"))).code).toBe("busy");
    slow.letGo();
    expect((await working.call).value.status).toBe("completed");
  });

  test("whom a cancel from another process stops", async () => {
    const world = await setUp(1);
    const { runs, effects } = world;
    const { call } = await paying(world);
    expect((await runs.cancel("1")).status).toBe("cancelled");
    expect((await call).value).toMatchObject({ status: "cancelled", progress: { running: [] } });
    expect([effects("1", "notify"), (await runs.audit("1")).at(-1).status, (await runs.verify("1")).ok]).toEqual([
      [],
      "cancelled",
      true,
    ]);
    expect((await thrownBy(() => runs.resume("1"))).code).toBe("not_waiting");
  });
});

test(`one of four processes wins each of ${RACES} races to start, resume, answer, and approve or reject`, async () => {
  const { runs, others, effects } = await setUp(4);
  const race = (argsOf) => Promise.all(others.map((other, at) => other.attempt("payment", ...argsOf(at))));
  const expectRefused = (outcomes, codes) => {
    for (const { value, error } of outcomes) if (!value) expect(codes).toContain(error.code);
  };
  const expectOnce = async (id, steps) => {
    for (const step of steps) expect(effects(id, step), `${id} ${step}`).toHaveLength(1);
    expect((await runs.verify(id)).ok).toBe(true);
  };
  const winners = new Set();
  for (let round = 0; round < RACES; round += 1) {
    const [same, differing, resumed] = ["same", "differing", "resumed"].map((kind) => `${kind} ${round}`);
    expectRefused(await race(() => ["start", { run: same }, { id: same }]), []);
    const starts = await race((at) => ["start", { run: differing, bytes: at }, { id: differing }]);
    expect(starts.map(({ error }) => error?.code).sort()).toEqual(["id_taken", "id_taken", "id_taken", undefined]);

    for (const id of [same, differing]) {
      const [question] = (await runs.get(id)).waiting;
      const approves = (at) => id === same || (at + round) % 2 === 0;
      const answers = await race((at) => ["answer", id, question.id, { approved: approves(at) }, { by: `${at}` }]);
      expectRefused(answers, ["busy", "not_waiting"]);
      const winner = answers.findIndex(({ value }) => value);
      expect(answers.filter(({ value }) => value)).toHaveLength(1);
      expect((await runs.get(id)).result).toEqual({
        outcome: approves(winner) ? "paid" : "declined",
        approver: `${winner}`,
      });
      expect(await entriesOf(runs, { id }, "answer")).toMatchObject([{ by: `${winner}` }]);
      await expectOnce(id, ["prepare", "pay", "notify"]);
      winners.add(winner);
    }

    const { waiting } = await runs.start({ run: resumed }, { id: resumed });
    await runs.answer(resumed, waiting[0].id, { approved: true }, { wait: false });
    expectRefused(await race(() => ["resume", resumed]), ["busy"]);
    expect((await runs.get(resumed)).status).toBe("completed");
    await expectOnce(resumed, ["pay", "notify"]);
  }
  expect(winners.size, "the races were real").toBeGreaterThan(1);
});

test("eight processes can create and use one new file together", async () => {
  const others = await Promise.all(Array.from({ length: 8 }, () => startProcess()));
  for (let round = 0; round < 10; round += 1) {
    const database = join(tempDir(), "new", "runs.db");
    await Promise.all(
      others.map(async (other, at) => {
        await other.call("open", database);
        await other.call("payment", "start", { run: `${at}` });
        await other.call("close");
      }),
    );
    expect((await (await open(database)).tenant("acme").list({ status: "waiting" })).runs).toHaveLength(8);
  }
});
