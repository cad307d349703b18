// Any graph's values: Baton's codec for data, and LangGraph's serialiser for what only it knows, such as messages.
import { DeltaSnapshot, type SerializerProtocol } from "@langchain/langgraph-checkpoint";
import { BatonError } from "../../../core/errors.js";
import { describeType } from "../../../core/text/wording.js";
import { decode, encode } from "../../../core/values/codec.js";
import type { Values } from "../../../core/values/copy.js";
import { Sealed } from "../../../core/values/sealed.js";
import type { Parts } from "../parts.js";

type Foreign = [type: string, text: string];

/** What LangGraph's serialiser gives, instead of throwing, for an object that JSON cannot hold. */
const GAVE_UP = '"[unable to serialize';

/** The serialiser is async and the codec is not. A first pass finds what needs it, and is the only pass when nothing does. */
export async function encodeAll(values: unknown[], parts: Parts, serde: SerializerProtocol): Promise<string[]> {
  const foreign = new Map<unknown, Foreign | undefined>();
  const extend = (value: unknown): [string, unknown] => {
    if (value instanceof Sealed) return ["sealed", [value.value, value.label]];
    if (typeof value !== "object") return ["undefined", 0];
    // These two of the engine's wrap a graph's own data, which the serialiser would damage.
    if (value instanceof DeltaSnapshot) return ["snapshot", value.value];
    const { lg_name, node, args, timeout } = value as Values;
    if (lg_name === "Send") return ["send", { node, args, ...(timeout !== undefined && { timeout }) }];
    if (!foreign.has(value)) foreign.set(value, undefined);
    return ["foreign", foreign.get(value)];
  };
  const pass = (into: Parts): string[] => values.map((value) => encode(value, { parts: into, extend }));
  const first: Parts = new Map();
  const texts = pass(first);
  if (foreign.size === 0) {
    for (const [hash, text] of first) parts.set(hash, text);
    return texts;
  }
  const dump = async (value: unknown): Promise<void> => {
    const [type, bytes] = await serde.dumpsTyped(value);
    const text = Buffer.from(bytes).toString(type === "json" ? "utf8" : "base64");
    if (text.startsWith(GAVE_UP))
      throw new BatonError(
        "invalid_input",
        `The graph's state holds ${describeType(value)} that cannot be stored, as when it has a BigInt inside. Use a plain object.`,
      );
    foreign.set(value, [type, text]);
  };
  await Promise.all(Array.from(foreign.keys(), dump));
  return pass(parts);
}

export async function decodeAll(texts: string[], parts: Parts, serde: SerializerProtocol): Promise<unknown[]> {
  const found: Foreign[] = [];
  let loaded: Iterator<unknown> | undefined;
  const extend = (tag: string, payload: unknown): unknown => {
    if (tag === "sealed") return new Sealed(...(payload as [unknown, unknown]));
    if (tag === "snapshot") return new DeltaSnapshot(payload);
    if (tag === "send") return payload;
    return loaded ? loaded.next().value : void found.push(payload as Foreign);
  };
  const pass = (): unknown[] => texts.map((text) => decode(text, { parts, extend }));
  const values = pass();
  if (found.length === 0) return values;
  const load = ([type, text]: Foreign): Promise<unknown> =>
    serde.loadsTyped(type, type === "json" ? text : Buffer.from(text, "base64"));
  loaded = (await Promise.all(found.map(load))).values();
  return pass();
}
