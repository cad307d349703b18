import { join } from "node:path";
import { expect, test } from "vitest";
import { open } from "../../support/runs.js";
import { projectFrom } from "./bundled.js";
import { triageUpTo } from "./fixtures/triage.js";

const IBAN = "DE02120300000000202051";

test("backtest shows what changed with secrets masked, gates on --max-changed, and finds unneeded reads", async () => {
  const { baton, dir } = projectFrom("triage", "claims");
  const file = join(dir, "past.db");
  const runs = (await open(file)).tenant("default").runs(triageUpTo(1000), { model: "offline" });
  for (const amount of [50, 200, 900])
    await runs.start({ amount, story: "A long tale. ".repeat(20), iban: IBAN }, { id: `c${amount}` });
  const backtest = (...flags) => baton("backtest", "claims", "triage", "--db", file, "--model", "offline", ...flags);
  const two = ["--id", "c50", "--id", "c200"];
  const [failing, past, ablated] = await Promise.all([
    backtest("--max-changed", "9"),
    backtest(...two, "--max-changed", "0", "--ignore", "code", "--json"),
    backtest(...two, "--max-changed", "1", "--ablate"),
  ]);

  expect([failing.status, past.status, ablated.status]).toEqual([1, 1, 0]);
  expect(failing.stdout).toMatch(/c200 +triage +verdict +"pay \[sensitive\]" +"hold \[sensitive\]"/);
  expect(failing.stdout).toMatch(
    /c900 +step_failed .*Too much for \[sensitive\].*3 cases: 1 same, 1 changed, 1 failed/s,
  );
  expect(failing.stderr).toMatch(/Backtesting triage.*1 case failed, so --max-changed cannot pass/s);
  expect(past.json()).toEqual({
    ...{ cases: 2, same: 1, usage: { input: 0, output: 0 }, failed: [] },
    changed: [{ runId: "c200", step: "triage", field: "verdict", was: "pay [sensitive]", now: "hold [sensitive]" }],
  });
  expect(ablated.stdout).toMatch(/nothing withheld: 2 cases: 1 same.*amount +1 of 2.*story +0 of 2.*iban +1 of 2/s);
  expect(ablated.stdout).toMatch(/Never changed an answer: "story"\. Dropping it would save about 1\d\d tokens/);
  expect(failing.stdout + ablated.stdout).not.toMatch(/DE02|code-/);
});
