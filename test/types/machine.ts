// Compiled, never run. Each `@ts-expect-error` is a mistake that must not compile; all else must.
import { z } from "zod";
import { defineState, output } from "../../src/index.js";

const state = defineState({
  spam: output(z.boolean()),
  outcome: output(z.enum(["reply", "quiet"])),
  phase: output(z.enum(["triage", "wait", "closed"])),
  text: output(z.string()),
});
const closed = { flow: [] };

state.machine("life", {
  start: "triage",
  as: "phase",
  max: 200,
  states: {
    triage: {
      flow: [],
      next: { reads: ["spam"], to: ["closed", "wait"], choose: ({ spam }) => (spam ? "closed" : "wait") },
    },
    wait: {
      flow: [],
      next: {
        reads: ["outcome", "text?"],
        to: ["triage", "closed"],
        choose: async ({ outcome, text }) => (outcome === "reply" && text?.length ? "triage" : "closed"),
      },
    },
    closed: { flow: [] },
  },
});
state.machine("m", { start: "a", as: "text", max: 1, states: { a: { flow: [], next: "closed" }, closed } });
state.machine("m", {
  start: "a",
  max: 1,
  states: { a: { flow: [], next: { reads: [], to: ["a", "closed"], choose: () => "closed" } }, closed },
});

// @ts-expect-error
state.machine("m", { start: "opn", max: 1, states: { closed } });
// @ts-expect-error
state.machine("m", { start: "a", max: 1, states: { a: { flow: [], next: "closd" }, closed } });
// @ts-expect-error
state.machine("m", { start: "a", as: "phase", max: 1, states: { a: { flow: [], next: "closed" }, closed } });
state.machine("m", {
  start: "a",
  max: 1,
  states: {
    // @ts-expect-error
    a: { flow: [], next: { reads: [], to: ["closd"], choose: () => "closed" } },
    // @ts-expect-error
    b: { flow: [], next: { reads: [], to: ["closed"], choose: () => "closd" } },
    closed,
  },
});
state.machine("m", {
  start: "a",
  max: 1,
  states: {
    // @ts-expect-error
    a: { flow: [], next: { reads: ["spam"], to: ["closed"], choose: ({ text }) => (text ? "closed" : "a") } },
    closed,
  },
});
state.machine("m", {
  start: "a",
  max: 1,
  states: {
    // @ts-expect-error
    a: { flow: [], next: { reads: ["spm"], to: ["closed"], choose: () => "closed" } },
    closed,
  },
});
