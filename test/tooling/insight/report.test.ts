import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { z } from "zod";
import { fact, handoff, output, parallel } from "../../../src/index.js";
import { renderReport } from "../../../src/tooling/insight/report/report.js";
import { lacksBrowser, launchBrowser } from "../../support/browser.js";
import { prose, range, scripted, started, stateOf, toolOf } from "./workflows.js";

const SSN = "078-05-1120";

async function reportOf({ runs, run }, options = {}) {
  const [entries, verdict] = [await runs.audit(run.id), await runs.verify(run.id)];
  return renderReport({ run: await runs.get(run.id), entries, verdict, ...options });
}

/** Every kind of node, nested, up to a question. */
function nested() {
  const { state, step } = stateOf(["items", "item", "size", "sizes", "draft", "round", "ok"], {
    ssn: fact(z.string(), { sensitive: true }),
    band: output(z.string(), { merge: "highestConfidence" }),
    note: output(z.string()),
  });
  const rate = (name, band, confidence) =>
    step(name, ["topic"], ["band"], () => handoff({ output: { band }, confidence }));
  const sized = (name) => step(name, ["item"], ["size"], ({ item }) => ({ size: item * 2 }));
  const cases = { small: [sized("quick")], large: [sized("slow")], none: [sized("never")] };
  const route = state.branch("route", { reads: ["item"], choose: ({ item }) => (item > 1 ? "large" : "small"), cases });
  const each = state.forEach("each", { over: "items", as: "item", flow: [route], collect: { sizes: "size" } });
  const write = step("write", ["round?"], ["draft", "round"], ({ round = 0 }) =>
    handoff({
      output: { draft: `Draft ${round}`, round: round + 1 },
      decisions: [{ settled: "Kept it short", rejected: [{ option: "An essay", because: "no room" }] }],
      openIssues: round === 0 ? ["No sizes were given"] : [],
    }),
  );
  const polish = state.repeat("polish", { flow: [write], reads: ["round"], until: ({ round }) => round === 2, max: 3 });
  const tools = [toolOf("registry", ({ query }) => `${query} is on file`)];
  const verify = state.agent("verify", {
    reads: ["ssn"],
    allowSensitive: ["ssn"],
    writes: ["note"],
    instructions: "Go.",
    tools,
  });
  const approve = state.human("approve", { reads: ["band", "draft", "note"], writes: ["ok"], question: "Send it?" });
  const flow = [parallel(rate("cautious", "amber", 0.4), rate("bold", "green", 0.9), each), polish, verify, approve];
  const model = scripted([{ name: "registry", args: { query: SSN } }], { note: `Checked ${SSN}` });
  const input = { topic: "tides", items: [1, 2], ssn: SSN };
  return started(state, [...flow, step("send", ["ok"], [], () => ({}))], { input, result: ["sizes"], model });
}

it("masks sensitive values unless asked to reveal them", async () => {
  const begun = await nested();
  expect(await reportOf(begun)).not.toContain(SSN);
  expect(await reportOf(begun, { reveal: true })).toContain(`Checked ${SSN}`);
});

it("shows a huge value once, cut, with the command that prints it whole", async () => {
  const { state, step } = stateOf([]);
  const flow = ["a", "b"].map((name) => step(name, ["topic"], [], () => ({})));
  const page = await reportOf(await started(state, flow, { input: { topic: `BEGIN ${"tide ".repeat(6_000_000)}` } }));
  expect(page.length).toBeLessThan(100_000);
  expect(page.match(/BEGIN/g)).toHaveLength(1);
  expect(page).toContain("of 30,000,006 characters. <code>baton audit R-1 --tenant acme --json</code>");
});

