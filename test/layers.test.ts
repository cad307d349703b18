import { readdirSync, readFileSync } from "node:fs";
import { posix } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";

const SRC = fileURLToPath(new URL("../src/", import.meta.url));
const LAYERS = ["core", "agents", "engine", "langgraph", "durable", "tooling"];

/** Each source file with those that it imports, for their types too. */
const imports = new Map(
  readdirSync(SRC, { recursive: true, encoding: "utf8" })
    .filter((name) => name.endsWith(".ts"))
    .map((found) => {
      const file = found.replaceAll("\\", "/");
      const paths = readFileSync(SRC + file, "utf8").matchAll(/(?:from |import ?\(?)"(\.[^"]+)\.js"/g);
      return [file, Array.from(paths, ([, path]) => `${posix.join(posix.dirname(file), path as string)}.ts`)];
    }),
);

test("a layer imports only from itself and the layers below it", () => {
  // The entry points at the top of src/ stand beside the tooling.
  const rank = (file: string) => LAYERS.indexOf(file.includes("/") ? (file.split("/")[0] as string) : "tooling");
  expect(new Set(Array.from(imports.keys(), rank))).toEqual(new Set(LAYERS.keys()));
  const upward = [...imports].flatMap(([file, all]) =>
    all.filter((to) => rank(to) > rank(file)).map((to) => `${file} → ${to}`),
  );
  expect(upward).toEqual([]);
});

test("no file imports itself by way of others", () => {
  const seen = new Set<string>();
  const findCycles = (file: string, path: string[]): string[] => {
    if (path.includes(file)) return [[...path.slice(path.indexOf(file)), file].join(" → ")];
    if (seen.has(file)) return [];
    seen.add(file);
    return (imports.get(file) ?? []).flatMap((to) => findCycles(to, [...path, file]));
  };
  expect([...imports.keys()].flatMap((file) => findCycles(file, []))).toEqual([]);
});
