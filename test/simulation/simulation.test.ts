import { expect, test } from "vitest";
import { newAddress, postgresUrl } from "../support/databases.js";
import { simulate } from "./simulate.js";

const seed = Number(process.env.BATON_TEST_SEED ?? 1);
const count = (postgresUrl ? 50 : 400) * Number(process.env.BATON_TEST_SCALE ?? 1);

test("whatever is done to whatever flow, an effect happens once or is undone, and no answer is lost", async () => {
  let played = 0;
  for await (const { explain } of simulate(postgresUrl ? await newAddress() : ":memory:", { seed, count })) {
    if (explain) expect.fail(await explain());
    played += 1;
  }
  expect(played).toBe(count);
}, 600_000);
