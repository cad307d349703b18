// What every command starts from: the project, the database, the tenant, and how to spell the next command.
import { join, resolve } from "node:path";
import { readEnv } from "../../core/options.js";
import { quoteForShell } from "../../core/text/wording.js";
import { resolveFileUrl } from "../../durable/storage/open.js";
import { findProject, loadEnv, type Project } from "../project/config.js";
import { note } from "./terminal.js";

export interface CommonFlags {
  db?: string;
  tenant?: string;
  json?: boolean;
  reveal?: boolean;
}

export interface Call {
  flags: CommonFlags;
  project: Project;
  address: string;
  tenant: string;
  /** A command to type next, which reaches the same database and tenant. */
  next(command: string, subject?: string | string[], ...flags: string[]): string;
}

export const isFile = (address: string): boolean => address !== ":memory:" && !/^[a-z][a-z\d+.-]+:\/\//i.test(address);

export function removePassword(address: string): string {
  if (isFile(address)) return address;
  return address
    .replace(/(?<=[?&])[^=&?]*password=[^&]*&?/gi, "")
    .replace(/^([^:]*:\/\/[^:/]*):.*@/s, "$1@")
    .replace(/[?&]$/, "");
}

export function prepareCall(flags: CommonFlags): Call {
  const project = findProject();
  // These may have been set for this one command, so the next one repeats them. What .env sets holds by itself.
  const [db, tenant] = [flags.db ?? readEnv("BATON_DB"), flags.tenant ?? readEnv("BATON_TENANT")];
  loadEnv(project, note);
  const given = resolveFileUrl(db ?? readEnv("BATON_DB") ?? join(".baton", "runs.db"), db ? "." : project.root);
  const address = db === undefined && isFile(given) ? resolve(project.root, given) : given;

  const carried: string[] = [];
  if (db)
    carried.push("--db", !flags.db && removePassword(db) !== db ? '"$BATON_DB"' : quoteForShell(removePassword(db)));
  return {
    flags,
    project,
    address,
    tenant: tenant ?? readEnv("BATON_TENANT") ?? "default",
    next(command, subject, ...own) {
      const subjects = [subject ?? []].flat();
      const named = subjects.map(quoteForShell);
      const whose = tenant && command !== "worker" ? ["--tenant", quoteForShell(tenant)] : [];
      const options = [...own.map(quoteForShell), ...carried, ...whose];
      const words = subjects.some((each) => each.startsWith("-"))
        ? [...options, "--", ...named]
        : [...named, ...options];
      return ["npx baton", command, ...words].join(" ");
    },
  };
}

export const EXIT = { done: 0, failed: 1, wrong: 2, waiting: 3 } as const;

/** What a command has to say, in both of its forms. */
export interface Outcome {
  /** Printed with `--json`. */
  data: unknown;
  /** Printed without it. */
  text(): string;
  status?: number;
}

/** A command's own work. It is given its flags, and then its arguments. */
export type Perform = (call: Call, flags: never, ...args: string[]) => Promise<Outcome>;