describe.skipIf(lacksBrowser)("in a browser", () => {
  let browser: Awaited<ReturnType<typeof launchBrowser>>;
  beforeAll(async () => {
    browser = await launchBrowser();
  });
  afterAll(() => browser?.close());

  /** Opens a report, and fails the test if it asks for anything or breaks its own policy. */
  async function open(markup, options = {}) {
    const page = await browser.newPage(options);
    page.setDefaultTimeout(0);
    const complaints = [];
    page.on("request", (request) => complaints.push(request.url()));
    page.on("console", (message) => complaints.push(message.text()));
    onTestFinished(async () => {
      await page.close();
      expect(complaints).toEqual([]);
    });
    await page.setContent(markup);
    return Object.assign(page, { text: (selector) => page.locator(selector).first().textContent() });
  }

  const nodesOf = (page) => page.locator("#flow .node title").allTextContents();
  const phone = { viewport: { width: 360, height: 740 } };
  const sidewaysOf = (page) =>
    page.evaluate(() => {
      for (const details of document.querySelectorAll("details")) details.open = true;
      return document.documentElement.scrollWidth - innerWidth;
    });

  /** The marks in a field's row, by the heading of each column. */
  const rowOf = (page, field) =>
    page.evaluate((name) => {
      const [head, ...rows] = document.querySelector(".grid").rows;
      const cells = [...rows.find((row) => row.textContent.startsWith(`${name} `)).cells].slice(1);
      const marks = cells.flatMap((cell) =>
        Array(cell.colSpan).fill([...cell.children].map(({ title }) => title).join()),
      );
      return Object.fromEntries(marks.map((mark, index) => [head.cells[index + 1].textContent, mark]));
    }, field);

  it("shows all of a waiting run, with no script", async () => {
    const page = await open(await reportOf(await nested()), { javaScriptEnabled: false });
    expect(await page.text("header")).toMatch(/waiting.*audit verified/);
    expect(await page.text(".notice")).toMatch(/approve.*Send it\?.*green/);
    expect(await nodesOf(page)).toEqual(
      expect.arrayContaining([
        "slow: completed",
        "never: not taken",
        "polish: completed",
        "approve: waiting",
        "send: not reached",
      ]),
    );
    expect(await page.text("#merges")).toMatch(/cautious.*lost.*amber.*bold.*kept.*green/);
    expect(await page.text("#decisions")).toContain("rejected An essay: no room");
    expect(await page.text("#issues")).toContain("No sizes were given");
    expect(await page.text("#warnings")).toMatch(/under_passing.*Add "sizes"/);
    expect(await page.text("#steps")).toMatch(/Model reply.*Tool registry.*is on file.*Model reply/s);
    expect(await page.locator("#timeline tr:not(.pause)").count()).toBe(8);
    expect(await page.locator("#tokens tbody tr").count()).toBe(7);
  });

  it("marks where a field is written, withheld, read and dropped, and who approved", async () => {
    const begun = await nested();
    await begun.runs.answer("R-1", begun.run.waiting[0].id, { ok: true }, { by: "ada@example.com" });
    const page = await open(await reportOf(begun));
    const band = {
      input: "",
      cautious: "written",
      "each[0]/quick": "",
      verify: "withheld",
      approve: "read,dropped",
      send: "",
    };
    expect(await rowOf(page, "band")).toMatchObject(band);
    expect(await rowOf(page, "topic")).toMatchObject({
      input: "written",
      bold: "read",
      "each[1]/slow": "withheld",
      send: "withheld",
    });
    expect(await page.text("#approvals")).toMatch(/ada@example.com answered.*Send it\?/);
  });

  it("shows failed, rerun and cancelled runs, and a broken audit", async () => {
    const { state, step } = stateOf([]);
    const run = () => Promise.reject(new Error("The line is down"));
    const flaky = state.step("flaky", { reads: [], writes: [], retry: { attempts: 2, backoffMs: 0 }, run });
    const failed = await started(state, [step("first", [], [], () => ({})), flaky]);
    const page = await open(await reportOf(failed, { verdict: { ok: false, head: "abc", brokenAt: 2 } }));
    expect(await page.text("main")).toMatch(/does not verify.*Entry 2.*step_failed.*The line is down/);
    expect(await page.text("#timeline")).toContain("2 failures");

    const again = await open(await reportOf({ ...failed, run: await failed.runs.rerun("R-1") }));
    expect(await again.text("header")).toContain("Rerun of R-1");
    expect(await nodesOf(again)).toEqual(["first: reused", "flaky: failed"]);

    const waiting = await nested();
    await waiting.runs.cancel("R-1");
    const cancelled = await open(await reportOf(waiting));
    expect(await cancelled.text("header")).toContain("cancelled");
    expect(await nodesOf(cancelled)).toContain("approve: stopped");
  });

  it("keeps users' text as text, and within a phone's width", async () => {
    const evil = `"'></pre></title></svg><script>document.title=1</script><img src=x onerror=alert(1)>${"W".repeat(300)}`;
    const name = `<img src=x onerror='1'>&amp;${"n".repeat(80)}`;
    const { state, step } = stateOf([name]);
    const say = () => handoff({ output: { [name]: `\n${evil}` }, decisions: [evil], openIssues: [`${evil}\u202e`] });
    const page = await open(await reportOf(await started(state, [step(`${name}!`, [], [name], say)], { name })), phone);
    expect(await page.locator("script, img").count()).toBe(0);
    expect(await page.text("h1")).toBe(name);
    expect(await page.text("#steps pre")).toBe(`\n${evil}`);
    expect(await page.text("#issues")).toContain(`${evil}\\u202e`);
    expect(await sidewaysOf(page)).toBe(0);
  });

  it("follows the light or dark setting", async () => {
    const markup = await reportOf(await nested());
    const brightness = async (colorScheme) => {
      const page = await open(markup, { ...phone, colorScheme });
      expect(await sidewaysOf(page)).toBe(0);
      return page.evaluate(() => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]));
    };
    expect(await brightness("light")).toBeGreaterThan(200);
    expect(await brightness("dark")).toBeLessThan(50);
  });

  it("stays small and easy to get around for 1,000 steps and 1,000 fields", async () => {
    const { state, step } = stateOf(range(1000).map((index) => `f${index}`));
    const link = (index) =>
      step(`s${index}`, [index ? `f${index - 1}` : "topic"], [`f${index}`], () => ({
        [`f${index}`]: prose(`w${index}x`, 5),
      }));
    // The audit of two steps is extended by hand, which keeps the test quick.
    const { run, entries } = await started(state, [link(0), link(1)]);
    const [start, , second] = entries;
    const slots = (index) => [{ name: `f${index}`, optional: false }];
    const later = range(1000).slice(2);
    const nodeOf = (index) => ({
      ...start.shape.flow[1],
      name: `s${index}`,
      reads: slots(index - 1),
      writes: slots(index),
    });
    start.shape.flow.push(...later.map(nodeOf));
    const valueAt = (index) => ({ [`f${index}`]: prose(`w${index}x`, 5) });
    const more = later.map((index) => ({
      ...second,
      seq: index + 2,
      step: `s${index}`,
      input: valueAt(index - 1),
      output: valueAt(index),
    }));
    const markup = await renderReport({
      run,
      entries: [...entries.slice(0, 3), ...more],
      verdict: { ok: true, head: "" },
    });
    expect(markup.length).toBeLessThan(2_000_000);
    const page = await open(markup);
    await page.locator("#timeline a", { hasText: "s999" }).click();
    expect(await page.locator("#steps details[open]").textContent()).toContain(prose("w999x", 5));
  });
});
