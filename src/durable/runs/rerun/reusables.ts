/** What a rerun can still have from the earlier run: by what it is good for, and then by its path in that run. */
export type Shelves<T> = Map<string, Map<string, T>>;

export function shelve<T>(shelves: Shelves<T>, label: string, path: string, item: T): void {
  shelves.set(label, (shelves.get(label) ?? new Map()).set(path, item));
}

/** An item that has moved in its list finds its own too. Each serves once, since two like items are two pieces of work. */
export function takeFrom<T>(shelf: Map<string, T> | undefined, path: string): T | undefined {
  const place = shelf?.has(path) ? path : (shelf?.keys().next().value as string);
  const item = shelf?.get(place);
  shelf?.delete(place);
  return item;
}
