// Makes a real workflow of a generated program.
import { z } from "zod";
import { defineState, fact, handoff, output, parallel, workflow } from "../../src/index.js";
import { behaviour, describeMachine, digest, FIELDS, inChild, nameOf, writesIn } from "../core/flow/reference.js";
import { createAgentOptions } from "./agent.js";
import { listReads } from "./flows.js";

export const merge = (field, values) => (field === "list" ? values.flat() : behaviour.merge(values));

const merged = (field, schema) => [
  field,
  output(schema, {
    merge: (claims) =>
      merge(
        field,
        claims.map(({ value }) => value),
      ),
  }),
];

const state = defineState({
  ...Object.fromEntries([...FIELDS.map((field) => merged(field, z.string())), merged("list", z.array(z.string()))]),
  items: fact(z.array(z.string())),
  item0: output(z.string()),
  item1: output(z.string()),
});

export const RESULT = [...FIELDS, "list"];
const optional = (field) => (field.startsWith("item") ? field : `${nameOf(field)}?`);
const readsOf = (node) => listReads(node).map(optional);
export const subjectOf = (node, inputs) => node.items.map((item) => inputs[item]).join() || undefined;

/** The name that a called workflow has for one of its caller's fields. */
export const toChild = (field) => (FIELDS.includes(field) ? inChild(field) : field);

/** A step's handoff names the receipts of its payments, so that the audit shows which of them a path holds. */
const finishing = (node) => (inputs, receipts) => ({
  status: node.review ? "needs_review" : "completed",
  output: behaviour.write({ ...node, name: `${node.name} ${node.version}` }, inputs),
  decisions: [...receipts.map((receipt) => `receipt ${receipt}`), ...(node.reworded ? ["reworded"] : [])].map(
    (settled) => ({ settled }),
  ),
});

const attemptOptions = (node) => ({
  reads: readsOf(node),
  writes: node.writes,
  retry: { attempts: node.retries ? 2 : 1, backoffMs: 0 },
  ...(node.continues && { onError: "continue" }),
  ...(node.version && { version: String(node.version) }),
});

const waitOptions = (node) => ({
  reads: readsOf(node),
  writes: node.writes,
  ...(node.deadline && {
    deadline: {
      after: "2d",
      ...(node.deadline === "otherwise" && { otherwise: (inputs) => behaviour.otherwise(node, inputs) }),
    },
  }),
});

const BUILDERS = {
  step(node, world) {
    async function run(inputs, { idempotencyKey }) {
      const place = world.placeOf(node, inputs);
      if (!node.failsAfterActing) world.failIfPlanned(node, place);
      const request = { place, reads: listReads(node).join(), terms: `for ${digest(inputs)}`, undoable: true };
      const payment = node.undo ? await world.pay(node, idempotencyKey, request) : await world.dawdle(node);
      if (node.failsAfterActing) world.failIfPlanned(node, place, payment);
      return handoff(finishing(node)(inputs, payment ? [payment.receipt] : []));
    }
    return state.step(node.name, {
      ...attemptOptions(node),
      // The same behaviour under other source text.
      run: node.reworded ? (inputs, ctx) => run(inputs, ctx) : run,
      ...(node.undo && { undo: (_inputs, _output, ctx) => world.reverse(node, ctx) }),
    });
  },
  agent: (node, world) =>
    state.agent(node.name, { ...attemptOptions(node), ...createAgentOptions(node, world, finishing(node), handoff) }),
  human: (node) => state.human(node.name, { ...waitOptions(node), question: "Well?" }),
  event: (node) =>
    state.event(node.name, {
      ...waitOptions(node),
      ...(node.keeps && { keep: "1d" }),
      ...(node.items.length > 0 && { subject: (inputs) => subjectOf(node, inputs) }),
    }),
  sleep: (node) => state.sleep(node.name, { reads: readsOf(node), for: "1d" }),
  parallel: (node, world) => parallel(...node.branches.map((branch) => buildFlow(branch, world))),
  branch: (node, world) =>
    state.branch(node.name, {
      reads: readsOf(node),
      choose: (inputs) => String(behaviour.choose(node, inputs)),
      cases: { ...node.cases.map((flow) => buildFlow(flow, world)) },
    }),
  firstOf: (node, world) =>
    state.firstOf(node.name, { as: node.to, cases: { ...node.cases.map((flow) => buildFlow(flow, world)) } }),
  repeat: (node, world) =>
    state.repeat(node.name, {
      reads: readsOf(node),
      flow: buildFlow(node.flow, world),
      max: node.max,
      until: (inputs) => behaviour.until(node, inputs),
      ...(node.clears ? { clear: [...new Set(writesIn(node.flow))] } : { keep: RESULT }),
    }),
  machine: (node, world) =>
    state.machine(node.name, {
      ...describeMachine(node, readsOf(node), (flow) => buildFlow(flow, world)),
      keep: RESULT,
    }),
  forEach: (node, world) =>
    state.forEach(node.name, {
      over: "items",
      as: `item${node.items.length}`,
      flow: buildFlow(node.flow, world),
      ...(node.collect && { collect: { list: "b?" } }),
      ...(node.oneByOne && { concurrency: 1 }),
      maxFailures: node.maxFailures,
    }),
  call(node, world) {
    const [given, taken] = [["items", ...listReads(node)], node.writes.map(nameOf)];
    const [input, result] = [given, taken].map((fields) => fields.map(toChild).map(optional));
    return state.call(node.name, {
      workflow: workflow({ name: node.name, state, input, result, flow: buildFlow(node.flow, world) }),
      input: Object.fromEntries(given.map((field) => [toChild(field), optional(field)])),
      result: Object.fromEntries(taken.map((field) => [field, toChild(field)])),
    });
  },
};

const buildFlow = (flow, world) =>
  flow.filter(({ removed }) => !removed).map((node) => BUILDERS[node.kind](node, world));

export function buildWorkflow(program, world, previous = []) {
  return workflow({
    name: "simulated",
    state,
    input: ["items", "a"],
    result: RESULT.map(optional),
    flow: buildFlow(program.flow, world),
    previous,
    ...(program.rollsBack && { onFailure: "rollback" }),
  });
}
