// test/types/types.test.ts type-checks the code blocks.
import { execFile } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { join, posix } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { blocks, layOut, pages, textOf } from "./support/docs.js";
import { root, tempDir } from "./support/files.js";
import { TSX } from "./support/tsx.js";

test("every code block that is a whole program runs, and the tutorial's tests pass", async () => {
  const dir = layOut(tempDir());
  const run = async (...args) =>
    (await promisify(execFile)(process.execPath, args, { cwd: dir, env: { ...process.env, NODE_ENV: undefined } }))
      .stdout;
  const whole = blocks.filter(({ code }) => !/^declare |"vitest"|process\.env|\.work\(/m.test(code));
  writeFileSync(join(dir, "all.ts"), whole.map(({ path }) => `await import("./${path}");`).join("\n"));
  expect(await run(...TSX, "all.ts")).toContain("Your loan of 12000 was approved.");
  expect(
    JSON.parse(await run("node_modules/vitest/vitest.mjs", "run", "graphs/expense", "--reporter=json")),
  ).toMatchObject({ numPassedTests: 3 });
});

test("every link between pages leads somewhere", () => {
  const anchorsOf = (page) =>
    Array.from(textOf(page).matchAll(/^#+ (.*)/gm), ([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const broken = pages.flatMap((page) =>
    Array.from(textOf(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)/g)).flatMap(([link, file, anchor]) => {
      const target = file ? posix.join(posix.dirname(page), file) : page;
      // A fork may have deleted the bundled workflows.
      const found =
        target.startsWith("graphs/") ||
        (existsSync(join(root, target)) && (!anchor || anchorsOf(target).includes(anchor)));
      return found ? [] : [`${page}: ${link}`];
    }),
  );
  expect(broken).toEqual([]);
});
