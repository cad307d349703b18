import fc from "fast-check";
import { describe, expect, test } from "vitest";
import sample from "../../../graphs/loan/sample.json" with { type: "json" };
import { parseDocuments } from "../../../graphs/loan/steps.js";

const { application, payslip } = sample.documents;
const right = { applicantName: "Priya Raman", income: 1_800_000, employer: "Kestrel Freight Ltd", loanAmount: 500_000 };

const parse = (documents) => parseDocuments.invoke({ documents: { application, payslip, ...documents } });
const read = async (documents) => (await parse(documents)).output.parsedFields;
const withLoan = (line) => ({ application: application.replace("Loan amount: 500,000", () => line) });
const withPay = (line) => ({ payslip: payslip.replace("Gross monthly income: 150,000", () => line) });

describe("layout", () => {
  test.for(
    Object.entries({
      "as it is": (text) => text,
      "with a byte-order mark and Windows line ends": (text) =>
        `\ufeff${text.replace(/^.*\n/, "").replaceAll("\n", "\r\n")}`,
      "with old Mac line ends": (text) => text.replaceAll("\n", "\r"),
      "with non-breaking spaces": (text) => text.replaceAll(" ", "\u00a0"),
      "with doubled spaces": (text) => text.replaceAll(" ", "  "),
      "with tabs for spaces": (text) => text.replaceAll(" ", "\t"),
      "with invisible marks": (text) => text.replaceAll(": ", ":\u200e \u200b"),
      "with blank and indented lines": (text) => text.replaceAll("\n", "  \n\n    "),
      "with a terminal's colours, and padded with NULs": (text) => text.replace(/^.+$/gm, "\x1b[1m$&\x1b[0m\0\0"),
      "as a list": (text) => text.replaceAll("\n", "\n- "),
      "as a numbered list": (text) => text.replaceAll("\n", "\n1. "),
      "with bold labels": (text) => text.replace(/^(.*): /gm, "**$1:** "),
      "as a table": (text) => text.replace(/^(.*): (.*)$/gm, "| $1 | $2 |"),
      "as quoted CSV": (text) => text.replace(/^(.*): (.*)$/gm, '"$1","$2"'),
      "on one line": (text) => text.replace(/^.*\n/, "").replaceAll("\n", "; "),
      "on one line, after its title": (text) => text.replaceAll("\n", ". "),
      "in two columns": (text) => text.replace(/Raman\n/, "Raman     "),
      ...Object.fromEntries(
        [":", " : ", "：", " = ", "\t", "    ", " - ", " – ", " ....... ", ";", ":\n", ":- "].map((mark) => [
          `with ${JSON.stringify(mark)} after each label`,
          (text) => text.replaceAll(": ", mark),
        ]),
      ),
    }),
  )("reads the sample %s", async ([, retype]) => {
    expect(await read({ application: retype(application), payslip: retype(payslip) })).toEqual(right);
  });

  test("reads any letter case, and keeps names as they were typed", async () => {
    expect(await read({ application: application.toUpperCase(), payslip: payslip.toLowerCase() })).toEqual({
      ...right,
      applicantName: "PRIYA RAMAN",
      employer: "kestrel freight ltd",
    });
  });

  test("reads another applicant's forms, and passes over the figures that are not asked for", async () => {
    const documents = {
      application:
        "Personal loan request, 3 March 2026\nApplicant's full name: Zoë O'Neill-Brandt\nSpouse name: Kai Brandt\n" +
        "Employed by: Brandt & Söhne GmbH\nAnnual salary: EUR 50.000\nExisting loan amount: 3.000,00 €\n" +
        "Monthly loan amount: 400\nAmount requested: 12.500,00 € over 36 months",
      payslip:
        "Company name: BRANDT & SÖHNE\nEmployee name: O'NEILL-BRANDT, Zoe\nEmployee ID: 7731\nPay period: February 2026\n" +
        "Basic pay 3.900,00\nGross pay 4.166,67\nGross pay YTD 8.333,34\nIncome tax 801,10\nLoan: 150,00\nNet pay 2.790,12",
    };
    expect(await read(documents)).toEqual({
      applicantName: "Zoë O'Neill-Brandt",
      employer: "Brandt & Söhne GmbH",
      income: 50_000.04,
      loanAmount: 12_500,
    });
  });
});

