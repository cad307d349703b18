// Files and bare bytes inside values, and the words that stand for them wherever a value is read as text.
import { bytesOf, isPlainObject } from "./copy.js";

export interface FileValue {
  mimeType: string;
  data: Uint8Array;
  name?: string | undefined;
}

export const MAX_FILE_BYTES = 20 * 2 ** 20;

export function isFile(value: unknown): value is FileValue {
  return isPlainObject(value) && typeof value.mimeType === "string" && bytesOf(value.data) !== undefined;
}

export function describeBytes({ length }: Uint8Array): string {
  return `[${length} ${length === 1 ? "byte" : "bytes"} of binary data]`;
}
