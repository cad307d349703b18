// A chat's first token beside a bare `streamText` route on the same mock, and memory while many chats stream.
import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { convertToModelMessages, type LanguageModel, parseJsonEventStream, streamText, type UIMessage } from "ai";
import { z } from "zod";
import { conversation, defineState, openDatabase, output, workflow } from "../src/index.js";
import { createHandler, type Handler } from "../src/tooling/server/index.js";
import { withFile } from "./databases.js";
import { printTable, rounded, spread, target } from "./report.js";
import { check, upTo } from "./workloads.js";

const [WARM_UP, ROUNDS, CHATS, WORDS, WORD_MS] = [20, 41, 200, 50, 20];
const INSTRUCTIONS = "Help the customer.";

const state = defineState({ messages: conversation(), done: output(z.boolean()) });
const turn = [
  state.agent("assist", { reads: [], writes: [], conversation: "messages", instructions: INSTRUCTIONS }),
  state.human("customer", { reads: [], writes: ["done"], conversation: "messages", question: "Your reply" }),
];
const talk = state.repeat("talk", { flow: turn, reads: ["done"], until: ({ done }) => done, max: 10 });
const support = workflow({ name: "support", state, input: ["messages"], result: ["messages"], flow: [talk] });

/** Speaks Chat Completions. Each reply has its first word at once, and then waits for `say` and `end`. */
async function startMock() {
  const open = new Set<ServerResponse>();
  const toEvent = (delta: object, finish_reason?: string): string =>
    `data: ${JSON.stringify({ id: "mock", model: "mock-1", choices: [{ index: 0, delta, finish_reason }] })}\n\n`;
  const server = createServer(async (request, response) => {
    await request.toArray();
    open.add(response.writeHead(200, { "content-type": "text/event-stream" }));
    response.write(toEvent({ role: "assistant", content: "word " }));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`,
    say(): void {
      for (const response of open) response.write(toEvent({ content: "word " }));
    },
    end(): void {
      for (const response of open) response.end(`${toEvent({}, "stop")}data: [DONE]\n\n`);
      open.clear();
    },
    close: () => server.close().closeAllConnections(),
  };
}

/** Its provider does the least that one can, so the comparison is against Baton. */
function createBareRoute(url: string): Handler {
  const schema = z.object({ choices: z.array(z.object({ delta: z.object({ content: z.string().optional() }) })) });
  const doStream = async ({ prompt }: { prompt: unknown }) => {
    const { body } = await fetch(`${url}/chat/completions`, { method: "POST", body: JSON.stringify(prompt) });
    const parts = new TransformStream({
      start: (to) => to.enqueue({ type: "text-start", id: "0" }),
      transform: ({ value }, to) =>
        to.enqueue({ type: "text-delta", id: "0", delta: value.choices[0].delta.content ?? "" }),
      flush(to) {
        to.enqueue({ type: "text-end", id: "0" });
        to.enqueue({ type: "finish", finishReason: { unified: "stop" }, usage: { inputTokens: {}, outputTokens: {} } });
      },
    });
    return { stream: parseJsonEventStream({ stream: body as ReadableStream, schema }).pipeThrough(parts) };
  };
  const model = { specificationVersion: "v3", provider: "mock", modelId: "mock-1", supportedUrls: {}, doStream };
  return async (request) => {
    const messages = await convertToModelMessages(((await request.json()) as { messages: UIMessage[] }).messages);
    return streamText({
      model: model as unknown as LanguageModel,
      system: INSTRUCTIONS,
      messages,
    }).toUIMessageStreamResponse();
  };
}

/** Resolves at the first token. `words` is how many the whole reply had. */
async function send(route: Handler, id: string, messageId: string): Promise<{ ms: number; words: Promise<number> }> {
  const body = JSON.stringify({
    id,
    messages: [{ id: messageId, role: "user", parts: [{ type: "text", text: "Hi" }] }],
  });
  const began = performance.now();
  const response = await route(new Request("http://localhost/api/chats/support", { method: "POST", body }));
  return new Promise((resolve, reject) => {
    const read = async (): Promise<number> => {
      let count = 0;
      for await (const bytes of response.body ?? []) {
        count += Buffer.from(bytes).toString().split("word").length - 1;
        if (count > 0) resolve({ ms: performance.now() - began, words });
      }
      return count;
    };
    const words = read();
    words.then(() => reject(new Error("The reply had no text.")), reject);
  });
}

function measureHeapMb(): number {
  setFlagsFromString("--expose-gc");
  runInNewContext("gc")();
  const { heapUsed, external } = process.memoryUsage();
  return (heapUsed + external) / 1e6;
}

export function measureChat(): Promise<void> {
  return withFile(async (file) => {
    const [mock, db] = [await startMock(), await openDatabase(file)];
    Object.assign(process.env, { OPENAI_API_KEY: "sk-mock-0123456789abcdef", OPENAI_BASE_URL: mock.url });
    const authenticate = () => ({ tenant: "shop", name: "ann", roles: [] });
    const baton = createHandler({ db, workflows: [support], authenticate, chats: { support: {} } });
    const bare = createBareRoute(mock.url);
    const cases = { "bare `streamText`": bare, "Baton, first message": baton, "Baton, next message": baton };
    const times = Object.values(cases).map((): number[] => []);
    for (const round of upTo(WARM_UP + ROUNDS))
      for (const [at, route] of Object.values(cases).entries()) {
        const { ms, words } = await send(route, `timed-${round}`, `m${at}`);
        mock.end();
        check(await words, 1);
        if (round >= WARM_UP) times[at]?.push(ms);
      }
    const names = Object.keys(cases);
    printTable(
      "A chat's first token",
      ["Route", "ms"],
      names.map((name, at) => [name, spread(times[at] ?? [])]),
    );
    for (const at of [1, 2]) {
      const added = (times[at] ?? []).map((ms, round) => ms - (times[0]?.[round] ?? Number.NaN));
      target(`Time added to the first token: ${names[at]}`, added, "at most", 25, " ms");
    }

    const rows: unknown[][] = [];
    for (const [name, route] of Object.entries({ "bare `streamText`": bare, Baton: baton })) {
      const [before, cpu] = [measureHeapMb(), process.cpuUsage()];
      const chats = await Promise.all(upTo(CHATS).map((at) => send(route, `many-${at}`, "m")));
      for (const _ of upTo(WORDS - 1)) await new Promise((wake) => setTimeout(wake, WORD_MS)).then(mock.say);
      const [held, rss] = [measureHeapMb() - before, process.memoryUsage().rss / 1e6];
      mock.end();
      for (const { words } of chats) check(await words, WORDS);
      const { user, system } = process.cpuUsage(cpu);
      rows.push([name, ...[held, rss, (user + system) / 1e6].map(rounded)]);
    }
    const head = ["Route", "Heap and buffers added, MB", "Process, MB", "CPU, s"];
    printTable(`${CHATS} chats streaming ${WORDS} words each`, head, rows);
    await db.close();
    mock.close();
    for (const name of ["OPENAI_API_KEY", "OPENAI_BASE_URL"]) delete process.env[name];
  });
}
