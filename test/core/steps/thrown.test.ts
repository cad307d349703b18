import { expect, test } from "vitest";
import { runsOf } from "../../support/runs.js";
import { INPUT, sketch } from "../../support/sketch.js";

const refused = new Error("connect ECONNREFUSED");
const looped = new Error("Again");
looped.cause = looped;

test.each([
  ["an AggregateError", new AggregateError([refused, refused], ""), "connect ECONNREFUSED"],
  [
    "a chain of causes",
    new Error("fetch failed", { cause: new AggregateError([refused]) }),
    "fetch failed (connect ECONNREFUSED)",
  ],
  ["a plain object", { status: 429, error: "slow down" }, "status: 429, error: slow down"],
  [
    "a nested one, with secrets",
    { error: { message: "slow down" }, token: "abc", headers: { a: "b" } },
    "error: slow down",
  ],
  ["a cause that is no Error", new Error("Refused", { cause: { status: 429 } }), "Refused (status: 429)"],
  ["a Response", new Response("", { status: 503 }), "HTTP 503"],
  ["an error that is its own cause", looped, "Again"],
])("a step that throws %s fails with the cause", async (_, thrown, words) => {
  const fails = () => {
    throw thrown;
  };
  const { error } = await (await runsOf(sketch(({ step }) => [step("a", "", "", { fails })]))).start(INPUT);
  expect([error.code, error.message.replace(/\.$/, "").slice(-words.length)]).toEqual(["step_failed", words]);
});
