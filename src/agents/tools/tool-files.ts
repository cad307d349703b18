// Finds the files in a tool's result. MCP, LangChain and the providers each spell one as a block with base64 text.
import { isUtf8 } from "node:buffer";
import { bytesOf, isPlainObject, mapValues, type Values } from "../../core/values/copy.js";

const BLOCK_TYPES: unknown[] = ["image", "audio", "video", "file", "document", "media"];
const DATA_URL = /^data:([\w.+/-]{1,100})(?:;[\w=.+-]{1,100}){0,4};base64,/;
const TEXT = /^text\/|[/+](json|xml|yaml|x-yaml|javascript)\b/i;
const MEDIA = /^(image|audio|video)\/|^application\/pdf/i;
/** A short word can be base64 by chance. */
const LONGEST_WORD = 256;

/** A file as one block spells it. `keys` are those of the block that say so, and `isBase64` is the block's own claim. */
interface Spelling {
  data: unknown;
  mimeType?: unknown;
  name?: unknown;
  isBase64?: boolean;
  keys: string[];
}

const asObject = (value: unknown): Values => (isPlainObject(value) ? value : {});

function findSpelling(block: Values): Spelling | undefined {
  const [resource, source, file, metadata] = [block.resource, block.source, block.file, block.metadata].map(asObject);
  if (block.type === "resource") {
    const mimeType = resource?.mimeType ?? "application/octet-stream";
    return { data: resource?.blob, mimeType, name: resource?.uri, isBase64: true, keys: ["resource"] };
  }
  if (block.type === "image_url")
    return { data: asObject(block.image_url).url ?? block.image_url, keys: ["image_url"] };
  if (!BLOCK_TYPES.includes(block.type)) return undefined;
  if (source?.type === "base64")
    return { data: source.data, mimeType: source.media_type, isBase64: true, keys: ["source"] };
  const name = metadata?.filename ?? metadata?.uri ?? file?.filename;
  const named = name !== undefined && Object.keys(metadata ?? {}).length === 1 ? ["metadata"] : [];
  if (block.data === undefined)
    return { data: block.url ?? file?.file_data, name, keys: [block.url ? "url" : "file", ...named] };
  const keys = ["data", "mime_type", "source_type", ...named];
  return {
    data: block.data,
    mimeType: block.mimeType ?? block.mime_type,
    name,
    isBase64: block.source_type === "base64",
    keys,
  };
}

/** Node skips what is not base64, and would make junk of any other text. */
function decodeBase64(text: string): Buffer | undefined {
  const [bytes, digits] = [Buffer.from(text, "base64"), text.replace(/[\r\n=]/g, "")];
  return bytes.toString("base64").startsWith(digits) || bytes.toString("base64url") === digits ? bytes : undefined;
}

function readBlock(block: Values): Values | undefined {
  const { data, name, isBase64, keys = [], ...spelling } = findSpelling(block) ?? {};
  const url = typeof data === "string" ? DATA_URL.exec(data) : null;
  const mimeType = url?.[1] ?? (spelling as Partial<Spelling>).mimeType;
  if (typeof mimeType !== "string") return undefined;
  const isText = TEXT.test(mimeType);
  // A record of the tool's own may have the keys of a block, and ordinary text as its data.
  const isEncoded = (text: string): boolean =>
    Boolean(url || isBase64) || (!isText && (MEDIA.test(mimeType) || text.length > LONGEST_WORD));
  const bytes = typeof data === "string" ? isEncoded(data) && decodeBase64(data.slice(url?.[0].length)) : bytesOf(data);
  if (!bytes) return undefined;
  const others = Object.entries(block).filter(([key]) => ![...keys, "type", "mimeType"].includes(key));
  return {
    ...(others.length > 0 && { type: block.type }),
    ...(typeof name === "string" && { name }),
    ...Object.fromEntries(others),
    mimeType,
    data: isText && isUtf8(bytes) ? bytes.toString() : bytes,
  };
}

/** The result with each such block as a file, or as text if it is of text. Anything else stays as it is. */
export function readFileBlocks(result: unknown): unknown {
  if (Array.isArray(result)) return result.map(readFileBlocks);
  return isPlainObject(result) ? (readBlock(result) ?? mapValues(result, readFileBlocks)) : result;
}
