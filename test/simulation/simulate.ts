// Plays the history of each seed on a real database, and shrinks one that fails.
import fc from "fast-check";
import { openDriver } from "../../src/durable/storage/open.js";
import { describeFlow, programs } from "./flows.js";
import { FINAL_INVARIANTS, INVARIANTS } from "./invariants.js";
import { play, scripts } from "./operations.js";
import { World } from "./world.js";

const histories = fc.record({ program: programs, script: scripts });
const HANG_MS = 30_000;

async function findBreach(invariants, world) {
  for (const [invariant, check] of Object.entries(invariants))
    for (const run of world.runs)
      for await (const detail of check(run, world)) return { invariant, detail: `${run.id}: ${detail}` };
  return undefined;
}

async function playAndCheck(world, script) {
  for await (const _ of play(world, script)) {
    const breach = await findBreach(INVARIANTS, world);
    if (breach) return breach;
  }
  return findBreach(FINAL_INVARIANTS, world);
}

/** Gives the first breach, if there is one, with the story that led to it. */
async function tryHistory(driver, { program, script }) {
  let [world, timer] = [];
  try {
    // Histories share the database, each as a tenant of its own.
    world = new World(driver, crypto.randomUUID(), program);
    const hang = new Promise((resolve) => {
      timer = setTimeout(resolve, HANG_MS, { invariant: "every call returns", detail: "The last one hangs." });
    });
    const breach = await Promise.race([playAndCheck(world, script), hang]);
    await world.close();
    return breach && { ...breach, program, story: world.story };
  } catch (error) {
    return { invariant: "nothing throws but a refusal", detail: error.stack, program, story: world?.story ?? [] };
  } finally {
    clearTimeout(timer);
  }
}

function describeFailure(seed, { invariant, detail, program, story }) {
  return [
    `Seed ${seed} breaks "${invariant}".`,
    `  ${detail}`,
    `The flow${program.rollsBack ? ', with onFailure: "rollback"' : ""}:`,
    ...describeFlow(program.flow),
    "What happened:",
    ...story,
    `To replay it: npm run simulate -- --seed ${seed} --count 1`,
  ].join("\n");
}

/** Gives the smallest history found that breaks the same invariant. */
async function shrink(driver, parameters, failure, shrinkMs) {
  let smallest = failure;
  const holds = async (history) => {
    const found = await tryHistory(driver, history);
    if (found?.invariant === failure.invariant) smallest = found;
    return smallest !== found;
  };
  const deadline = Date.now() + shrinkMs;
  await fc.check(
    fc.asyncProperty(histories, (history) => Date.now() > deadline || holds(history)),
    parameters,
  );
  return smallest;
}

/** Plays `count` histories, from `seed` on. It yields `{ seed, invariant?, explain? }` for each; `explain` shrinks. */
export async function* simulate(address, { seed: first, count }) {
  const driver = await openDriver(address);
  try {
    for (let seed = first; seed < first + count; seed += 1) {
      const parameters = { seed, numRuns: 1, unbiased: true };
      const failure = await tryHistory(driver, fc.sample(histories, parameters)[0]);
      const explain = async (shrinkMs = 30_000) =>
        describeFailure(seed, await shrink(driver, parameters, failure, shrinkMs));
      yield failure ? { seed, invariant: failure.invariant, explain } : { seed };
    }
  } finally {
    await driver.close();
  }
}
