// Takes the files out of what a model is to read, so that they go beside the text and never in it.

import { shorten } from "../../core/text/wording.js";
import { describeBytes, type FileValue, isFile, MAX_FILE_BYTES } from "../../core/values/bytes.js";
import { toText } from "../../core/values/json.js";

export const PDF = "application/pdf";
const SENDABLE = ["image/png", "image/jpeg", "image/gif", "image/webp", PDF];

function normalizeType({ mimeType }: FileValue): string {
  return (mimeType.split(";")[0] as string).trim().toLowerCase().replace("image/jpg", "image/jpeg");
}

/** Why no model can be sent this file, if none can. */
export function findFileFault(file: FileValue): string | undefined {
  if (!SENDABLE.includes(normalizeType(file)))
    return `has the type "${shorten(file.mimeType)}", and a model is sent only PNG, JPEG, GIF, WebP and PDF`;
  if (file.data.byteLength === 0) return "is empty";
  return file.data.byteLength > MAX_FILE_BYTES ? "is over 20 MiB" : undefined;
}

export function listFiles(value: unknown): FileValue[] {
  const files: FileValue[] = [];
  toText(value, (_, holder) => isFile(holder) && files.push(holder));
  return files;
}

/** A value's text, in which each file has a number. The files are added to `files`, which go with that text. */
export function attachFiles(value: unknown, files: FileValue[]): string {
  return toText(value, (bytes, holder) => {
    if (!isFile(holder) || bytes.length !== holder.data.byteLength) return describeBytes(bytes);
    const fault = findFileFault(holder);
    if (fault) return `[Error: this file is not attached. It ${fault}.]`;
    const known = files.findIndex(({ data }) => bytes.equals(data));
    const number = known >= 0 ? known + 1 : files.push({ mimeType: normalizeType(holder), data: bytes });
    return `[attached as file ${number}]`;
  });
}
