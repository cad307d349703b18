import { execFile } from "node:child_process";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { runsOf } from "../../support/runs.js";
import { bin, projectOf, start } from "./bundled.js";
import { quick, sample } from "./fixtures/workflows.js";

/** Types the last command that the output suggests into a real shell. */
async function follow(dir, output, extra = "") {
  const suggested = output.match(/npx baton .*/g).at(-1);
  const line = `${suggested.replace("npx baton", `"${process.execPath}" "${bin}"`)} ${extra}`;
  const { stdout } = await promisify(execFile)("bash", ["-c", line], { cwd: dir });
  return stdout;
}

test("a waiting run prints a command that finishes it, whatever its id, tenant, database and graph", async () => {
  const { dir, baton } = projectOf("order", "mall");
  const paused = await baton("--tenant", "a b", "run", "mall", "--id", "it's $HOME\u001b", "--db", "my runs.db");
  expect(paused.status).toBe(3);
  expect(paused.stdout).toContain("approve asks: Buy it?\n  item: lamp\n  price: 4");
  expect(paused.stderr).toMatch(/✓ quote.*approve \(waiting\)/s);

  const run = JSON.parse(await follow(dir, paused.stdout, "--by Ada --json"));
  expect(run).toMatchObject({ id: "it's $HOME\u001b", tenant: "a b", status: "completed" });
  expect(run.result).toEqual({ receipt: "lamp for 4 at the mall", approver: "Ada", card: "[sensitive]" });
});

test("a failed run exits 1 without the sensitive value, and the suggested command finishes it", async () => {
  const { dir, baton, write } = projectOf("quick");
  write("declined", "");
  const failed = await baton("run", "quick");
  expect(failed.status).toBe(1);
  expect(failed.stdout).toContain("The card [sensitive] was declined.");
  expect(failed.stdout + failed.stderr).not.toContain("4111");
  rmSync(join(dir, "declined"));
  expect(await follow(dir, failed.stdout)).toContain("receipt: lamp for 4 at the corner shop");
});

test("lists several open questions, refuses a wrong answer, and takes the last one without --question", async () => {
  const { dir, baton, write } = projectOf("twice");
  const { waiting } = (await baton("run", "twice", "--id", "T", "--json")).json();
  const unsure = await baton("answer", "T", "--value", '{"ok":true}');
  expect(unsure.status).toBe(2);
  for (const { id } of waiting) expect(unsure.stderr).toContain(`--question ${id}`);

  const wrong = await baton("answer", "T", "--question", waiting[0].id, "--value", '{"ok":"yes"}', "--json");
  expect([wrong.status, wrong.json().error.code]).toEqual([2, "invalid_answer"]);
  write("no.json", Buffer.from('\ufeff{ "ok": false }\r\n', "utf16le"));
  expect((await baton("answer", "T", "--question", waiting[0].id, "--value", "@no.json")).status).toBe(3);
  const done = await start(dir, ["answer", "T", "--value", "-", "--json"], { stdin: '{"legal":true}' }).ended;
  expect([done.status, done.json().result]).toEqual([0, { ok: false, legal: true }]);
});

test("reads standard input, lays --set over it, and reruns with one nested value changed", async () => {
  const { dir, baton } = projectOf("quick");
  const stdin = Buffer.from(
    '\ufeff{"item":"x","card":"5500-0000","address":{"city":"Zürich","postcode":"8001"}}',
    "utf16le",
  );
  const first = await start(dir, ["run", "quick", "--input", "-", "--set", "item=007", "--id", "Q", "--json"], {
    stdin,
  }).ended;
  expect(first.json().result.receipt).toBe("007 for 3 at the corner shop");

  const again = await baton("rerun", "Q", "--set", "address.postcode=0800", "--from", "pay", "--json");
  expect(again.json()).toMatchObject({ rerunOf: "Q", result: { address: { city: "Zürich", postcode: "0800" } } });
  expect(again.stderr).toMatch(/quote \(reused\).*pay \(\d/s);
});

test("prints one whole JSON document to a slow reader, and is quiet when the reader leaves", async () => {
  const { dir } = projectOf("large");
  const slow = start(dir, ["run", "large", "--id", "L", "--json"]);
  slow.child.stdout.pause();
  await slow.says("✓ dump");
  slow.child.stdout.resume();
  const { result } = (await slow.ended).json();
  expect(result.odd).toEqual({ at: "1970-01-01T00:00:00.000Z", big: "1180591620717411303424", bytes: "AQID" });
  expect(result.receipt).toHaveLength(3_000_000);

  const left = start(dir, ["audit", "L", "--json"]);
  left.child.stdout.once("data", () => left.child.stdout.destroy());
  expect(await left.ended).toMatchObject({ status: 0, stderr: "" });
});

test("Ctrl-C leaves the run resumable and says how", async () => {
  const { dir, write } = projectOf("quick");
  write("busy", "");
  const running = start(dir, ["run", "quick", "--json"]);
  await running.says("… pay");
  running.child.kill("SIGINT");
  const stopped = await running.ended;
  expect([stopped.status, stopped.json().status]).toEqual([130, "queued"]);

  rmSync(join(dir, "busy"));
  const resume = stopped.stderr.match(/npx baton resume .*/)[0];
  expect(JSON.parse(await follow(dir, resume, "--json")).progress.completed).toEqual(["quote", "pay"]);
});

test("a stray error in a step's code still gives one JSON document and the way to go on", async () => {
  const crashed = await projectOf("crash").baton("run", "crash", "--id", "C", "--json");
  expect(crashed.status).toBe(1);
  expect(crashed.json().error).toEqual({ code: "crashed", message: expect.stringContaining("nobody awaited this") });
  expect(crashed.stderr).toContain("npx baton resume C");
});

test("a worker finishes a queued run with its graph's context, and exits 0 on SIGTERM once the step ends", async () => {
  const { dir, baton, write } = projectOf("market", "mall", "absent");
  write("busy", "");
  const queued = await baton("run", "market", "--no-wait", "--id", "W", "--tenant", "acme");
  expect(queued.status).toBe(0);
  expect(queued.stdout).toContain("npx baton resume W --graph market --tenant acme");

  const worker = start(dir, ["worker", "--concurrency", "2"]);
  await worker.says('Worker ready: serving "quick" and "order"');
  await worker.says("W  … pay");
  worker.child.kill("SIGTERM");
  await worker.says("Stopping");
  rmSync(join(dir, "busy"));
  expect(await worker.ended).toMatchObject({ status: 0, stderr: expect.stringContaining('no export "absent"') });
  const run = (await baton("resume", "W", "--tenant", "acme", "--json")).json();
  expect(run.result.receipt).toBe("lamp for 4 at the market");
});

test("a second SIGTERM aborts a worker's steps, hands their runs back and exits", async () => {
  const { dir, db, write } = projectOf("quick");
  write("busy", "");
  const runs = await runsOf(quick, undefined, db);
  await runs.start(sample, { id: "W", wait: false });
  const worker = start(dir, ["worker"]);
  await worker.says("W  … pay");
  worker.child.kill("SIGTERM");
  await worker.says("Stopping");
  // A signal that follows at once is taken for an echo of the first.
  const again = setInterval(() => worker.child.kill("SIGTERM"), 200);
  expect((await worker.ended.finally(() => clearInterval(again))).status).toBe(143);
  expect(await runs.get("W")).toMatchObject({ status: "queued", progress: { completed: ["quote"] } });
});
