// Programs for child processes. A bundle starts several times faster than the same modules loaded one by one.
import { cpSync, existsSync, mkdtempSync, renameSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { buildSync } from "esbuild";
import { inject } from "vitest";
import { root } from "./files.js";

/** Bundles files, by their new names, into `outdir` of a package like ours, once in a run. Gives the package's folder. */
export function bundlePackage(entries, outdir) {
  const dir = join(inject("scratch"), Object.values(entries)[0].replace(/\W/g, "-"));
  if (existsSync(dir)) return dir;
  const draft = mkdtempSync(`${dir}-`);
  symlinkSync(join(root, "node_modules"), join(draft, "node_modules"), "junction");
  for (const name of ["package.json", "bin"]) cpSync(join(root, name), join(draft, name), { recursive: true });
  buildSync({
    absWorkingDir: root,
    entryPoints: entries,
    outdir: join(draft, outdir),
    splitting: true,
    bundle: true,
    platform: "node",
    format: "esm",
    minifyWhitespace: true,
    external: ["better-sqlite3", "pg", "pg-boss", "@langchain/openai", "tsx", "jsonc-parser", "gpt-tokenizer"],
    banner: { js: 'const require = (await import("node:module")).createRequire(import.meta.url);' },
  });
  try {
    renameSync(draft, dir);
  } catch (error) {
    // Another test file may have finished the same bundle first.
    if (!existsSync(dir)) throw error;
  }
  return dir;
}

/** The path of a program that does what this TypeScript file does. */
export function bundleProgram(entry) {
  return join(bundlePackage({ main: entry }, "bundle"), "bundle", "main.js");
}
