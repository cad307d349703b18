import { expect, test } from "vitest";
import { openDatabase } from "../../../src/index.js";
import { fixtures, library, project, projectOf } from "./bundled.js";
import { order, quick, sample } from "./fixtures/workflows.js";
import * as checkout from "./project.js";

/** Dates, a parallel and a failure each go wrong when a run straddles two copies of the library. */
const source = (from, extra = "") => `
import { z } from "zod";
import { defineState, fact, parallel, workflow } from ${JSON.stringify(from)};
${extra}
const state = defineState({ at: fact(z.date()), ok: fact(z.boolean()), year: fact(z.number()) });
const stamp = state.step("stamp", { reads: [], writes: ["at"], run: () => ({ at: new Date(0) }) });
const ask = state.human("ask", { reads: [], writes: ["ok"], question: "Well?" });
const year = state.step("year", { reads: ["at"], writes: ["year"], run: ({ at }) => ({ year: String(at.getUTCFullYear()) }) });
export default workflow({ name: "years", state, input: [], result: ["year"], flow: [parallel(stamp, ask), year] });
`;

test.each([
  ["another copy of the library", checkout.project, source(library)],
  ["a folder that is no ES module package, with a top-level await", project, source(library, "await 0;")],
  ["a file that needs CommonJS", checkout.project, source(checkout.library, "void __dirname;")],
])("runs a workflow from %s, under a graph id that is not its name", async (_, projectWith, code) => {
  const { baton } = projectWith({ "langgraph.json": { graphs: { mine: { path: "./flow.ts" } } }, "flow.ts": code });
  expect(await baton("run", "mine", "--id", "Y")).toMatchObject({ status: 3 });
  const { error, progress } = (await baton("answer", "Y", "--set", "ok=true", "--json")).json();
  expect(error).toMatchObject({ code: "contract_violation", step: "year" });
  expect(progress.completed).toEqual(["stamp", "ask"]);
});

test("check reports each broken workflow and skips foreign graphs, and neither stops another from running", async () => {
  const { baton } = project({
    "langgraph.json": {
      graphs: {
        unsound: "./unsound.ts",
        halfWritten: "./half.ts:graph",
        plain: "./plain.ts:graph",
        python: "./agent.py:graph",
        big: `${fixtures}:large`,
        order: `${fixtures}:order`,
      },
    },
    "unsound.ts": source(library).replace("parallel(stamp, ask)", "ask"),
    "half.ts": "export const graph = (;",
    "plain.ts": "export const graph = { invoke() {} };",
  });
  const checked = await baton("check", "--json");
  const [unsound, half, big, sound] = checked.json().workflows;
  expect([checked.status, checked.json().ok]).toEqual([1, false]);
  expect(checked.stderr).toContain('Skipping "plain"');
  expect(unsound.problems).toMatchObject([{ code: "missing_producer", step: "year", field: "at" }]);
  expect(half.error).toContain("half.ts:1:22");
  expect(big.warnings).toMatchObject([{ code: "unread_output", field: "unread" }]);
  expect(sound.fields.find(({ field }) => field === "price")).toMatchObject({
    writtenBy: ["quote"],
    readBy: ["approve", "pay"],
    dropped: ["after pay"],
  });

  expect((await baton("run", "large")).status).toBe(0);
  expect(await baton("run", "unsound")).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('Step "year" reads "at"'),
  });
});

test("check --mermaid prints the diagram alone", async () => {
  const { status, stdout } = await projectOf("twice", "order").baton("check", "twice", "--mermaid");
  expect(status).toBe(0);
  expect(stdout).toBe(`flowchart TD
  n0(["twice"])
  n1["quote"]
  n2[/"approve"/]
  n3[/"vet"/]
  n4(["result"])
  n0 --> n1
  n1 --> n2
  n1 --> n3
  n2 --> n4
  n3 --> n4
`);
});

test("check --db lists every tenant's runs that the new code cannot finish", async () => {
  const { db: file, baton } = project({
    "langgraph.json": { graphs: { order: "./flow.ts", quick: `${fixtures}:quick` } },
    "flow.ts": source(library).replace('"years"', '"order"'),
  });
  const db = await openDatabase(file);
  for (const tenant of ["acme", "zenith"]) await db.tenant(tenant).runs(order).start(sample, { id: "O" });
  await db.tenant("other").runs(quick).start(sample, { wait: false });
  await db.close();

  const all = await baton("check", "--db", file, "--json");
  expect([all.status, all.json().unfinished]).toEqual([1, 3]);
  expect(all.json().blocked.map(({ tenant, id }) => `${tenant}/${id}`)).toEqual(["zenith/O", "acme/O"]);
  expect((await baton("check", "--db", file, "--tenant", "other")).status).toBe(0);
  const refused = await baton("resume", "O", "--tenant", "acme");
  expect(refused).toMatchObject({ status: 2, stderr: expect.stringContaining("npx baton rerun O --tenant acme") });
});
