// The console's chat page, in a real browser.
import { once } from "node:events";
import { createServer } from "node:http";
import { getRequestListener } from "@hono/node-server";
import axe from "axe-core";
import { expect, onTestFinished, test } from "vitest";
import { lacksBrowser, launchBrowser } from "../../support/browser.js";
import { helpDesk } from "../../support/chat.js";
import { calls, mockOpenAI, says } from "../../support/mock-openai.js";
import { held, serveChat } from "../../support/web-chat.js";

const MARKUP = '<img src=x onerror="alert(1)">';

test.skipIf(lacksBrowser)("the chat page streams, survives a reload, stops, and asks for an approval", async () => {
  const launched = launchBrowser();
  const first = held("Hello ");
  await mockOpenAI(first, held("Once upon"), calls(["refund", { amount: 500 }]), says("Refunded."));
  const { flow, refunds } = helpDesk({ role: "owner" });
  const { handler } = await serveChat(flow, { authenticate: () => ({ tenant: "shop", name: "ann", roles: [] }) });
  const http = createServer(getRequestListener(handler, { overrideGlobalObjects: false })).listen(0, "127.0.0.1");
  await once(http, "listening");
  const browser = await launched;
  onTestFinished(() => browser.close().then(() => http.close().closeAllConnections()));
  const [page, errors] = [await browser.newPage({ viewport: { width: 1000, height: 800 } }), []];
  page.on("pageerror", (error) => errors.push(error.message));
  const said = [];
  const expectToShow = (...more) =>
    expect.poll(() => page.locator("#messages p").allTextContents(), { timeout: 60_000 }).toEqual([...said, ...more]);
  const say = async (text) => {
    await page.getByLabel("Your message").fill(text);
    await page.keyboard.press("Enter");
    said.push(text);
  };

  await page.goto(`http://127.0.0.1:${http.address().port}/`);
  await page.getByRole("link", { name: "Chats" }).click();
  await page.getByRole("link", { name: "Talk to desk" }).click();
  await page.waitForURL(/chats\/desk\/\w+/);
  await say(MARKUP);
  await expectToShow("Hello ");
  await page.reload();
  await page.getByRole("button", { name: "Stop" }).waitFor();
  first.end("Ann.");
  said.push("Hello Ann.");
  await expectToShow();

  await say("A story");
  await expectToShow("Once upon");
  await page.getByRole("button", { name: "Stop" }).click();
  await page.getByRole("button", { name: "Stop" }).waitFor({ state: "hidden" });
  said.push("Once upon");

  await say("Refund me");
  await page.getByRole("button", { name: "Approve" }).waitFor();
  await page.evaluate(axe.source);
  expect(await page.evaluate("axe.run().then(({ violations }) => violations.map(({ id }) => id))")).toEqual([]);
  if (process.env.CONSOLE_SCREENSHOTS) await page.screenshot({ path: `${process.env.CONSOLE_SCREENSHOTS}/chat.png` });
  await page.getByRole("button", { name: "Approve" }).click();
  await expectToShow('Allow refund with {"amount":500}? Approved.', "Refunded.");
  expect([refunds, errors]).toEqual([[500], []]);
});
