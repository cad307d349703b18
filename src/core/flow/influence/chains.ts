// The shortest chains along which some fields reach the rest of a flow.
import type { Influence } from "./graph.js";

/** All that is reached, nearest first, each with the link before it. */
export type Reach = Map<Influence, Influence | undefined>;

export function findReach(all: Influence[], starts: Influence[], listLinks: (to: Influence) => Influence[]): Reach {
  const onward = new Map(all.map((node): [Influence, Influence[]] => [node, []]));
  for (const to of all) for (const from of listLinks(to)) onward.get(from)?.push(to);
  const reach: Reach = new Map(starts.map((node) => [node, undefined]));
  for (const from of reach.keys()) for (const to of onward.get(from) ?? []) if (!reach.has(to)) reach.set(to, from);
  return reach;
}

const WORDS = { field: "", step: "step ", tools: "the tools of ", choice: "the choice of " };

/** Such as `"age" → step "score" → "risk"`. */
export function describeChain(reach: Reach, end: Influence): string {
  const links: string[] = [];
  for (let node: Influence | undefined = end; node; node = reach.get(node)) {
    const link = `${WORDS[node.kind]}"${node.name}"`;
    if (links.at(-1) !== link) links.push(link);
  }
  return links.reverse().join(" → ");
}
