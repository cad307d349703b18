// A list of paths in which like rounds are stored once, so that a long loop costs no more to store than a short one.
import { isDeepStrictEqual } from "node:util";
import { formatPrefix, listLoops } from "../../core/flow/paths.js";

export type PackedPaths = (string | { loop: string; from: number; count: number; paths: PackedPaths })[];

export function appendPath(list: PackedPaths, path: string): void {
  const [outermost] = listLoops(path);
  if (!outermost) {
    list.push(path);
    return;
  }
  const [loop, index, rest] = outermost;
  const [before, last] = [list.at(-2), list.at(-1)].map((span) =>
    typeof span === "object" && span.loop === loop ? span : undefined,
  );
  if (last?.from === index) {
    appendPath(last.paths, rest);
    return;
  }
  // The last round joins those before it only now, when nothing more can be added to it.
  if (before && last && before.from + before.count === last.from && isDeepStrictEqual(before.paths, last.paths)) {
    before.count += 1;
    list.pop();
  }
  const paths: PackedPaths = [];
  appendPath(paths, rest);
  list.push({ loop, from: index, count: 1, paths });
}

export function unpackPaths(list: PackedPaths, prefix = "", into: string[] = []): string[] {
  for (const span of list) {
    if (typeof span === "string") into.push(prefix + span);
    else
      for (let at = 0; at < span.count; at += 1)
        unpackPaths(span.paths, prefix + formatPrefix(span.loop, span.from + at), into);
  }
  return into;
}
