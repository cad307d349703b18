import { expect, test } from "vitest";
import { redactAudit, redactRun } from "../../../src/index.js";
import { renderReport } from "../../../src/tooling/insight/report/report.js";
import { claims } from "../../agents/fixtures/claims.js";
import { open } from "../../support/runs.js";
import { projectFrom } from "./bundled.js";

test("the command edits a call and names the next by its id, and the report says who let what run", async () => {
  const { baton, db } = projectFrom("claims", "claims");
  const runs = (await open(db)).tenant("default").runs(claims);
  await runs.start({ pin: 73 }, { id: "C" });
  const edited = await baton("answer", "C", "--by", "kim", "--set", "action=edit", "--set", "args.amount=50");
  const paused = await runs.get("C");
  expect(edited.stdout).toMatch(/Approve refund.*amount\W+600.*"reject"/s);
  expect(edited.stdout).toContain(`--question ${paused.waiting[0].id} --value '{"action":"accept"}'`);
  expect(redactRun(paused, await runs.audit("C")).waiting[0].shown).toEqual({
    tool: "refund",
    args: { pin: "[sensitive]", amount: 600 },
  });

  const run = await runs.answer("C", paused.waiting[0].id, { action: "reject", reason: "Too much" }, { by: "lee" });
  expect(run.result.paid).toEqual(["5 x1", "50 x1", "rejected"]);
  const entries = await runs.audit("C");
  expect(JSON.stringify(redactAudit(entries))).not.toContain('"pin":73');
  const report = await renderReport({ run, entries, verdict: await runs.verify("C") });
  expect(report).toMatch(/kim<\/strong> edited.*approved by kim.*lee<\/strong> rejected.*600/s);
  expect(report).toMatch(/settle<\/span> <span class="badge completed">.*2 tool calls/);
});
