// What every command starts from: the project, the database, the tenant, and how to spell the next command.

import { join, resolve } from "node:path";
import { readEnv } from "../options/environment.js";
import { resolveFileUrl } from "../storage/open.js";
import { findProject, loadEnv, type Project } from "./project.js";
import { escaped } from "./terminal.js";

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
  next(command: string, subject?: string, ...flags: string[]): string;
}

export const isFile = (address: string): boolean => address !== ":memory:" && !/^[a-z][a-z\d+.-]+:\/\//i.test(address);

export function withoutPassword(address: string): string {
  if (isFile(address)) return address;
  return address
    .replace(/(?<=[?&])[^=&?]*password=[^&]*&?/gi, "")
    .replace(/^([^:]*:\/\/[^:/]*):.*@/s, "$1@")
    .replace(/[?&]$/, "");
}

export function shellQuoted(word: string): string {
  if (/^[\w@%+:,./-][\w@%+=:,./-]*$/.test(word)) return word;
  if (escaped(word) === word && !word.includes("\n")) return `'${word.replaceAll("'", "'\\''")}'`;
  const spelled = (byte: number): string => `\\x${byte.toString(16).padStart(2, "0")}`;
  return `$'${word.replace(/[^\w .-]/gu, (character) => Array.from(Buffer.from(character), spelled).join(""))}'`;
}

export function callOf(flags: CommonFlags): Call {
  const project = findProject();
  // These may have been set for this one command, so the next one repeats them. What .env sets holds by itself.
  const [db, tenant] = [flags.db ?? readEnv("BATON_DB"), flags.tenant ?? readEnv("BATON_TENANT")];
  loadEnv(project);
  const given = resolveFileUrl(db ?? readEnv("BATON_DB") ?? join(".baton", "runs.db"), db ? "." : project.root);
  const address = db === undefined && isFile(given) ? resolve(project.root, given) : given;

  const carried: string[] = [];
  if (db)
    carried.push("--db", !flags.db && withoutPassword(db) !== db ? '"$BATON_DB"' : shellQuoted(withoutPassword(db)));
  return {
    flags,
    project,
    address,
    tenant: tenant ?? readEnv("BATON_TENANT") ?? "default",
    next(command, subject, ...own) {
      const named = subject === undefined ? [] : [shellQuoted(subject)];
      const whose = tenant && command !== "worker" ? ["--tenant", shellQuoted(tenant)] : [];
      const options = [...own.map(shellQuoted), ...carried, ...whose];
      const words = subject?.startsWith("-") ? [...options, "--", ...named] : [...named, ...options];
      return ["npx baton", command, ...words].join(" ");
    },
  };
}
