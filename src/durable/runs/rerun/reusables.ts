/** What a rerun can still have from the earlier run: by what it is good for, and then by its path in that run. */
export type Reusables<T> = Map<string, Map<string, T>>;

export function addReusable<T>(reusables: Reusables<T>, label: string, path: string, item: T): void {
  reusables.set(label, (reusables.get(label) ?? new Map()).set(path, item));
}

/** An item that has moved in its list finds its own too. Each serves once, since two like items are two pieces of work. */
export function takeReusable<T>(like: Map<string, T> | undefined, path: string): T | undefined {
  const place = like?.has(path) ? path : (like?.keys().next().value as string);
  const item = like?.get(place);
  like?.delete(place);
  return item;
}
