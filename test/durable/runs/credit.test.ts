// 1,000 real loans: Ulrike Grömping (2019), South German Credit, UCI Machine Learning Repository, CC BY 4.0.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { z } from "zod";
import { defineState, fact, openDatabase, output, parallel, workflow } from "../../../src/index.js";
import { outsideData, tempDir } from "../../support/files.js";

const dir = outsideData("south-german-credit");

const COLUMNS = {
  account: "laufkont",
  months: "laufzeit",
  history: "moral",
  amount: "hoehe",
  savings: "sparkont",
  employed: "beszeit",
  age: "alter",
  foreign: "gastarb",
  repaid: "kredit",
};

function readLoans() {
  const lines = readFileSync(join(dir, "SouthGermanCredit.asc"), "utf8").trim().split(/\r?\n/);
  const [header, ...rows] = lines.map((line) => line.trim().split(" "));
  return rows.map((row) =>
    Object.fromEntries(Object.entries(COLUMNS).map(([name, column]) => [name, Number(row[header.indexOf(column)])])),
  );
}

/** The screening rules, with no Baton in them. */
function plainVerdict({ account, months, history, amount, savings, employed }) {
  const strain = amount / months > 250;
  const score = account * 10 + savings * 3 + history * 5 + employed * 2 - Math.floor(months / 3) - (strain ? 5 : 0);
  const flags = [...(history < 2 ? ["past arrears"] : []), ...(strain ? ["high instalment"] : [])];
  if (score >= 50) return { verdict: "approved", decidedBy: "rules", score, flags };
  if (score < 35) return { verdict: "declined", decidedBy: "rules", score, flags };
  return {
    verdict: flags.length === 0 && amount <= 4000 ? "approved" : "declined",
    decidedBy: "officer",
    score,
    flags,
  };
}

const READS = {
  funds: ["account", "savings"],
  record: ["history", "employed"],
  burden: ["amount", "months"],
  total: ["fundsPoints", "recordPoints", "burdenPoints"],
  route: ["score"],
  approve: [],
  decline: [],
  officer: ["amount", "flags"],
};

/** With `changed`, a step has other reads and another body. */
function screening(saw, changed = {}) {
  const state = defineState({
    ...Object.fromEntries(
      Object.keys(COLUMNS).map((name) => [name, fact(z.int(), { sensitive: ["age", "foreign"].includes(name) })]),
    ),
    fundsPoints: output(z.int()),
    recordPoints: output(z.int()),
    burdenPoints: output(z.int()),
    flags: output(z.array(z.string()), { merge: "union" }),
    score: fact(z.int()),
    verdict: fact(z.enum(["approved", "declined"])),
    decidedBy: fact(z.string()),
  });
  const watched = (name, body) => (inputs) => {
    saw(name, inputs);
    return body(inputs);
  };
  const step = (name, writes, body) =>
    state.step(name, { reads: READS[name], writes, run: watched(name, body), ...changed[name] });
  const decide = (name, verdict) => step(name, ["verdict", "decidedBy"], () => ({ verdict, decidedBy: "rules" }));

  const funds = step("funds", ["fundsPoints"], ({ account, savings }) => ({ fundsPoints: account * 10 + savings * 3 }));
  const record = step("record", ["recordPoints", "flags"], ({ history, employed }) => ({
    recordPoints: history * 5 + employed * 2,
    flags: history <= 1 ? ["past arrears"] : [],
  }));
  const burden = step("burden", ["burdenPoints", "flags"], ({ amount, months }) => {
    const flags = amount > months * 250 ? ["high instalment"] : [];
    return { burdenPoints: Math.floor(months / 3) + flags.length * 5, flags };
  });
  const total = step("total", ["score"], (points) => ({
    score: points.fundsPoints + points.recordPoints - points.burdenPoints,
  }));
  const officer = state.human("officer", {
    reads: READS.officer,
    writes: ["verdict"],
    by: "decidedBy",
    question: "Lend?",
  });
  const route = state.branch("route", {
    reads: READS.route,
    choose: watched("route", ({ score }) => (score > 49 ? "good" : score > 34 ? "borderline" : "poor")),
    cases: { good: [decide("approve", "approved")], borderline: [officer], poor: [decide("decline", "declined")] },
  });
  return workflow({
    name: "screening",
    state,
    input: Object.keys(COLUMNS),
    result: ["verdict", "decidedBy", "score", "flags"],
    flow: [parallel(funds, record, burden), total, route],
  });
}

