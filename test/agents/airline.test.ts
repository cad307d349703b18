// Recorded GPT-4o conversations, replayed through a loopback server that is both the model and the airline.
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { outsideData, tempDir } from "../support/files.js";
import { message, mockOpenAI, says } from "../support/mock-openai.js";
import { processes } from "../support/processes.js";
import { open } from "../support/runs.js";
import { changesSomething, readConversations, replayAirline } from "./fixtures/airline.js";

const dir = outsideData("airline");
const scale = Number(process.env.BATON_TEST_SCALE ?? 1);
/** At a scale of 13 or more, all of them. */
const count = Math.min(50, 4 * scale);
const seed = Number(process.env.BATON_TEST_SEED ?? 1);

const listCalls = (messages) =>
  messages.flatMap(({ tool_calls = [] }) =>
    tool_calls.map(({ function: { name, arguments: args } }) => ({ name, args: JSON.parse(args) })),
  );
const listResults = (messages) => messages.filter(({ role }) => role === "tool").map(({ content }) => content);

/** `log` gets each request for a reply and each start of a call. */
async function serve(count, onEach = (_log) => {}) {
  const conversations = readConversations(dir).slice(0, count);
  const results = conversations.flatMap(listResults);
  const [log, calls] = [[], new Map()];
  function act({ key, ...call }) {
    if (!calls.has(key)) calls.set(key, { call, result: results[calls.size] });
    log.push(key);
    return { body: calls.get(key).result };
  }
  function reply({ messages }) {
    const number = /Conversation (\d+)\./.exec(messages[0].content)[1];
    const at = messages.filter(({ role }) => role === "assistant").length;
    const recorded = conversations[number].filter(({ role }) => role === "assistant")[at];
    log.push(`reply ${at} of ${number}`);
    return recorded ? message(recorded, recorded.tool_calls ? "tool_calls" : "stop") : says("Goodbye.");
  }
  const { env } = await mockOpenAI((request) => {
    const response = request.messages ? reply(request) : act(request);
    onEach(log);
    return response;
  });
  const settings = { dir, count, env, address: join(tempDir(), "runs.db") };

  /** Checks that every recorded call ran in order under one key, and gives the audits' entries. */
  async function check() {
    const recorded = conversations.flatMap(listCalls);
    expect([...calls.values()].map(({ call }) => call)).toEqual(recorded);
    const tenant = (await open(settings.address)).tenant("acme");
    const entries = (await Promise.all(conversations.map((_, number) => tenant.audit(String(number))))).flat();
    const approvals = entries.filter(({ questionKind }) => questionKind === "tool");
    expect(approvals.map(({ input }) => ({ name: input.tool, args: input.args }))).toEqual(
      recorded.filter(({ name }) => changesSomething(name)),
    );
    const starts = entries.filter(({ kind }) => kind === "tool");
    expect(starts.filter(({ interrupted }) => !interrupted).map(({ output }) => output.result)).toEqual(results);
    return { approvals, starts };
  }
  return { settings, log, check };
}

describe.skipIf(!dir)("the recorded airline conversations", () => {
  const start = processes();

  test("run each call once, in order, ask before each change, and request no reply twice", async () => {
    const { settings, log, check } = await serve(count);
    await replayAirline(settings);
    const { approvals, starts } = await check();
    expect(new Set(log).size).toBe(log.length);
    if (count === 50) expect([starts.length, approvals.length]).toEqual([313, 72]);
  }, 300_000);

  test(
    "repeat only the call or the request in flight when their process is killed",
    async () => {
      // After how many more requests and calls the next kill comes, and how many milliseconds later.
      const moment = fc.tuple(fc.integer({ min: 1, max: 20 }), fc.constantFrom(0, 0, 2, 5, 15, 40));
      const moments = fc.sample(fc.noBias(moment), { seed, numRuns: 3 * scale });
      let onEach = (_log) => {};
      const { settings, log, check } = await serve(count, (all) => onEach(all));
      /** The places in the log of each process's first request or call. */
      const restarts = [];
      for (const [after, delay] of [...moments, []]) {
        const child = await start();
        restarts.push(log.length);
        const kill = () => child.child.kill("SIGKILL");
        const fatal = log.length + after;
        onEach = ({ length }) => length === fatal && (delay === 0 ? kill() : setTimeout(kill, delay));
        const { died, error } = await child.attempt("replayAirline", settings);
        expect(error).toBeUndefined();
        if (!died) break;
      }
      const { starts } = await check();
      const repeats = log.flatMap((each, at) => (log.indexOf(each) < at ? [at] : []));
      expect(repeats.length).toBeGreaterThan(0);
      expect(repeats.filter((at) => !restarts.includes(at) || log[at - 1] !== log[at])).toEqual([]);
      for (const key of log.filter((each) => !each.startsWith("reply")))
        expect(starts.filter(({ callKey }) => callKey === key).length).toBeGreaterThanOrEqual(
          log.filter((each) => each === key).length,
        );
    },
    120_000 * scale,
  );

  test("show a call that was killed midway once the run is cancelled", async () => {
    const child = await start();
    const { settings, log } = await serve(1, (all) => all.at(-1).startsWith("reply") || child.child.kill("SIGKILL"));
    expect(await child.attempt("replayAirline", settings)).toEqual({ died: true });
    const tenant = (await open(settings.address)).tenant("acme");
    await tenant.cancel("0");
    expect((await tenant.audit("0")).filter(({ kind }) => kind === "tool")).toMatchObject([
      { callKey: log.at(-1), interrupted: true, tool: "get_user_details" },
    ]);
  });
});
