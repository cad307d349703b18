// Finds the files in a tool's result. MCP, LangChain and the providers each spell one as a block with base64 text.
import type { FileValue } from "../serialization/bytes.js";
import { bytesOf, isPlainObject, mapValues, type Values } from "../serialization/copy.js";

const BLOCK_TYPES: unknown[] = ["image", "audio", "video", "file", "document", "media"];
const DATA_URL = /^data:([\w.+/-]{1,100})(?:;[\w=.+-]{1,100}){0,4};base64,/;

const asObject = (value: unknown): Values => (isPlainObject(value) ? value : {});

function toFile(data: unknown, mimeType: unknown, name?: unknown): FileValue | undefined {
  const url = typeof data === "string" ? DATA_URL.exec(data) : null;
  const type = url?.[1] ?? mimeType;
  if (typeof type !== "string") return undefined;
  const bytes = typeof data === "string" ? Buffer.from(data.slice(url?.[0].length), "base64") : bytesOf(data);
  return bytes && { mimeType: type, data: bytes, ...(typeof name === "string" && { name }) };
}

function readBlock(block: Values): FileValue | undefined {
  const [resource, source, file, metadata] = [block.resource, block.source, block.file, block.metadata].map(asObject);
  if (block.type === "resource")
    return toFile(resource?.blob, resource?.mimeType ?? "application/octet-stream", resource?.uri);
  if (block.type === "image_url") return toFile(asObject(block.image_url).url ?? block.image_url, undefined);
  if (!BLOCK_TYPES.includes(block.type)) return undefined;
  if (source?.type === "base64") return toFile(source.data, source.media_type);
  const name = metadata?.filename ?? metadata?.uri ?? file?.filename;
  return (
    toFile(block.data, block.mimeType ?? block.mime_type, name) ?? toFile(block.url ?? file?.file_data, undefined, name)
  );
}

/** The result with each such block as a file. A block that holds only an address stays as it is. */
export function readFileBlocks(result: unknown): unknown {
  if (Array.isArray(result)) return result.map(readFileBlocks);
  return isPlainObject(result) ? (readBlock(result) ?? mapValues(result, readFileBlocks)) : result;
}

/** The MCP adapter sets embedded resources aside as artifacts. The binary ones are what the model asked for. */
export function addResources(returned: unknown): unknown {
  if (!Array.isArray(returned) || returned.length !== 2)
    throw new Error('The tool has the responseFormat "content_and_artifact", and did not return a pair.');
  const [content, artifact] = returned;
  const blobs = [artifact].flat().filter((block) => block?.type === "resource" && block.resource?.blob);
  return blobs.length > 0 ? [content, blobs].flat() : content;
}