describe("amounts", () => {
  test.for([
    ...[
      "45000",
      "45,000",
      "45,000.00",
      "45.000,00",
      "45 000",
      "45\u202f000,00",
      "45'000",
      "45k",
      "45 K",
      "0.45 lakh",
      "４５０００",
    ].map((typed) => [typed, 45_000]),
    ...[
      "$45,000",
      "US$ 45,000",
      "45,000 USD",
      "£45,000.",
      "€45.000",
      "45.000,- €",
      "CHF 45’000",
      "R$ 45.000,00",
      "45 thousand",
    ].map((typed) => [typed, 45_000]),
    ...["₹4,20,000", "Rs. 4,20,000/-", "Rs.420000", "INR 4.2 lakhs", "4.2L", "4,20,000 rupees only", "0,42 Mio"].map(
      (typed) => [typed, 420_000],
    ),
    ["1,20,00,000", 12_000_000],
    ["1.2 crore", 12_000_000],
    ["1.200.000", 1_200_000],
    ["1.1m", 1_100_000],
    ["45000,5", 45_000.5],
    ["999.99", 999.99],
  ])("reads %s as %d", async ([typed, amount]) => {
    expect((await read(withLoan(`Loan amount: ${typed}`))).loanAmount).toBe(amount);
  });

  test.for([
    "Loan amount (INR): 450000",
    "Loan amount (in lakhs): 4.5",
    "loan_amount=450000",
    "loanAmount: 450000",
    "Principal 450,000",
    "Loan amount Rs. 4,50,000",
    "Loan amount: 450k\nRequested amount: 450,000",
  ])("reads the line %j", async (line) => {
    expect((await read(withLoan(line))).loanAmount).toBe(450_000);
  });

  test.for([
    ...[
      "45.000",
      "45,00",
      "1.250k",
      "4,5000",
      "45,000,00",
      "45.000.00",
      "45,000.000",
      "0,500",
      "45 000,500",
      ".5m",
      "45,000\t500",
    ],
    ...[
      "-45,000",
      "−45,000",
      "(45,000)",
      "45,000-",
      "40-45k",
      "45,000 or 50,000",
      "4.5e4",
      "45,OOO",
      "45000¹",
      "45%",
      "<45,000",
    ],
    ...[
      "forty-five thousand",
      "up to 45,000",
      "45 billion",
      "45k lakh",
      "$45,000 EUR",
      "99999999999999999999",
      "0",
      "900 per month",
    ],
  ])("will not guess at %j, and names the field, the line and the fix", async (typed) => {
    await expect(read(withLoan(`Loan amount: ${typed}`))).rejects.toThrow(
      /loanAmount\) on line 3 of the application .*\. (Write|Give)/,
    );
  });

  test("reads an amount as any locale writes it, or refuses it, but never reads another", async () => {
    const locale = fc.constantFrom("en-US", "en-IN", "de-DE", "de-CH", "fr-FR", "es-ES", "pt-BR", "sv-SE", "nl-NL");
    const style = fc.constantFrom(
      {},
      { minimumFractionDigits: 2 },
      ...["EUR", "USD", "INR"].map((currency) => ({ style: "currency", currency })),
    );
    const amounts = fc.oneof(
      fc.integer({ min: 1, max: 999_999 }),
      fc.integer({ min: 1, max: 2e9 }).map((cents) => cents / 100),
    );
    let refused = 0;
    const property = fc.asyncProperty(amounts, locale, style, async (amount, where, how) => {
      const found = await read(withLoan(`Loan amount: ${amount.toLocaleString(where, how)}`)).catch(
        () => void refused++,
      );
      if (found) expect(found.loanAmount).toBe(amount);
    });
    await fc.assert(property, { seed: 72, numRuns: 500 });
    expect(refused).toBeLessThan(100);
  });
});

