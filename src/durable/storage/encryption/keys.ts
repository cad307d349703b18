// The user's keys. They encrypt nothing but each thread's own data key, so changing one rewrites little.
import { createCipheriv, createDecipheriv, createHmac, randomBytes } from "node:crypto";
import { BatonError } from "../../../core/errors.js";
import { readEnv } from "../../../core/options.js";

const ALGORITHM = "aes-256-gcm";
const [NONCE_BYTES, TAG_BYTES] = [12, 16];

export interface Key {
  /** Names the key in the database, and tells nothing of it. */
  id: string;
  secret: Buffer;
}

/** The current key, and then older ones. */
export type Keys = [Key, ...Key[]];

/** Gives base64, which opens only for the same `place`. */
export function encryptBytes(key: Buffer, bytes: Buffer, place: string): string {
  const nonce = randomBytes(NONCE_BYTES);
  const cipher = createCipheriv(ALGORITHM, key, nonce).setAAD(Buffer.from(place));
  return Buffer.concat([nonce, cipher.update(bytes), cipher.final(), cipher.getAuthTag()]).toString("base64");
}

/** Gives nothing if the text, the key or the place is not what it was. */
export function decryptBytes(key: Buffer, text: string, place: string): Buffer | undefined {
  const bytes = Buffer.from(text, "base64");
  // Decoding skips what is not base64, so a changed text could give the same bytes.
  if (bytes.length < NONCE_BYTES + TAG_BYTES || bytes.toString("base64") !== text) return undefined;
  const decipher = createDecipheriv(ALGORITHM, key, bytes.subarray(0, NONCE_BYTES), { authTagLength: TAG_BYTES });
  decipher.setAAD(Buffer.from(place)).setAuthTag(bytes.subarray(-TAG_BYTES));
  try {
    return Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]);
  } catch {
    return undefined;
  }
}

function parseKey(text: string, name: string): Key {
  const trimmed = text.trim();
  if (!/^[\w+/-]{43}=?$/.test(trimmed)) {
    const fault = `${name} is not 32 bytes in base64: it has ${trimmed.length} characters, where such a key has 44`;
    const odd = trimmed.length === 44 ? `${name} is not 32 bytes in base64` : fault;
    throw new BatonError("invalid_input", `${odd}. Make one with: openssl rand -base64 32`);
  }
  const secret = Buffer.from(trimmed, "base64");
  return { id: createHmac("sha256", secret).update("key id").digest("hex").slice(0, 16), secret };
}

/** The keys that were given, or else those in BATON_KEYS. */
export function readKeys(given: readonly string[] | undefined): Keys | undefined {
  const source = given ? "keys" : "BATON_KEYS";
  const texts = given ?? readEnv("BATON_KEYS")?.split(",");
  return texts?.map((text, at) => parseKey(text, `Key ${at + 1} in ${source}`)) as Keys | undefined;
}
