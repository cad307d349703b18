// DBOS, on the same Postgres server as Baton.
import { DBOS } from "@dbos-inc/dbos-sdk";
import { check, type Engine } from "../workloads.js";

// A workflow can be registered only once in a process, and before DBOS is launched.
const count = DBOS.registerWorkflow(
  async (steps: number): Promise<number> => {
    let n = 0;
    for (let at = 0; at < steps; at += 1) n = await DBOS.runStep(async () => n + 1, { name: `s${at}` });
    return n;
  },
  { name: "w" },
);

export const engine: Engine = async (workload, address) => {
  if (workload.kind !== "trivial") throw new Error("DBOS is measured on trivial steps alone.");
  DBOS.setConfig({ name: "bench", systemDatabaseUrl: address, logLevel: "error" });
  await DBOS.launch();
  return { run: async () => check(await count(workload.steps), workload.steps), close: () => DBOS.shutdown() };
};
