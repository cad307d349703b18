import { z } from "zod";
import { type FileValue, MAX_FILE_BYTES } from "../values/bytes.js";

/** The schema of a file. An agent that reads an image or a PDF is sent it as such. As JSON, `data` is base64. */
export function file(): z.ZodType<FileValue, FileValue> {
  const mimeType = z.string().regex(/^[\w.+-]+\/[\w.+-]+ *(;.*)?$/, 'expected a media type, such as "image/png"');
  return z
    .object({ mimeType, data: z.instanceof(Uint8Array), name: z.string().optional() })
    .refine(({ data }) => data.length <= MAX_FILE_BYTES, "the file is over 20 MiB. Shrink it, or pass its address")
    .meta({ format: "file" });
}
