import { crashTest } from "langgraph-baton/testing";
import { describe, expect, test } from "vitest";
import { graph, research } from "./graph.js";
import { readDeployment, readPricing } from "./steps.js";

const vendor = (name, pages) => ({ name, pages: { pricing: "", deployment: "", compliance: "", ...pages } });

describe("with no model", () => {
  test("compares the sample's vendors in input order", async () => {
    const { summaries, comparison, openIssues } = await graph.invoke(research.sample);
    expect(summaries.map(({ compliance }) => compliance.map((claim) => claim.standard))).toEqual([
      ["SOC 2", "GDPR"],
      ["HIPAA", "GDPR", "ISO 27001"],
      [],
    ]);
    expect(summaries[2]).toMatchObject({ name: "Tarn Metrics", deploymentModel: "unknown" });
    expect(summaries[2].uncertain).toEqual(expect.arrayContaining(["SOC 2 only planned", "HIPAA denied"]));
    expect(comparison).toContain("| vendor-hosted, managed in your cloud | claimed | - | claimed | - |");
    expect(openIssues).toEqual([]);
  });

  test("wherever a crash falls, no vendor is lost, repeated or moved", async () => {
    const { summaries, comparison } = await graph.invoke(research.sample);
    await crashTest(research, { check: (run) => expect(run.result).toEqual({ summaries, comparison }) });
  });

  test.each(
    [
      [
        "Acme is SOC 2 certified. Customers in the process of getting SOC 2 can ask for our report.",
        ["Acme is SOC 2 certified."],
        [],
      ],
      ["This page is for teams exploring HIPAA apps.", [], []],
      ["GDPR shaped every table in our schema.", [], ["GDPR unclear"]],
      ["Never render a `<script>` element. We comply with GDPR.", ["We comply with GDPR."], []],
      ["We are [ISO 27001](/iso.html) certified. More &amp; more.", ["We are [ISO 27001](/iso.html) certified."], []],
      [`We comply with GDPR.\n\n${"“".repeat(40_000)}`, ["We comply with GDPR."], []],
      [`We comply with GDPR.\n\n${"<!--".repeat(40_000)}`, ["We comply with GDPR."], []],
      [`We comply with GDPR.\n\n\`\`\`${"\n".repeat(200_000)}`, ["We comply with GDPR."], []],
    ].map(([page, quotes, doubts]) => ({ page, quotes, doubts })),
  )("quotes what is plain, and no more, in $page", async ({ page, quotes, doubts }) => {
    const pages = { pricing: "Pro is $9/month.", deployment: "Acme is SaaS.", compliance: page };
    const [summary] = (await graph.invoke({ vendors: [vendor("Acme", pages)] })).summaries;
    expect(summary.compliance.map(({ quote }) => quote)).toEqual(quotes);
    expect(summary.uncertain).toEqual(doubts);
  });

  test.each([
    [[], /at least one vendor/],
    [[vendor(" ", {})], /Give the vendor a name/],
    [[vendor("long ".repeat(40), {})], /within 24 tokens/],
    [[{ name: "Acme", pages: { pricing: "", deployment: "" } }], /compliance/],
  ])("refuses bad input and names the fault (%#)", async (vendors, fault) => {
    await expect(graph.invoke({ vendors })).rejects.toThrow(fault);
  });

  test.each([
    ["Plans start at €1.200,50 per year. There is no free tier.", "from €1.200,50 per year"],
    ["You get $300 in credits. Pro is $8/user/month.", "lists $8/user/month; per seat"],
    ["| Plan | Monthly |\n|---|---|\n| Free | $0 |\n| Pro | $20 |", "lists $20/month; free tier"],
    ["Pay as you go. A free plan is coming soon.", "usage-based"],
    ["Your bill is based on the resources you consume. Contact us for pricing.", "usage-based; custom quotes"],
    ["Storage is $0.02 per GB.", "lists $0.02 per GB; usage-based"],
    [
      "## Discontinued plans\n\n### Hobby\n\nThe free tier has 1 GB, then $5/month.\n\n## Plans\n\nPro is $9/month.",
      "lists $9/month",
    ],
    ["Our customers love us, and send 100 requests per second.", "unknown"],
  ])("reads the pricing in %j", async (pricingPage, signal) => {
    expect((await readPricing.invoke({ name: "Acme", pricingPage })).output.pricing.signal).toBe(signal);
  });

  test.each([
    ["Acme is SaaS only, and cannot be self-hosted.", ["vendor-hosted"]],
    ["## Self-hosting\n\nWe do not offer this.", []],
    ["Run it on-premises. BYOC is on the roadmap.", ["self-hosted"]],
    ["We operate the cluster in your AWS account.", ["managed in your cloud"]],
    ["Deploy Acme to your Kubernetes cluster, or sign up for Acme Cloud.", ["vendor-hosted", "self-hosted"]],
    ["Acme runs the control plane; the data plane runs in your AWS account.", ["managed in your cloud"]],
    ["Acme is self-hosted by our customers.", ["self-hosted"]],
    ["Can I self-host Acme?\n\nNo.", []],
  ])("reads the deployment in %j", async (deploymentPage, models) => {
    expect((await readDeployment.invoke({ name: "Acme", deploymentPage })).output.deployment.models).toEqual(models);
  });
});
