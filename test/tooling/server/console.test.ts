// Journeys in a real browser. With CONSOLE_SCREENSHOTS set to a folder, each inspected page is saved there.

import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { getRequestListener } from "@hono/node-server";
import axe from "axe-core";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { z } from "zod";
import { defineState, fact, file, handoff, output, workflow } from "../../../src/index.js";
import { lacksBrowser, launchBrowser } from "../../support/browser.js";
import { helpDesk } from "../../support/chat.js";
import { root } from "../../support/files.js";
import {
  asking,
  CARD,
  claim,
  defineShop,
  defineVerdicts,
  defineWire,
  IBAN,
  running,
  serve,
  tokenOf,
} from "./workflows.js";

const MARKUP = '<img src=x onerror="alert(1)"> & </textarea>';
const PIXEL = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg==",
  "base64",
);

const survey = asking(
  "survey",
  {
    fullName: z.string().min(1).describe("As on the passport."),
    amount: z.number().max(100),
    insured: z.boolean(),
    plan: z.enum(["basic", "plus", "gold", "platinum", "family", "student"]),
    startsOn: z.date(),
    lines: z.array(z.object({ sku: z.string().min(3), cents: z.bigint() })),
    "address?": z.object({ city: z.string() }),
    scan: fact(file()),
    extras: z.record(z.string(), z.number()),
  },
  {
    remark: MARKUP,
    joinedOn: new Date("2024-05-01"),
    isMember: true,
    orders: [
      { item: "Kettle", price: 40 },
      { item: "Toaster", price: 25.5 },
    ],
    employer: { name: "Kestrel Freight", sites: ["Leeds", "Hull"] },
    photo: { mimeType: "image/png", data: PIXEL, name: "me.png" },
  },
);

const invoices = defineState({
  customer: fact(z.string()),
  lines: fact(z.array(z.number())),
  line: output(z.number()),
});
const charge = invoices.step("charge", { reads: ["line"], writes: [], run: () => Promise.reject(new Error("down")) });
const defineBilling = (options?) =>
  workflow({
    name: "billing",
    state: invoices,
    input: ["customer", "lines"],
    result: [],
    flow: [invoices.forEach("each", { over: "lines", as: "line", flow: [charge] })],
    labels: ["customer"],
    ...options,
  });

/** Those that a fork has not deleted, by name. */
async function loadExamples() {
  const examples = {};
  for (const name of ["loan", "research", "article", "support", "order"]) {
    const path = join(root, "graphs", name, "graph.ts");
    if (existsSync(path)) examples[name] = (await import(path))[name];
  }
  return examples;
}

