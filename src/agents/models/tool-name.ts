import { createHash } from "node:crypto";

/**
 * The name by which a provider knows a tool. MCP allows dots, slashes and 128 characters, and providers do not. The
 * hash keeps `a.b` apart from `a_b`.
 */
export function toWireName(name: string): string {
  if (/^[\w-]{1,64}$/.test(name)) return name;
  const hash = createHash("sha256").update(name).digest("hex").slice(0, 6);
  return `${name.replace(/[^\w-]/g, "_").slice(0, 57)}_${hash}`;
}
