import { quoted } from "../../../core/text/wording.js";
import type { Outcome } from "../call.js";
import { type Call, removePassword } from "../call.js";
import { note } from "../terminal.js";
import { runWorkers } from "../workers.js";

export default async function worker(call: Call, { concurrency }: { concurrency?: number }): Promise<Outcome> {
  if (call.flags.tenant) note("Warning: a worker serves every tenant, so --tenant has no effect.");
  const names = await runWorkers(call, concurrency, async (served) => {
    const listed = quoted(served.map(({ workflow }) => workflow.name));
    note(`Worker ready: serving ${listed} for every tenant of ${removePassword(call.address)}`);
    return undefined;
  });
  return { data: { stopped: true, workflows: names }, text: () => "The worker has stopped, and handed its runs back." };
}
