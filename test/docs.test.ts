import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join, posix } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { root, tempDir } from "./support/files.js";
import { TSX } from "./support/tsx.js";
import { typeErrors } from "./support/typecheck.js";

const pages = ["README.md", ...readdirSync(join(root, "docs")).map((name) => `docs/${name}`)].filter((page) =>
  page.endsWith(".md"),
);
const textOf = (page) => readFileSync(join(root, page), "utf8");

/** A block that starts with `// graphs/…` is that file; any other stands alone. */
const blocks = pages.flatMap((page) =>
  Array.from(textOf(page).matchAll(/^```ts\n(.*?)^```/gms), ([, code], at) => ({
    code,
    path: /^\/\/ (graphs\/\S+)/.exec(code)?.[1] ?? `${page.replace(/\W/g, "-")}-${at}.ts`,
  })),
);

/** Writes the blocks into a folder that is laid out like a checkout. */
function layOut() {
  const dir = tempDir();
  for (const name of ["node_modules", "src"]) symlinkSync(join(root, name), join(dir, name), "junction");
  for (const name of ["tsconfig.json", "vitest.config.ts", "test/support"])
    cpSync(join(root, name), join(dir, name), { recursive: true });
  writeFileSync(join(dir, "package.json"), '{ "type": "module" }');
  for (const { path, code } of blocks) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), code);
  }
  return dir;
}

test("every code block type-checks", () => {
  const dir = layOut();
  expect(blocks.length).toBeGreaterThan(10);
  expect(typeErrors(blocks.map(({ path }) => join(dir, path)))).toEqual([]);
});

test("every code block that is a whole program runs, and the tutorial's tests pass", async () => {
  const dir = layOut();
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
