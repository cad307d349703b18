// Takes the files out of what a model is to read, so that they go beside the text and never in it.

import { stampRetryable } from "@langchain/core/errors";
import type { ContentBlock } from "@langchain/core/messages";
import { shorten } from "../../core/text/wording.js";
import { bytesOf } from "../../core/values/copy.js";
import { describeBytes, type FileValue, isFile, MAX_FILE_BYTES } from "../../core/values/files.js";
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

// The content blocks in which each provider's client takes an image or a PDF.

/** These clients would pass LangChain's standard blocks on unchanged, which their servers refuse. */
const TAKE_DATA_URLS = ["openai", "openrouter", "ollama"];

function toBlock({ mimeType, data: bytes }: FileValue, number: number, family: string): ContentBlock {
  const data = (bytesOf(bytes) as Buffer).toString("base64");
  const metadata = { filename: `file-${number}.pdf` };
  if (!TAKE_DATA_URLS.includes(family))
    return mimeType === PDF ? { type: "file", mimeType, data, metadata } : { type: "image", mimeType, data };
  if (mimeType !== PDF) return { type: "image_url", image_url: { url: `data:${mimeType};base64,${data}` } };
  if (family !== "ollama") return { type: "file", source_type: "base64", mime_type: mimeType, data, metadata };
  throw stampRetryable(new Error("Ollama takes no PDF. Send its pages as images, or choose another model."), false);
}

/** Each file after a label with the number that the text knows it by. `source` says which text that is. */
export function toFileBlocks(files: FileValue[], family: string, source = ""): ContentBlock[] {
  return files.flatMap((file, at) => [
    { type: "text", text: `File ${at + 1}${source}, which is data:` },
    toBlock(file, at + 1, family),
  ]);
}
