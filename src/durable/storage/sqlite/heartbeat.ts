// On SQLite a heartbeat is a small file beside the database that holds the host's uptime. Writing it needs no lock,
// so a process that is waiting for the database is not silent.
import { readFileSync, realpathSync, rmSync } from "node:fs";
import { type Heartbeat, HeartbeatThread, ignoreFailure } from "../heartbeat.js";

const thread = new HeartbeatThread(`
  const fs = require("node:fs");
  const { uptime } = require("node:os");
  const { basename, dirname, join } = require("node:path");

  function removeStale(prefix) {
    for (const name of fs.readdirSync(dirname(prefix))) {
      const file = join(dirname(prefix), name);
      if (name.startsWith(basename(prefix)) && Date.now() - fs.statSync(file).mtimeMs > 60000) fs.rmSync(file);
    }
  }

  function open(id, { database, prefix }) {
    let first = true;
    return {
      async beat() {
        // The file is written over and never emptied, so a reader always finds a time in it.
        const flag = fs.constants.O_WRONLY | fs.constants.O_CREAT;
        fs.writeFileSync(prefix + id, String(Math.round(uptime() * 1000)), { flag, mode: 0o600 });
        if (!first) return;
        first = false;
        // Whatever the umask, whoever may use the database must be able to read it.
        fs.chmodSync(prefix + id, fs.statSync(database).mode & 0o666);
        removeStale(prefix);
      },
      close: async () => fs.rmSync(prefix + id),
    };
  }`);

export class HeartbeatFiles {
  readonly #database: string;
  readonly #prefix: string;
  /** Many runs share an owner's heartbeat, and one query asks for each of them. */
  readonly #recent = new Map<string, number | null>();

  constructor(database: string) {
    this.#database = realpathSync(database);
    this.#prefix = `${this.#database}-heartbeat-`;
  }

  start(id: string): Heartbeat {
    const { renew, stop } = thread.start(id, { database: this.#database, prefix: this.#prefix });
    return {
      renew,
      stop: () => {
        stop();
        // The process may exit before the thread has removed it.
        ignoreFailure(() => rmSync(this.#prefix + id, { force: true }));
      },
    };
  }

  /** The time of the last beat, if there has been one. */
  read(id: string): number | null {
    if (this.#recent.size === 0) process.nextTick(() => this.#recent.clear());
    if (!this.#recent.has(id))
      this.#recent.set(id, ignoreFailure(() => Number(readFileSync(this.#prefix + id, "utf8"))) || null);
    return this.#recent.get(id) ?? null;
  }
}
