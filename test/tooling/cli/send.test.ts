import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { library, project } from "./bundled.js";

const source = (flow, note = "") => `
  import { z } from "zod";
  import { defineState, fact, workflow } from ${JSON.stringify(library)};
  const state = defineState({ tracking: fact(z.string()), note: fact(z.string()), ok: fact(z.boolean()) });
  const shipped = state.event("shipped", { writes: ["tracking"], subject: () => "box 1", deadline: { after: "2w" } });
  const late = state.event("late", { writes: [], deadline: { after: 0, otherwise: () => ({}) } });
  const ask = state.human("ask", { reads: [], writes: ["ok", ${note}], question: "Fine?" });
  const [rest, added] = ["rest", "added"].map((name) => state.sleep(name, { for: "3d" }));
  const define = (flow, previous) => workflow({ name: "parcel", state, input: [], result: ["tracking"], flow, previous, sample: {} });
  const older = define([late, shipped, ask, rest]);
  export const parcel = ${flow};
`;

test("a run is sent its event, and the command says what it waits for and until when, across deploys", async () => {
  const { dir, db, baton, write } = project({
    "langgraph.json": { graphs: { parcel: "parcel.ts:parcel" } },
    "parcel.ts": source("older"),
  });
  const started = await baton("run", "parcel", "--id", "P");
  expect([started.status, started.stdout]).toEqual([
    3,
    expect.stringMatching(/is waiting for an event, until 20.* UTC/),
  ]);
  expect(started.stdout).toContain("npx baton send P shipped --subject 'box 1' --value");

  // Only the older flow fits the run, and its question has gained an optional write.
  write("parcel.ts", source("define([added, late, shipped, ask, rest], [older])", '"note?"'));
  const sent = await baton(
    "send",
    "P",
    "shipped",
    "--subject",
    "box 1",
    "--set",
    "tracking=007",
    "--key",
    "k",
    "--by",
    "DHL",
  );
  expect(sent.stdout).toContain("is waiting for a person");
  const asleep = await baton("answer", "P", "--set", "ok=true", "--set", "note=Thanks");
  expect(asleep.stdout).toMatch(/rest sleeps until 20.* UTC/);

  const [check, list, audit] = await Promise.all([
    baton("check", "--db", db),
    baton("list"),
    baton("audit", "P"),
    baton("report", "P"),
  ]);
  expect(check.stdout).toContain("1 unfinished run, and none is blocked");
  expect(list.stdout).toMatch(/rest +a timer, until 20/);
  expect(audit.stdout).toMatch(
    /deadline +late passed at.*event +shipped about box 1, sent by DHL\n +out tracking: "007"/s,
  );
  expect(readFileSync(join(dir, "P.html"), "utf8")).toMatch(
    /waiting for a timer, until.*DHL<\/strong> sent.*No event came/s,
  );

  write("parcel.ts", source("older", '"note?"'));
  const { waiting } = (await baton("rerun", "P", "--keep-answers", "--json")).json();
  expect(waiting.map(({ step }) => step)).toEqual(["rest"]);
});
