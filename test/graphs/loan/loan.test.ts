import { execFile } from "node:child_process";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { openDatabase } from "langgraph-baton";
import { expect, onTestFinished, test } from "vitest";
import { loan } from "../../../graphs/loan/graph.js";
import sample from "../../../graphs/loan/sample.json" with { type: "json" };
import { root, tempDir } from "../../support/files.js";
import { answers, mockOpenAI, promptOf } from "../../support/mock-openai.js";

test("with a model, the agent that writes the offer is told nothing about the applicant", async () => {
  const fields = {
    applicantName: "Priya Raman",
    income: 1_800_000,
    employer: "Kestrel Freight Ltd",
    loanAmount: 500_000,
  };
  const { requests } = await mockOpenAI(answers({ ...fields, parsedFields: fields }), answers({ offer: "Good news." }));
  const db = await openDatabase(":memory:");
  onTestFinished(() => db.close());
  const runs = db.tenant("bank").runs(loan);
  const run = await runs.start({ ...sample, applicantId: "A-1002" });
  expect(run).toMatchObject({ offline: false, result: { offer: "Good news." } });
  expect(requests.map((request) => /Priya|Kestrel|A-1002/.test(promptOf(request)))).toEqual([true, false]);
});

test("npm start runs the demo twice, on the database that .env names", async () => {
  const cwd = tempDir();
  writeFileSync(join(cwd, ".env"), "BATON_DB=kept/loans.db\n");
  const args = [join(root, "scripts/start.mjs")];
  for (const _ of [1, 2]) {
    const { stdout, stderr } = await promisify(execFile)(process.execPath, args, { cwd });
    expect(stdout).toMatch(/Offer: .*approved.*writeOffer .* approvalDecision, loanAmount\n/s);
    expect(stderr).toBe("");
  }
  expect(readdirSync(cwd).sort()).toEqual([".env", "kept"]);
});
