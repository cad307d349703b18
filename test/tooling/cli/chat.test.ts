import { expect, test } from "vitest";
import { answers, calls, mockOpenAI, says } from "../../support/mock-openai.js";
import { hasExample, projectFrom, projectOfExample, start } from "./bundled.js";

test.skipIf(!hasExample("support"))("streams replies, asks for approvals, and goes on with a run", async () => {
  const refund = calls(["issue_refund", { orderId: "A-1002", amount: 240 }]);
  const mock = await mockOpenAI(
    answers({ desk: "billing" }, { reply: "One moment." }),
    refund,
    says("I refunded half."),
  );
  const { dir } = projectOfExample("support");
  const chat = (stdin, ...flags) => start(dir, ["chat", "support", ...flags], { stdin }).ended;

  const first = await chat("\uFEFFRefund me.\r\nyes, but less\r\nedit amount=lots\r\nedit amount=120\r\n", "--id", "S");
  expect(first.stdout).toBe(
    "triage: One moment.\nbilling: I refunded half.\nRun S is waiting. Go on with:\n  npx baton chat support --run S\n",
  );
  expect(first.stderr).toMatch(/"amount":240.*Type "accept".*expected number/s);
  expect([first.status, mock.requests[0].stream, mock.requests[0].messages.at(-1).content]).toEqual([
    3,
    true,
    "Refund me.",
  ]);
  expect(mock.requests[2].messages.at(-1).content).toContain('"refunded":120');

  const second = await chat("/done\n", "--run", "S");
  expect(second.stdout).toMatch(
    /^you: Refund me.\ntriage: One moment.\nbilling: I refunded half.\nRun S of support has completed/,
  );
  expect([second.status, second.stdout.includes("toolCalls"), mock.requests.length]).toEqual([0, false, 3]);
});

test("keeps what is said as text, masks secrets, and asks any other question field by field", async () => {
  const { dir } = projectFrom("chat", "parrot");
  const stdin = "@langgraph.json \u001b[2J\n/done Bye\n9\n\n4\n@langgraph.json\n";
  const { status, stdout, stderr } = await start(dir, ["chat", "parrot"], { stdin }).ended;
  expect(stdout).toMatch(/^echo: @langgraph.json \\u001b\[2J\n {2}you> \[sensitive\]\necho: Bye\n/);
  expect(stdout).toContain("stars: 4\n  note: @langgraph.json");
  expect(stderr).toMatch(/How was it\?.*"stars": Too big/s);
  expect([status, (stdout + stderr).includes("\u001b")]).toEqual([0, false]);
});
