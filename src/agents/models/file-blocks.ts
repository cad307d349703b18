// The content blocks in which each provider's client takes an image or a PDF.
import { stampRetryable } from "@langchain/core/errors";
import type { ContentBlock } from "@langchain/core/messages";
import type { FileValue } from "../../core/values/bytes.js";
import { bytesOf } from "../../core/values/copy.js";
import { PDF } from "./attachments.js";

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
