// Files and bare bytes inside values, and the words that stand for them wherever a value is read as text.

import { z } from "zod";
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

/** The schema of a file. An agent that reads an image or a PDF is sent it as such. As JSON, `data` is base64. */
export function file(): z.ZodType<FileValue, FileValue> {
  const mimeType = z.string().regex(/^[\w.+-]+\/[\w.+-]+ *(;.*)?$/, 'expected a media type, such as "image/png"');
  return z
    .object({ mimeType, data: z.instanceof(Uint8Array), name: z.string().optional() })
    .refine(({ data }) => data.length <= MAX_FILE_BYTES, "the file is over 20 MiB. Shrink it, or pass its address")
    .meta({ format: "file" });
}
