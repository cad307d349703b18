import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import * as baton from "../../src/index.js";
import { until } from "../support/databases.js";
import { root } from "../support/files.js";
import { runsOf } from "../support/runs.js";
import { library, project, start } from "../tooling/cli/bundled.js";

const define = ({ defineState, workflow }) => {
  const state = defineState({});
  const ask = state.human("ask", { reads: [], writes: [], question: "Pay <!channel> <http://localhost|here>?" });
  return workflow({ name: "pay", state, input: [], result: [], flow: [ask] });
};

test("baton worker --notify posts a link to a chat, keeps users' words as text, and survives a kill", async () => {
  const posts = [];
  // The first post gets no reply.
  const chat = createServer(async (request, response) => posts.push(await json(request)) > 1 && response.end("ok"));
  await once(chat.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void chat.close().closeAllConnections());
  const made = project({
    "langgraph.json": { graphs: { pay: "./pay.mjs:pay" } },
    "pay.mjs": `import * as baton from ${JSON.stringify(library)}; export const pay = (${define})(baton);`,
    "wrong.mjs": "export const notify = 5;",
  });
  const { waiting } = await (await runsOf(define(baton), undefined, made.db)).start({}, { id: "a|b> c" });
  const env = { CHAT_WEBHOOK_URL: `http://127.0.0.1:${chat.address().port}` };
  const work = () => start(made.dir, ["worker", "--notify", join(root, "examples/notify.ts")], { env });

  const killed = work();
  await killed.says("Worker ready");
  await until(() => posts.length === 1);
  killed.child.kill("SIGKILL");
  work();
  expect((await made.baton("serve", "--notify", "wrong.mjs")).stderr).toMatch(/cannot serve as --notify.*a number/);
  await until(() => posts.length === 2);
  expect(posts[1]).toEqual(posts[0]);
  expect(posts[0].blocks.map(({ text }) => text)).toMatchObject([
    { type: "plain_text", text: "pay asks: Pay <!channel> <http://localhost|here>?" },
    { text: `<http://127.0.0.1:4100/inbox/a%7Cb%3E%20c/${waiting[0].id}|Open it in the console>` },
  ]);
});
