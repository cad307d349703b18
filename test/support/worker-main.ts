// A process that works, starts a run or answers one, as its argument says.
import { openDatabase } from "../../src/index.js";
import { chain, paused, table } from "./worker-flows.js";

async function main({ address, dir, concurrency, start, answer }) {
  const context = { dir };
  const db = await openDatabase(address);
  if (start) {
    console.log("ready");
    await db.tenant("acme").runs(chain, { context }).start(start, { id: "r" });
  } else if (answer) {
    console.log("ready");
    await db.tenant("acme").runs(paused).answer("r", answer, { approved: true }, { by: "ada", wait: false });
  } else {
    const worker = await db.work([chain, paused, table], { concurrency, context });
    process.once("SIGTERM", () => {
      void worker.stop().then(db.close);
      console.log("stopping");
    });
    console.log("ready");
  }
}

void main(JSON.parse(process.argv[2]));
