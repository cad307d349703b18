// The manual's pages, and the code in them.
import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { root } from "./files.js";

export const pages = ["README.md", ...readdirSync(join(root, "docs")).map((name) => `docs/${name}`)].filter((page) =>
  page.endsWith(".md"),
);
export const textOf = (page) => readFileSync(join(root, page), "utf8");

/** A block that starts with `// graphs/…` is that file; any other stands alone. */
export const blocks = pages.flatMap((page) =>
  Array.from(textOf(page).matchAll(/^```ts\n(.*?)^```/gms), ([, code], at) => ({
    code,
    path: /^\/\/ (graphs\/\S+)/.exec(code)?.[1] ?? `${page.replace(/\W/g, "-")}-${at}.ts`,
  })),
);

/** Writes the blocks into this folder, and lays it out like a checkout. */
export function layOut(dir) {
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
