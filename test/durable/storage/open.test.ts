import { existsSync, readdirSync } from "node:fs";
import { join, relative } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { openDatabase } from "../../../src/index.js";
import { tempDir } from "../../support/files.js";
import { open, thrownBy } from "../../support/runs.js";

test("an unknown option is refused before any file is made, and its value is not shown", async () => {
  const dir = tempDir();
  const { code, message } = await thrownBy(() => openDatabase(join(dir, "runs.db"), { encryptionKey: "hunter2" }));
  expect([code, message.includes("hunter2"), readdirSync(dir)]).toEqual(["invalid_input", false, []]);
  expect(message).toContain('unknown option "encryptionKey"');
});

test.each([
  ["relative", (file) => `file:./${relative(".", file)}`],
  ["absolute", (file) => `file:${file}`],
  ["percent-encoded", (file) => pathToFileURL(file).href],
])("a file: URL that is %s opens the file that it names", async (_, spell) => {
  const file = join(tempDir(), "my dev.db");
  await open(spell(file));
  expect([existsSync(file), existsSync("file:.")]).toEqual([true, false]);
});

test.each(["file:./dev.db?mode=ro", "file://server/dev.db", "file://ada:hunter2@server/dev.db", "file:./100%.db"])(
  "%s is refused, and not taken for another file",
  async (address) => {
    const { code, message } = await thrownBy(() => openDatabase(address));
    expect([code, message.includes("hunter2")]).toEqual(["invalid_input", false]);
    expect(message).toContain("file:./runs.db");
  },
);
