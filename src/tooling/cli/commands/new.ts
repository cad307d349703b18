import { existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join, relative } from "node:path";
import { applyEdits, modify, parse } from "jsonc-parser";
import { errorMessage, invalidInput } from "../../../core/errors.js";
import { readText } from "../../../core/text/files.js";
import { readConfig } from "../../project/config.js";
import type { Call, Outcome } from "../call.js";
import { paragraphs, section } from "../layout.js";
import { filesFor } from "../new/template.js";

const EMPTY_CONFIG = '{\n  "node_version": "20",\n  "graphs": {},\n  "env": ".env"\n}\n';

function checkName(name: string): void {
  if (!/^[\p{L}\d][\p{L}\d_-]{0,39}$/u.test(name))
    throw invalidInput(
      `"${name}" cannot name a workflow. Use up to 40 letters, digits, - and _, such as order-review.`,
    );
  if (/^(node_modules|dist|con|prn|aux|nul|(com|lpt)\d)$/i.test(name))
    throw invalidInput(`"${name}" is a folder name that tools ignore or Windows reserves. Choose another.`);
}

/** The rest of the file keeps its layout. */
function withGraph(config: string, name: string): string {
  const indent = /^[ \t]+(?=")/m.exec(config)?.[0] ?? "  ";
  const formattingOptions = { insertSpaces: indent !== "\t", tabSize: indent.length };
  return applyEdits(config, modify(config, ["graphs", name], `./graphs/${name}/graph.ts:graph`, { formattingOptions }));
}

function isModule(folder: string): boolean {
  const manifest = join(folder, "package.json");
  if (existsSync(manifest)) return parse(readText(manifest))?.type === "module";
  return dirname(folder) !== folder && isModule(dirname(folder));
}

function isInstalled(root: string, name: string): boolean {
  return (createRequire(join(root, "package.json")).resolve.paths(name) ?? []).some((folder) =>
    existsSync(join(folder, name)),
  );
}

function write(folder: string, files: Record<string, string>, config: string, text: string): void {
  mkdirSync(dirname(folder), { recursive: true });
  mkdirSync(folder);
  try {
    for (const [file, content] of Object.entries(files)) writeFileSync(join(folder, file), content);
    writeFileSync(config, text);
  } catch (error) {
    rmSync(folder, { recursive: true });
    throw error;
  }
}

export default async function create({ project }: Call, _flags: object, name: string): Promise<Outcome> {
  checkName(name);
  const { root, config = join(root, "langgraph.json") } = project;
  const graphs = join(root, "graphs");
  const folder = join(graphs, name);
  // Some file systems ignore case.
  const same = (other: string): boolean => other.toLowerCase() === name.toLowerCase();
  const id = project.config && Object.keys(readConfig(config).graphs).find(same);
  if (id) throw invalidInput(`langgraph.json already has "${id}". Choose another name.`);

  const inCheckout = ["index.ts", "define-state.ts"].every((file) => existsSync(join(root, "src", file)));
  const files = filesFor(name);
  // Baton is an ES module, and so is the new workflow, whatever the project around it is.
  if (!isModule(graphs)) files["package.json"] = '{\n  "type": "module"\n}\n';
  const text = withGraph(project.config ? readText(config) : EMPTY_CONFIG, name);
  let taken: string | undefined;
  try {
    taken = existsSync(graphs) ? readdirSync(graphs).find(same) : undefined;
    if (!taken) write(folder, files, config, text);
  } catch (error) {
    throw invalidInput(`The workflow could not be written: ${errorMessage(error)}.`);
  }
  if (taken)
    throw invalidInput(
      `"${relative(".", join(graphs, taken))}" already exists, and was left as it is. Choose another name.`,
    );

  const written = Object.keys(files).map((file) => relative(".", join(folder, file)));
  const missing = (inCheckout ? [] : ["langgraph-baton", "zod"]).filter((needed) => !isInstalled(root, needed));
  const next = [
    ...(missing.length > 0 ? [`npm install ${missing.join(" ")}`] : []),
    `npx baton run ${name}`,
    `npx baton check ${name}`,
    ...(isInstalled(root, "vitest") ? [] : ["npm install --save-dev vitest"]),
    `npx vitest run graphs/${name}`,
  ];
  return {
    data: { name, files: written },
    text: () =>
      paragraphs(
        section(`Added "${name}" to langgraph.json, and wrote:`, written.join("\n")),
        section("Try it:", next.join("\n")),
      ),
  };
}