describe("income", () => {
  test.for([
    ["Annual income: 60,000", 60_000],
    ["Monthly salary: 5,000", 60_000],
    ["Gross pay (monthly): 5,000\nNet pay: 3,900", 60_000],
    ["Take-home pay: 3,900\nIncome: 5,000/month before tax", 60_000],
    ["Salary: 60k p.a.", 60_000],
    ["Salary: 5000/m", 60_000],
    ["Salary: 6 LPA", 600_000],
    ["Pay frequency: Weekly\nGross: 1,000", 52_000],
    ["Pay period: Bi-weekly\nTotal earnings: 1,000", 26_000],
    ["Pay period: 2026-02-01 to 2026-02-28\nGross pay: 5,000", 60_000],
    ["Pay period: 1 March 2026 - 31 March 2026\nGross pay: 5,000", 60_000],
    ["Payslip for March 2026\nGross salary: 5,000", 60_000],
    ["Annual salary: 60,000\nGross monthly pay: 5,000", 60_000],
  ])("reads %j as %d a year", async ([lines, income]) => {
    expect((await read(withPay(lines))).income).toBe(income);
  });

  test.for([
    ["Gross pay: 5,000", "names no period"],
    ["Pay period: March 2026\nSalary: 60,000", "names no period"],
    ["Pay period: 1 to 15 March 2026\nGross pay: 5,000", "names no period"],
    ["Pay period: Bi-monthly\nGross pay: 5,000", "names no period"],
    ["Monthly income: 60,000 per year", "contradict"],
    ["Gross monthly pay   5,000   15,000", "more than one figure"],
    ["Net monthly pay: 3,900", "net pay is not enough"],
    ["Monthly income: 3,900 (net)", "net pay is not enough"],
  ])("refuses %j", async ([lines, why]) => {
    await expect(read(withPay(lines))).rejects.toThrow(why);
  });

  test("raises an issue when only the applicant vouches for it", async () => {
    const { output, openIssues } = await parse({
      application: `${application}Annual income: 60,000`,
      ...withPay("Net pay: 3,900"),
    });
    expect([output.income, openIssues]).toEqual([60_000, [expect.stringContaining("applicant's own figure")]]);
  });
});

describe("gaps and disagreements", () => {
  test("lists every missing field at once", async () => {
    await expect(read({ application: "", payslip: "" })).rejects.toThrow(
      /name is missing.*employer is missing.*loanAmount\) is missing.*income.* is missing/s,
    );
  });

  test.for(["Employer:", "Employer: N/A", "Employer: ______"])(
    "takes %j for a missing field, and not the next line for its value",
    async (line) => {
      await expect(read({ payslip: payslip.replace(/Employer.*/, line) })).rejects.toThrow("employer is missing");
    },
  );

  test.for([
    ["Loan amount: 50,000", /loan amount.*line 3 of the application.*line 5 of the application.*disagree/],
    ["Revised loan amount: 50,000", /loan amount.*disagree/],
    ["Annual income: 2,400,000", /income.*line 4 of the payslip.*line 5 of the application.*disagree/],
    ["Employer: Heron Freight Ltd", /employer.*line 5 of the application.*line 3 of the payslip.*disagree/],
  ])("shows both lines when the application adds %j", async ([line, error]) => {
    await expect(read({ application: application + line })).rejects.toThrow(error);
  });

  test("will not read past a note that changes every amount's unit", async () => {
    await expect(read({ application: `(All figures in INR '000)\n${application}` })).rejects.toThrow(
      "amounts in the application are ambiguous",
    );
  });

  test("refuses someone else's payslip", async () => {
    await expect(read({ payslip: payslip.replace("Priya", "Arun") })).rejects.toThrow(
      /name is ambiguous: line 2 of the application .* and line 2 of the payslip/,
    );
  });

  test("will not compare a loan and an income in different currencies", async () => {
    await expect(read({ ...withLoan("Loan amount: $45,000"), ...withPay("Annual income: ₹4,20,000") })).rejects.toThrow(
      "differ in currency",
    );
  });
});
