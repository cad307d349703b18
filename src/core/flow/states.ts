// The graph of a machine's states: where each can lead.

interface Edges {
  to: string[];
}

interface Machine<State extends Edges = Edges> {
  start: string;
  states: Record<string, State>;
}

/** The choice of the route by which a run leaves a machine. No state may have this name. */
export const END = "(end)";

export function findState<State extends Edges>(
  { states }: Machine<State>,
  name: string | undefined,
): State | undefined {
  return name !== undefined && Object.hasOwn(states, name) ? states[name] : undefined;
}

/** These states and all that they lead to, nearest first, each with the one before it. A way leaves only `isOpen` ones. */
export function findWays(
  node: Machine,
  starts: string[],
  isOpen = (_: string): boolean => true,
): Map<string, string | undefined> {
  const ways = new Map<string, string | undefined>(starts.map((name) => [name, undefined]));
  for (const from of ways.keys())
    for (const to of isOpen(from) ? (findState(node, from)?.to ?? []) : []) if (!ways.has(to)) ways.set(to, from);
  return ways;
}

/** The states that can be reached. Each comes before those that it leads to, except by an edge that leads back. */
export function listStates<State extends Edges>(node: Machine<State>): [name: string, state: State][] {
  const [seen, order] = [new Set<string>(), [] as [string, State][]];
  function visit(name: string): void {
    const state = findState(node, name);
    if (!state || seen.has(name)) return;
    seen.add(name);
    state.to.forEach(visit);
    order.push([name, state]);
  }
  visit(node.start);
  return order.reverse();
}

export const listSources = ({ states }: Machine, name: string): string[] =>
  Object.keys(states).filter((from) => states[from]?.to.includes(name));

export const listEnds = ({ states }: Machine): string[] =>
  Object.keys(states).filter((name) => states[name]?.to.length === 0);

export const mayRecur = (node: Machine, name: string): boolean =>
  findWays(node, findState(node, name)?.to ?? []).has(name);