describe.skipIf(lacksBrowser)("the console", () => {
  const [closers, complaints, paid] = [[], [], []];
  const verdicts = defineVerdicts(paid);
  const ticket = asking("ticket", { order: z.string() });
  const coded = asking("coded", {
    count: z.number(),
    code: z.string().regex(/^[A-Z]{2}-\d{4}$/),
    other: z.string().regex(/^(a|b)c*$/),
  });
  let reply = async () => "How can I help?";
  const desk = helpDesk(
    { offline: async () => handoff({ reply: await reply(), output: {} }) },
    { person: { role: "*" } },
  ).flow;
  const undone = [];
  const shop = defineShop(undone);
  let pay = (_) => "sent";
  const wire = defineWire({ pay: (args) => pay(args) });
  /** While it is set, posts get no reply. */
  let hung: Request[] | undefined;
  let work = async () => ({ done: true });
  let [page, server, url, examples] = [];

  beforeAll(async () => {
    const launched = launchBrowser();
    examples = await loadExamples();
    const flows = [
      ...Object.values(examples),
      claim,
      survey,
      defineBilling(),
      verdicts,
      ticket,
      coded,
      defineWire({ name: "pair", approve: { wire: 2 } }),
      desk,
      wire,
      shop,
      running("slow", () => work()),
    ];
    server = await serve(flows, (close) => closers.push(close), { basePath: "/ops" });
    const handle = (request) =>
      hung && request.method === "POST" ? new Promise(() => hung.push(request)) : server.handler(request);
    const http = createServer(getRequestListener(handle, { overrideGlobalObjects: false })).listen(0, "127.0.0.1");
    await once(http, "listening");
    url = `http://127.0.0.1:${http.address().port}/ops`;
    const browser = await launched;
    closers.push(
      () => browser.close(),
      () => http.close().closeAllConnections(),
    );
    page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
    page.setDefaultTimeout(60_000);
    page.on("console", (message) => /status of 4\d\d/.test(message.text()) || complaints.push(message.text()));
    page.on("pageerror", (error) => complaints.push(error.message));
    page.on("request", (request) => request.url().startsWith(url) || complaints.push(request.url()));
  });
  afterAll(() => Promise.all(closers.map((close) => close())));
  afterEach(async () => {
    await page.goto("about:blank");
    server.clock.ahead = 0;
    paid.length = 0;
    for (const { id } of (await server.acme.list({ status: "waiting" })).runs) await server.acme.cancel(id);
    expect(complaints.splice(0)).toEqual([]);
  });

  async function signIn(name) {
    const [cookie, value] = (await server.signIn(name)).split("=");
    await page.context().addCookies([{ name: cookie, value, domain: "127.0.0.1", path: "/ops" }]);
  }
  async function visit(name, path) {
    await signIn(name);
    await page.goto(url + path);
  }
  const leave = (act) => Promise.all([page.waitForEvent("load"), act()]);
  const press = (name) => leave(() => page.getByRole("button", { name, exact: true }).click());
  const follow = (name) => leave(() => page.getByRole("link", { name }).first().click());
  // A browser applies `autofocus` at its next paint, which may come after the load event.
  const typeAtFocus = (keys) => page.locator("input:focus, textarea:focus").pressSequentially(keys);
  const pick = (question) => page.goto(`${url}/inbox`).then(() => follow(question));
  const seen = () => page.locator("body[data-seen]").waitFor();
  const key = (name) => page.keyboard.press(name);
  const field = (label) => page.getByLabel(label, { exact: true });
  const text = (selector = "main") => page.locator(selector).first().innerText();
  const reach = (status) => page.locator(`header .title > .badge.${status}`).waitFor();
  const start = (flow, id) => server.acme.runs(flow, { model: "offline" }).start(flow.sample, { id });

  /** No axe violation, and no sideways scroll at a phone's width. Colours are checked in the dark too where `dark` is set. */
  async function inspect(name, dark = false) {
    const folder = process.env.CONSOLE_SCREENSHOTS;
    const save = (look) =>
      folder && page.screenshot({ path: join(folder, `${name}${look}.png`), fullPage: true, caret: "initial" });
    const check = async (runOnly?) => {
      const options = { runOnly, preload: false, resultTypes: ["violations"] };
      const violations = await page.evaluate(async (given) => (await window.axe.run(given)).violations, options);
      return violations.map(({ id, nodes: [node] }) => `${id}: ${node.html.slice(0, 200)} ${node.failureSummary}`);
    };
    await page.evaluate(axe.source);
    expect.soft(await check(), name).toEqual([]);
    await save("");
    await page.emulateMedia({ colorScheme: "dark" });
    if (dark) expect.soft(await check(["color-contrast"]), `${name}, dark`).toEqual([]);
    await page.setViewportSize({ width: 360, height: 740 });
    expect.soft(await page.evaluate("document.documentElement.scrollWidth"), `${name}, on a phone`).toBe(360);
    await save("-dark-phone");
    await page.setViewportSize({ width: 1280, height: 800 });
    await page.emulateMedia({ colorScheme: "light" });
  }

  test("a reviewer signs in, sees a question arrive, and answers it with the keyboard alone", async () => {
    await page.goto(url);
    await typeAtFocus("not-the-token-of-anyone");
    await leave(() => page.keyboard.press("Enter"));
    expect(await text("[role=alert]")).toContain("not known");
    await inspect("sign-in");
    await typeAtFocus(tokenOf("kim"));
    await leave(() => page.keyboard.press("Enter"));
    expect([await text(".tabs"), await text(".empty h2")]).toEqual(["Inbox", "Nothing waits for you"]);

    await start(claim, "C-1");
    await page.getByText("Due in").waitFor();
    const type = async (...keys) => {
      for (const key of keys) await page.keyboard.press(key);
    };
    await leave(() => type("j", "Enter"));
    expect(await text(".values")).toMatch(
      /Cents\s+4500\s+Filed on\s+2026-01-31 09:30:00 UTC\s+Note\s+Paid with \[sensitive\]/,
    );
    await seen();
    await leave(() => type("1", "Enter"));
    expect(await text()).toContain("Your answer was recorded.");
    expect((await server.acme.audit("C-1")).find(({ kind }) => kind === "answer")).toMatchObject({
      by: "kim",
      output: { approved: true },
    });
    await press("Sign out");
    expect(await text("h1")).toBe("Sign in");
  });

  test("says so when someone else answered first, or the deadline passed", async () => {
    const [first, second] = [await start(claim, "C-2"), await start(claim, "C-3")];
    await visit("kim", `/inbox/C-2/${first.waiting[0].id}`);
    await server.acme.runs(claim).answer("C-2", "credit", { approved: false }, { by: "kai" });
    await field("Yes").check();
    await press("Send answer");
    expect(await text("[role=alert]")).toBe("Someone else answered this question first. That answer stands.");
    await inspect("too-late");
    await visit("kim", `/inbox/C-3/${second.waiting[0].id}`);
    server.clock.ahead = 3 * 86_400_000;
    await signIn("kim");
    await press("Send answer");
    expect(await text("[role=alert]")).toContain("The deadline for this question passed");
  });

  test("makes a form from a schema, marks a wrong field, and keeps all that was typed", async () => {
    const { waiting } = await start(survey, "S-1");
    await visit("nora", `/inbox/S-1/${waiting[0].id}`);
    expect(await text(".values")).toContain(MARKUP);
    expect(await page.locator("main img").evaluateAll((images) => images.map((image) => image.naturalWidth))).toEqual([
      1,
    ]);
    await field("Full name").fill(MARKUP);
    await field("Amount").fill("1,500");
    await field("No").check();
    await field("Plan").selectOption("Gold");
    await field("Starts on").fill("2026-03-01");
    await field("Scan").setInputFiles({ name: "scan.png", mimeType: "image/png", buffer: PIXEL });
    await field("Extras").fill('{ "tip": 2 }');
    for (const sku of ["gone", "K"]) {
      await press("Add to Lines");
      await typeAtFocus(sku);
      await field("Cents").last().fill("12345678901234567890");
    }
    await press("Remove Lines 1");
    await press("Send answer");
    expect(await page.locator(".fault").allInnerTexts()).toEqual([
      expect.stringContaining("Leave out commas and spaces."),
      "It must have at least 3 characters.",
    ]);
    await field("Amount").fill("150");
    await press("Send answer");
    expect(await page.locator("[aria-invalid]").evaluateAll((inputs) => inputs.map(({ value }) => value))).toEqual([
      "150",
      "K",
    ]);
    await inspect("form", true);
    await field("Amount").fill("99.5");
    await field("Sku").fill("K-1");
    await press("Send answer");
    expect((await server.acme.get("S-1")).result).toEqual({
      ...{ fullName: MARKUP, amount: 99.5, insured: false, plan: "gold", startsOn: new Date("2026-03-01") },
      lines: [{ sku: "K-1", cents: 12345678901234567890n }],
      scan: { mimeType: "image/png", data: new Uint8Array(PIXEL), name: "scan.png" },
      extras: { tip: 2 },
    });
  });

  test("gives a review, a conflict, a tool's call and a loop's limit their own controls", async () => {
    await Promise.all([start(verdicts, "V-1"), start(claim, "C-4")]);
    await visit("olga", "/inbox");
    await inspect("inbox", true);
    await follow('Review the output of "draft"');
    await page.getByText("Edit first").click();
    await field("Words").fill("45");
    await inspect("review");
    await press("Accept with these changes");
    await pick("Parallel steps wrote different values");
    await inspect("conflict");
    await leave(() => page.locator(".claims li", { hasText: "green" }).getByRole("button").click());
    await pick('Approve pay with amount 500, payee "Ana"?');
    await page.getByText("Edit first").click();
    await field("Amount").fill("5000");
    await press("Approve with these changes");
    expect(await text(".wrong")).toContain("at most 1000");
    await field("Amount").fill("50");
    await press("Approve with these changes");
    await pick("has run its one round");
    await press("Accept");
    expect((await server.acme.get("V-1")).result).toMatchObject({
      title: "Tides",
      words: 45,
      copy: `On ${CARD}`,
      band: "green",
    });
    expect(paid).toEqual([{ amount: 50, payee: "Ana" }]);
  });

  /** Starts a run, and opens one of its questions as a reviewer. */
  async function openQuestion(flow, id, kind = "human", input = flow.sample) {
    const { waiting } = await server.acme.runs(flow, { model: "offline" }).start(input, { id });
    await visit("kim", `/inbox/${id}/${waiting.find((wait) => wait.kind === kind && wait.role !== "legal").id}`);
  }
  const unfold = (name) => page.locator("summary", { hasText: name }).click();
  const findAnswer = async (id) => (await server.acme.audit(id)).find(({ kind }) => kind === "answer");

  test("the upper Approve and Accept send the edit that is on screen, which stays in sight", async () => {
    await openQuestion(verdicts, "E-1", "tool");
    await unfold("Edit first");
    await field("Amount").fill("50");
    await unfold("Edit first");
    expect([await field("Amount").isVisible(), await text(".row .changed")]).toEqual([
      true,
      "Your changes below are sent with it.",
    ]);
    await inspect("edited");
    await press("Approve");
    expect([paid, await text(".notice")]).toEqual([
      [{ amount: 50, payee: "Ana" }],
      'Your answer was recorded. Approve pay with amount 500, payee "Ana"? Accepted with changes. The call of pay ran.',
    ]);
    await openQuestion(verdicts, "E-2", "review");
    await unfold("Edit first");
    await field("Words").fill("45");
    await press("Accept");
    expect(await findAnswer("E-2")).toMatchObject({ action: "edit", output: { words: 45 } });
  });

  test("an edit that is discarded is not sent", async () => {
    await openQuestion(verdicts, "E-3", "tool");
    await unfold("Edit first");
    await field("Amount").fill("50");
    await press("Discard my changes");
    await press("Approve");
    expect([paid, (await findAnswer("E-3")).action]).toEqual([[{ amount: 500, payee: "Ana" }], "accept"]);
  });

  test("Enter sends a text of one line, and Shift+Enter begins another", async () => {
    await openQuestion(ticket, "T-1");
    await field("Order").pressSequentially("A-1002");
    await leave(() => page.keyboard.press("Enter"));
    await openQuestion(ticket, "T-2");
    for (const key of ["a", "Shift+Enter", "b", "Enter", "c"]) await field("Order").press(key);
    await press("Send answer");
    expect([(await findAnswer("T-1")).output, (await findAnswer("T-2")).output]).toEqual([
      { order: "A-1002" },
      { order: "a\nb\nc" },
    ]);
  });

  test("tells an approver that the call failed, and neither why nor what it held", async () => {
    pay = ({ to }) => Promise.reject(new Error(`Account ${to} is closed at bank.internal`));
    await openQuestion(wire, "W-1", "tool");
    expect(await text(".values")).toMatch(/To\s+\[sensitive\]\s+Amount\s+240/);
    await inspect("withheld");
    await press("Approve");
    await page.getByText("The call of wire failed").waitFor();
    expect(await page.content()).not.toMatch(new RegExp(`${IBAN}|bank.internal`));
    expect((await findAnswer("W-1")).action).toBe("accept");
    await inspect("call-failed", true);
  });

  test("keeps a typed reason through a link and Back, and through the end of the session", async () => {
    await openQuestion(verdicts, "D-1", "tool");
    await unfold("Reject");
    await field("Reason").fill("Out of warranty.");
    await follow("Inbox");
    await page.goBack();
    expect(await field("Reason").inputValue()).toBe("Out of warranty.");
    server.clock.ahead = 13 * 3_600_000;
    await press("Reject");
    await field("Token").fill(tokenOf("kim"));
    await press("Sign in");
    await press("Reject");
    expect(await findAnswer("D-1")).toMatchObject({ action: "reject", reason: "Out of warranty." });
    expect(await page.evaluate("JSON.stringify(sessionStorage)")).not.toContain("warranty");
  });

  test("keeps a draft's list items and choices for its own user, until they sign out", async () => {
    await openQuestion(survey, "D-2");
    const path = page.url().slice(url.length);
    await press("Add to Lines");
    await field("Sku").fill("K-9");
    await field("No").check();
    await visit("kai", path);
    expect(await field("Sku").count()).toBe(0);
    await visit("kim", path);
    expect([await field("Sku").inputValue(), await field("No").isChecked()]).toEqual(["K-9", true]);
    await press("Sign out");
    expect(await page.evaluate("sessionStorage.length")).toBe(0);
  });

  test("marks an empty chat message and a reason of spaces, and lets a chat end in silence", async () => {
    await openQuestion(desk, "M-1", "human", { messages: "Hello" });
    await page.getByRole("textbox", { name: "Message" }).fill("  ");
    await field("No").check();
    await press("Send answer");
    expect(await text(".wrong .fault")).toBe("Write a message.");
    await field("Yes").check();
    await press("Send answer");
    expect((await server.acme.get("M-1")).status).toBe("completed");
    await openQuestion(verdicts, "M-2", "tool");
    await unfold("Reject");
    await field("Reason").fill("   ");
    await press("Reject");
    expect([await text(".wrong .fault"), await findAnswer("M-2")]).toEqual(["Fill this in.", undefined]);
  });

  test("a send that hangs can be stopped, and made again", async () => {
    await openQuestion(ticket, "H-1");
    await field("Order").fill("A-1");
    const browser = await page.context().newCDPSession(page);
    hung = [];
    await page.getByRole("button", { name: "Send answer" }).click({ noWaitAfter: true });
    await expect.poll(() => hung.length, { timeout: 30_000 }).toBe(1);
    hung = undefined;
    await browser.send("Page.stopLoading");
    await page.locator(".busy").waitFor({ state: "detached" });
    await press("Send answer");
    expect((await findAnswer("H-1")).output).toEqual({ order: "A-1" });
  });

  test("a run's page goes on updating under a changed menu and selected text, and keeps both", async () => {
    const { waiting } = await start(claim, "L-1");
    await visit("olga", "/runs/L-1");
    await page.locator("#why-field").focus();
    await page.locator("#why-field").selectOption("tracking");
    await page.evaluate('getSelection().selectAllChildren(document.querySelector("#result pre"))');
    await server.acme.runs(claim).answer("L-1", waiting[0].id, { approved: true }, { by: "kai" });
    await page.locator("#approvals").getByText("kai").waitFor();
    expect([await page.locator("#why-field").inputValue(), await page.evaluate("String(getSelection())")]).toEqual([
      "tracking",
      '"4500"',
    ]);
    const shown = await text();
    await page.reload();
    expect(await text()).toBe(shown);
  });

  test("follows a run live, resumes it, and asks before it cancels", async () => {
    let fail = () => {};
    work = () => new Promise((_, reject) => (fail = () => reject(new Error("The bank is down"))));
    await visit("olga", "/workflows/slow/start");
    await press("Start run");
    await reach("running");
    await page.getByRole("link", { name: "Cancel" }).focus();
    fail();
    await reach("failed");
    expect([await text(".notice"), await text(":focus")]).toEqual([
      expect.stringContaining("The bank is down"),
      "Cancel",
    ]);
    await follow("Cancel");
    await inspect("cancel");
    await follow("Leave it as it is");
    work = async () => ({ done: true });
    await press("Resume");
    await reach("completed");
  });

  test("reruns with a changed input, cancels, and finds both runs in the list", async () => {
    await start(claim, "C-5");
    await visit("olga", "/runs/C-5");
    await follow("Rerun");
    await field("Cents").fill("1");
    await field("Run ID").fill("C-5 again");
    await inspect("rerun");
    await press("Rerun");
    await follow("Cancel");
    await press("Cancel this run");
    await reach("cancelled");
    expect((await server.acme.audit("C-5 again"))[0].input).toEqual({ ...claim.sample, cents: 1n });
    await follow("Runs");
    await inspect("runs", true);
    await field("Run ID").fill("c-5");
    await press("Filter");
    expect(await page.locator("tbody th").allInnerTexts()).toEqual(["C-5 again", "C-5"]);
    await field("Status").selectOption("failed");
    await press("Filter");
    expect(await text(".empty h2")).toBe("No run matches");
  });

  test("says what a rollback will and will not undo and who shares it, and shows the undos as they ran", async () => {
    await start(shop, "B-1");
    await visit("olga", "/runs/B-1/rerun");
    await field("Keep the original run").check();
    await field("Run ID").fill("B-2");
    await press("Rerun");
    await reach("waiting");
    expect((await server.acme.get("B-1")).status).toBe("waiting");
    await visit("olga", "/runs/B-1/rollback");
    expect([await text("#undone ol"), await text("#standing ol")]).toEqual([
      expect.stringMatching(/^settle called refund {"amount":90}\s+Shared with B-2.*\s+reserve\s+Shared with B-2/),
      expect.stringMatching(/^settle called mail/),
    ]);
    await inspect("roll-back", true);
    await press("Roll back this run");
    await reach("rolled_back");
    expect([undone, await text("#undos ol"), await text("#issues")]).toEqual([
      ["refund", "reserve"],
      expect.stringMatching(/settle called refund.*reserve/s),
      expect.stringContaining("mail has no undo"),
    ]);
    expect(await page.locator(".step:has(>summary .undone) > summary .name").allInnerTexts()).toEqual(["reserve"]);
    await inspect("undone");
    await visit("olga", "/runs/B-2");
    expect(await text("#undos ol")).toMatch(/refund.*by a run that shares it.*reserve/s);
  });

  test("the rerun form gets past a changed source text, and the replaced run links to its rerun", async () => {
    await start(
      defineShop([], () => ({ price: 900 })),
      "B-3",
    );
    await visit("olga", "/runs/B-3/rerun");
    await field("Run ID").fill("B-4");
    await press("Rerun");
    expect(await text("[role=alert]")).toContain('"quote" ran with other source text');
    await inspect("rerun-refused");
    await field("Reuse steps whose source text has changed").check();
    await field("From step").fill("reserve, check");
    await press("Rerun");
    await visit("olga", "/runs/B-3");
    await inspect("replaced");
    await follow("Go to its rerun B-4");
    expect(await text("#steps .step")).toMatch(/quote.*reused.*900/s);
  });

  describe("as a queue", () => {
    const startTickets = async (...ids) => {
      for (const id of ids) await start(ticket, id);
    };
    const listRows = () =>
      page
        .locator(".inbox li")
        .evaluateAll((rows) => rows.map((row) => [row.className, row.getBoundingClientRect().top]));

    test("thirty loans say what is decided, and take two keys each", async ({ skip }) => {
      if (!examples.loan) skip();
      const { sample } = examples.loan;
      const loans = server.db.tenant("globex").runs(examples.loan, { model: "offline" });
      const amounts = Array.from({ length: 30 }, (_, at) => `${at + 1}0,000`);
      for (const amount of amounts) {
        const application = sample.documents.application.replace("500,000", amount);
        await loans.start({ ...sample, documents: { ...sample.documents, application } }, { id: amount });
      }
      await visit("gil", "/inbox");
      expect(await text()).toMatch(/30 questions wait.*Lend 10,000 to A-1001.*For credit.*Lend 290,000/s);
      expect(await page.content()).not.toMatch(/Priya|Kestrel/);
      await inspect("queue");
      const keys = [];
      const type = (...names) =>
        leave(async () => {
          for (const name of names) await key(keys[keys.push(name) - 1]);
        });
      await type("j", "Enter");
      for (const [at, amount] of amounts.entries()) {
        await seen();
        expect(await text("h1")).toBe(`Lend ${amount} to A-1001, at a risk score of 72?`);
        if (at === 1) await inspect("queue-question", true);
        await type(at % 3 ? "1" : "2", "Enter");
      }
      expect([keys.length, await text(".empty h2")]).toEqual([62, "Nothing waits for you"]);
      for (const [at, amount] of amounts.entries())
        expect((await loans.get(amount)).result).toMatchObject({
          approvalDecision: at % 3 ? "approved" : "declined",
          approver: "gil",
        });
    });

    test("keys and clicks that come before a question is seen answer nothing, and the receipt shows once", async () => {
      await Promise.all([start(wire, "K-1"), start(claim, "K-0")]);
      await start(wire, "K-2");
      pay = () => "sent";
      await visit("kim", "/inbox?workflow=wire");
      expect(await text(".facts")).toContain("2 questions wait");
      await follow("K-1");
      await seen();
      // From here on a question stays unseen until the test says so.
      const browser = await page.context().newCDPSession(page);
      const source = "window.setTimeout = (act, ms, given) => (window.see = () => act(given))";
      await browser.send("Page.enable");
      await browser.send("Page.addScriptToEvaluateOnNewDocument", { source });
      await key("a");
      await leave(() => page.keyboard.down("Enter"));
      await browser.detach();
      expect([await text(".heading"), await text("#receipt")]).toEqual([
        expect.stringContaining("K-2"),
        expect.stringMatching(/Approve wire.*Accepted\. The call of wire ran/),
      ]);
      const approve = page.getByRole("button", { name: "Approve", exact: true });
      await approve.click({ force: true });
      await key("a");
      await page.keyboard.down("Enter");
      await page.evaluate("see()");
      await key("a");
      await page.keyboard.down("Enter");
      await page.keyboard.up("Enter");
      await key("r");
      await page.keyboard.type("a test");
      expect([await field("Reason").inputValue(), await findAnswer("K-2")]).toEqual(["a test", undefined]);
      await follow("Inbox");
      await page.goBack();
      expect(await page.locator("#receipt").count()).toBe(0);
      await seen();
      await page.getByLabel("Use keys").uncheck();
      await key("a");
      expect(await page.locator("button:focus").count()).toBe(0);
      await page.getByLabel("Use keys").check();
    });

    test("a row that is answered elsewhere keeps its place, and page two stays page two", async () => {
      await startTickets("P-1", "P-2", "P-3", "P-4", "P-5");
      await visit("nora", "/inbox?limit=2");
      await follow("Newer");
      await page.locator(".inbox a").last().hover();
      const before = await listRows();
      await server.acme.runs(ticket).answer("P-3", "ask", { order: "x" });
      await page.locator(".gone").waitFor();
      expect((await listRows()).slice(0, 2)).toEqual([["gone", before[0][1]], before[1]]);
      await follow("P-4");
      await field("Order").fill("  A-7 ");
      await press("Send answer");
      expect([await text("#receipt"), await text(".heading")]).toEqual([
        "Your answer was recorded. Fill this in Order: A-7",
        expect.stringContaining("P-5"),
      ]);
      expect((await findAnswer("P-4")).output).toEqual({ order: "A-7" });
      await seen();
      await leave(() => key("s"));
      expect(await text(".heading")).toContain("P-1");
      await seen();
      await leave(() => key("i"));
      expect(await page.locator(".inbox code").allInnerTexts()).toEqual(["P-5"]);
    });

    test("a chat's turn leads to its next one, however long the reply takes", async () => {
      await startTickets("N-0");
      await openQuestion(desk, "N-1", "human", { messages: "Hello" });
      let finish = (_) => {};
      reply = () => new Promise((resolve) => (finish = resolve));
      await field("No").check();
      await page.getByRole("textbox", { name: "Message" }).fill("Where is it?");
      await leave(() => key("Enter"));
      expect(await text("h1")).toBe("Waiting for the reply");
      await inspect("waiting-for-reply");
      await leave(async () => finish("On its way."));
      expect(await text(".chat li:last-child")).toContain("On its way.");
      await page.locator("textarea:focus").waitFor();
      reply = async () => "How can I help?";
    });

    test("a call that needs two shows who has accepted, and offers them no second accept", async () => {
      const pair = defineWire({ name: "pair", approve: { wire: 2 } });
      await openQuestion(pair, "A-1", "tool");
      const path = page.url().slice(url.length);
      await press("Approve");
      expect(await text("#receipt")).toMatch(/Accepted by kim\. 1 more must accept\.$/);
      await page.goto(url + path);
      expect(await page.getByRole("button", { name: "Approve", exact: true }).count()).toBe(0);
      await visit("kai", "/inbox");
      expect(await text(".inbox")).toContain("Accepted by kim.");
      await follow("A-1");
      await press("Approve");
      expect(await text("#receipt")).toContain("The call of wire ran.");
    });

    test("a form tells all its faults at once, and a pattern's in words", async () => {
      await openQuestion(coded, "F-1");
      for (const name of ["Count", "Code", "Other"]) await field(name).fill("x");
      await press("Send answer");
      const patterns = [
        'Enter 2 capital letters, then "-", then 4 digits.',
        "This is not in the form that is asked for.",
      ];
      expect(await page.locator(".fault").allInnerTexts()).toEqual([
        "Enter a number, such as 1500 or 2.5.",
        ...patterns,
      ]);
      await field("Count").fill("1");
      await press("Send answer");
      expect(await page.locator(".fault").allInnerTexts()).toEqual(patterns);
    });

    test("a rerun clears an optional input, says what happens again, and links back to its stopped original", async ({
      skip,
    }) => {
      if (!examples.loan) skip();
      await start({ ...examples.loan, sample: { ...examples.loan.sample, title: "Madam" } }, "R-1");
      await visit("olga", "/runs/R-1/rerun");
      expect(await text("#again")).toMatch(/Not finished, so it may run: "review" and "writeOffer"/);
      await field("Title optional").fill("");
      await field("From step").fill("creditBureau, internalHistory");
      await field("Run ID").fill("..");
      await press("Rerun");
      expect(await text("[role=alert]")).toContain("cannot be part of a web address");
      await field("Run ID").fill("R-2");
      await press("Rerun");
      await reach("waiting");
      const audit = await server.acme.audit("R-2");
      expect(Object.keys(audit[0].input)).toEqual(["applicantId", "documents"]);
      const fresh = audit.filter(({ kind, reused }) => kind === "step" && !reused).map(({ step }) => step);
      expect(fresh.sort()).toEqual(["creditBureau", "internalHistory"]);
      await follow("The original run R-1");
      await reach("cancelled");
      expect(await page.locator("#flow .node title").allTextContents()).toEqual(
        expect.arrayContaining(["review: stopped", "writeOffer: not reached"]),
      );
      await follow("The workflow loan");
      expect(await text("h1")).toBe("loan");
      await server.acme.erase("R-2");
      await server.acme.erase("R-1");
    });

    test("/sign-in offers the form, or leads on whoever is signed in", async () => {
      await visit("kim", "/sign-in");
      expect(await text("h1")).toBe("Inbox");
      await page.context().clearCookies();
      expect([(await page.goto(`${url}/sign-in`)).status(), await text("h1")]).toEqual([200, "Sign in"]);
    });
  });

  /** Starts an example from its form, as that is filled. */
  async function startExample(name, { skip }) {
    if (!examples[name]) skip();
    await visit("olga", "/workflows");
    await follow(`Start ${name}`);
    await field("Run ID").fill(`${name}-1`);
    if (name === "loan") await inspect("start");
    await press("Start run");
  }

  test("loan: starts from its sample, waits for a review, and completes", async (context) => {
    await startExample("loan", context);
    await reach("waiting");
    await inspect("run", true);
    await follow("Answer review");
    await field("Approved").check();
    await press("Send answer");
    await reach("completed");
    expect((await server.acme.get("loan-1")).result).toMatchObject({ approvalDecision: "approved", approver: "olga" });
    await page.locator("#why-field").selectOption("approvalDecision");
    await press("Explain");
    expect(await text("#why")).toMatch(/depends on: applicantId, documents.*olga answered.*riskScore = 72/s);
    await inspect("why");
    await follow("Workflows");
    await inspect("workflows");
    await visit("olga", "/workflows/loan");
    expect([await text(".counts"), await text("#steps tbody tr")]).toEqual([
      "✓ 1 completed",
      expect.stringMatching(/^parseDocuments\s+1\s+0\s+\S/),
    ]);
    await inspect("workflow");
  });

  test.for(["research", "article"])("%s: its form gives the same result as its sample", async (name, context) => {
    await startExample(name, context);
    await reach("completed");
    expect((await server.acme.get(`${name}-1`)).result).toEqual((await start(examples[name], `${name}-2`)).result);
  });

  test("support: a supervisor rejects a refund, and the customer's turn looks like a conversation", async (context) => {
    await startExample("support", context);
    await follow("Answer talk[1]/billing");
    await page.locator("summary", { hasText: "Reject" }).click();
    await field("Reason").fill("They are out of warranty.");
    await inspect("approval");
    await press("Reject");
    await follow("Answer talk[2]/customer");
    expect(await page.locator(".chat li").evaluateAll((turns) => turns.map(({ className }) => className))).toEqual([
      "user",
      "assistant",
      "assistant",
    ]);
    expect(await text(".chat li:last-child")).toContain("out of warranty");
    await inspect("conversation", true);
    await page.getByRole("textbox", { name: "Message" }).fill("A pity. Goodbye.");
    await field("Yes").check();
    await press("Send answer");
    await reach("completed");
  });

  test("a step's failures lead to their runs, and from there to one action on them all", async () => {
    const bill = (id, customer, lines, options?) =>
      server.acme.runs(defineBilling(options)).start({ customer, lines }, { id });
    await bill("I-1", "Kestrel", [1], { onFailure: "rollback" });
    await bill("I-2", "Kestrel", [1]);
    await bill("I-3", MARKUP, [1]);
    await bill("I-4", "Kestrel", []);
    await visit("olga", "/workflows/billing");
    await inspect("failures");
    await follow("3 failures: see the runs that failed at charge");
    expect(await page.locator("tbody .name").allInnerTexts()).toEqual(["I-3", "I-2", "I-1"]);
    expect(await text("tbody tr:last-child")).toMatch(/rolled back\s+each\[0\]\/charge step failed/);
    await inspect("failed-at-step", true);
    await follow("customer: Kestrel");
    await follow("Resume all");
    expect([await text("h1"), await text(".heading .facts")]).toEqual([
      "Resume 1 run?",
      expect.stringContaining("customer=Kestrel"),
    ]);
    await inspect("resume-all");
    await press("Resume 1 run");
    expect(await text()).toMatch(/Queued 1 run\s.*I-1 It has ended/s);
    await inspect("resumed-all");
    await visit("olga", "/runs?workflow=billing");
    await follow("Cancel all");
    await press("Cancel 2 runs");
    const { runs } = await server.acme.list({ workflow: "billing" });
    expect(runs.map(({ status }) => status)).toEqual(["completed", "cancelled", "cancelled", "rolled_back"]);
  });

  test("order: takes the carrier's event, and asks before it rolls back", async (context) => {
    await startExample("order", context);
    await reach("waiting");
    await follow("Send shipped");
    await field("Tracking").fill("Z9");
    await press("Send event");
    expect(await page.getByRole("link", { name: "Send shipped" }).count()).toBe(0);
    await server.acme.runs(examples.order).send("order-1", "shipped", { tracking: "late" });
    await page.getByText("never taken").waitFor();
    expect(await page.locator("#events .badge").allInnerTexts()).toEqual([
      expect.stringMatching(/^\W+taken$/),
      expect.stringContaining("never taken"),
    ]);
    expect((await server.send("olga", "/ops/runs/order-1/events/shipped")).status).toBe(409);
    await follow("Roll back");
    expect((await server.acme.get("order-1")).waiting).toMatchObject([{ kind: "sleep" }]);
    await press("Roll back this run");
    await reach("rolled_back");
    await inspect("rolled-back");
    expect((await server.acme.get("order-1")).progress.undone).toEqual(["charge", "reserve"]);
  });
});
