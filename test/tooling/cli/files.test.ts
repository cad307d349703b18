import { randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { z } from "zod";
import { toJsonSchema } from "../../../src/core/values/json.js";
import { defineState, fact, file, openDatabase, output, workflow } from "../../../src/index.js";
import { applySets } from "../../../src/tooling/cli/input/set.js";
import { tempDir } from "../../support/files.js";
import { project } from "./bundled.js";

const data = randomBytes(900);
const base64 = data.toString("base64");

test("--set supplies a file, with the type that its extension tells", async () => {
  const path = join(tempDir(), "Invoice 7.PDF");
  writeFileSync(path, data);
  const schema = toJsonSchema(z.object({ scan: file().describe("A scan").optional(), pages: z.array(file()) }));
  const scan = { mimeType: "application/pdf", data: base64, name: "Invoice 7.PDF" };
  expect(await applySets({}, [`scan=@${path}`, `pages.0=@${path}`, "pages.0.mimeType=image/png"], schema)).toEqual({
    scan,
    pages: [{ ...scan, mimeType: "image/png" }],
  });
  await expect(applySets({}, [`scan=${path}`], schema)).rejects.toThrow("Put @ before its path");
});

test("the audit, show and the report give a file's size, and never its bytes", { timeout: 120_000 }, async () => {
  const state = defineState({ scan: fact(file()), copy: output(file()) });
  const keep = state.step("keep", { reads: ["scan"], writes: ["copy"], run: ({ scan }) => ({ copy: scan }) });
  const flow = workflow({ name: "files", state, input: ["scan"], result: ["copy"], flow: [keep] });
  const made = project({});
  const db = await openDatabase(made.db);
  await db
    .tenant("default")
    .runs(flow)
    .start({ scan: { mimeType: "image/png", data } }, { id: "a" });
  await db.close();
  const calls = [
    ["audit", "a", "--json"],
    ["show", "a"],
    ["report", "a", "--out", "a.html"],
  ];
  const [audit, show] = await Promise.all(calls.map((call) => made.baton(...call)));
  for (const text of [audit.stdout, show.stdout, readFileSync(join(made.dir, "a.html"), "utf8")]) {
    expect(text).toContain("900 bytes of binary data");
    expect(text).not.toContain(base64.slice(0, 16));
  }
});