/** A lower instalment counts as high, except for those with savings, which the step did not read before. */
const STRICTER = {
  burden: {
    reads: ["amount", "months", "savings"],
    run: ({ amount, months, savings }) => {
      const flags = amount > months * (savings > 3 ? 300 : 200) ? ["high instalment"] : [];
      return { burdenPoints: Math.floor(months / 3) + flags.length * 5, flags };
    },
  },
};

test.skipIf(!dir)(
  "screens 1,000 real loans as the plain rules do, gives no step a field it did not declare, and backtests a new policy",
  { timeout: 600_000 },
  async () => {
    const loans = readLoans();
    expect([loans.length, loans.filter(({ repaid }) => repaid === 1).length]).toEqual([1000, 700]);
    const seen = {};
    const saw = (step, inputs) => {
      const key = `${step}(${Object.keys(inputs)})`;
      seen[key] = (seen[key] ?? 0) + 1;
    };
    const file = join(tempDir(), "runs.db");

    let db = await openDatabase(file);
    let runs = db.tenant("bank").runs(screening(saw));
    for (let from = 0; from < loans.length; from += 20)
      await Promise.all(loans.slice(from, from + 20).map((loan, at) => runs.start(loan, { id: `loan-${from + at}` })));
    await db.close();

    db = await openDatabase(file);
    runs = db.tenant("bank").runs(screening(saw));
    const waiting = [];
    for (
      let page = await runs.list({ status: "waiting" });
      ;
      page = await runs.list({ status: "waiting", cursor: page.cursor })
    ) {
      waiting.push(...page.runs);
      if (!page.cursor) break;
    }
    for (const run of waiting) {
      const [{ id, shown }] = run.waiting;
      saw("officer", shown);
      const verdict = shown.flags.length > 0 || shown.amount > 4000 ? "declined" : "approved";
      await runs.answer(run.id, id, { verdict }, { by: "officer" });
    }
    const results = [];
    for (const at of loans.keys()) {
      results.push((await runs.get(`loan-${at}`)).result);
      for (const { kind, step, input } of await runs.audit(`loan-${at}`))
        if (kind === "step") expect(Object.keys(input)).toEqual(READS[step]);
    }
    const backtest = await db
      .tenant("bank")
      .runs(screening(saw, STRICTER))
      .backtest("burden", { runCode: true, limit: 1000 });
    await db.close();

    // From the raw file: each loan whose flag the stricter policy raises or lowers.
    const flipped = loans.flatMap(({ amount, months, savings }, at) => {
      const [was, now] = [amount / months > 250, amount / months > (savings >= 4 ? 300 : 200)];
      return was === now ? [] : [[`loan-${at}`, now]];
    });
    const flagged = backtest.changed.filter(({ field }) => field === "flags");
    expect(flagged.map(({ runId, now }) => [runId, now.length > 0]).sort()).toEqual(flipped.sort());
    expect(backtest).toMatchObject({ cases: 1000, same: 1000 - flipped.length, failed: [] });
    expect([flipped.length, backtest.changed.length]).toEqual([90, 90 * 2]);

    const expected = loans.map(plainVerdict);
    expect(results).toEqual(expected);
    const count = (by, verdict) => expected.filter((each) => each.decidedBy === by && each.verdict === verdict).length;
    const ways = [
      count("rules", "approved"),
      count("rules", "declined"),
      count("officer", "approved"),
      count("officer", "declined"),
    ];
    expect(Math.min(...ways)).toBeGreaterThan(50);
    const calls = { approve: ways[0], decline: ways[1], officer: ways[2] + ways[3] };
    expect(seen).toEqual(
      Object.fromEntries(Object.entries(READS).map(([step, reads]) => [`${step}(${reads})`, calls[step] ?? 1000])),
    );
  },
);
