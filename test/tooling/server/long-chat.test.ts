import { expect, onTestFinished, test } from "vitest";
import { conversation, defineState, handoff, workflow } from "../../../src/index.js";
import { serve } from "./workflows.js";

test("the pages of a long conversation hold each turn and step once, and one more page holds them all", async () => {
  const state = defineState({ messages: conversation() });
  let turn = 0;
  const offline = () => handoff({ reply: `Reply ${turn++}.` });
  const say = state.agent("say", { conversation: "messages", reads: [], writes: [], instructions: "Talk.", offline });
  const loop = state.repeat("loop", { flow: [say], reads: [], until: () => turn === 125, max: 125 });
  const chat = workflow({ name: "chat", state, input: ["messages"], result: [], flow: [loop] });
  const { acme, send } = await serve([chat], onTestFinished);
  await acme.runs(chat, { model: "offline" }).start({ messages: "Hello" }, { id: "R" });
  const read = async (query) => (await send("olga", `/runs/R${query}`)).text();
  const pages = [await read("")];
  const findOlder = () => /href="(\?cursor=\d+)"/.exec(pages[0])?.[1];
  while (findOlder()) pages.unshift(await read(findOlder()));
  const whole = await read("?whole=1");
  expect(pages.length).toBe(3);
  for (const pattern of [/(?<=class="words">)Reply \d+/g, /(?<=<summary><span class="name">)loop\[\d+\]\/say/g]) {
    expect(whole.match(pattern).length).toBe(125);
    expect(pages.join().match(pattern)).toEqual(whole.match(pattern));
  }
});
