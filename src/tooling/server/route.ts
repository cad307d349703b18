// What a route is, and what it is given. The guards, the OpenAPI document and the tests all read the tables of routes.

import type { Context } from "hono";
import type { AnyWorkflow } from "../../core/flow/definition.js";
import type { Values } from "../../core/values/copy.js";
import type { Database, Runs } from "../../database.js";
import type { AuditEntry } from "../../durable/audit/entries.js";
import { REPOSITORY, type RunRepository } from "../../durable/runs/repository.js";
import type { Authenticate, User } from "./users.js";

export interface ServedWorkflow {
  workflow: AnyWorkflow;
  /** Its runs in one tenant, with its model and context. */
  open(tenant: string): Promise<Runs>;
}

export interface ChatOptions {
  /** Gives the workflow's other inputs when a user begins a chat. Nothing in a request can set them. */
  input?(user: User): Values | Promise<Values>;
}

/** Masks a run's audit entries, up to this `seq`. */
export interface Masker {
  seq: number;
  redact: Promise<(entry: AuditEntry) => AuditEntry>;
}

export interface Server {
  db: Database;
  /** By name. */
  workflows: Map<string, ServedWorkflow>;
  /** By the name of their workflow. */
  chats: Map<string, ChatOptions>;
  authenticate: Authenticate;
  /** Empty, or percent-encoded with a slash before it and none after. */
  basePath: string;
  maxBodyBytes: number;
  maxStreams: number;
  /** How many event streams each tenant has open, and each chat's user. */
  streams: Map<string, number>;
  /** By a run's thread, for as long as a reader holds one. */
  maskers: Map<number, WeakRef<Masker>>;
}

/** A request from anybody. */
export interface Visit {
  server: Server;
  http: Context;
  user?: User | undefined;
}

/** A request from a known user. `records` holds that user's tenant, and no other. */
export interface Call extends Visit {
  user: User;
  records: RunRepository;
}

type Reply = Response | Promise<Response>;

export type Route = { method: "GET" | "POST"; path: string } & (
  | { who: "public"; handle(visit: Visit): Reply }
  | { who: "user" | "operator"; handle(call: Call): Reply }
);

export function openRecords({ db }: Server, tenant: string): RunRepository {
  return (db.tenant(tenant) as unknown as { [REPOSITORY]: RunRepository })[REPOSITORY];
}

export function getParam({ http }: Visit, name: string): string {
  return http.req.param(name) ?? "";
}

/** The address of one of the server's own pages. */
export function linkTo({ server }: Visit, ...segments: string[]): string {
  // Half a surrogate pair would make the encoding throw.
  const path = segments.map((segment) => `/${encodeURIComponent(Buffer.from(segment).toString())}`).join("");
  return server.basePath + path || "/";
}
