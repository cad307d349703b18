// A Postgres address, and errors that speak of it without its password.
import pg from "pg";
import { BatonError, type BatonErrorCode, errorCode, errorMessage } from "../../../core/errors.js";
import { Secrets } from "../../../core/redaction/secrets.js";
import { NewerFormatError } from "../migrations/migrate.js";

const POOL_SIZE = 8;
/** What `baton_require_format` raises. */
const NEWER_FORMAT = "BT001";

/** Matched against the SQLSTATE or Node's code, followed by the message. */
const FIXES: [RegExp, string][] = [
  [/^28/, "Check the user and the password"],
  [/^3D000/, "Create the database, or name another"],
  [/^42501/, "Give the user the rights to Baton's tables and their schemas, and at first the right to create them"],
  [/^3F000/, "Create the schema and let the user create tables in it, or name another with baton_schema=NAME"],
  [/^57014/, "Raise statement_timeout for Baton's user, or find what is slowing the server or holding its locks"],
  [
    /^08P01.*(options|search_path)/,
    "A pooler refuses that parameter: choose the schema with baton_schema=NAME instead",
  ],
  [/^25006/, "Use the primary server, not a read-only one"],
  [/^53100/, "The server's disk is full: free some space"],
  [/^53300/, "Raise the server's max_connections, or lower pool_size in the address"],
  [/^54000/, "Use a shorter name or a smaller value"],
  [/^(42P01|42703|XX)/, "Baton's tables are damaged: restore them from a backup"],
  [
    /^(\w*SELF_SIGNED|UNABLE_TO_(VERIFY|GET_ISSUER)|ERR_TLS_CERT_ALTNAME)/,
    "Baton checks the server's certificate and name, even under sslmode=require. Add sslrootcert=FILE to the address " +
      "to trust the certificate, or use sslmode=no-verify to encrypt without the check",
  ],
  [/^\w*(CERT|SSL|TLS)/, "Check sslmode and sslrootcert in the address"],
];

function unreadable(fix: string): BatonError {
  const form = "postgres://user:password@host:5432/database";
  return new BatonError("invalid_input", `The Postgres address cannot be read. Write it as ${form}, ${fix}.`);
}

function parse(text: string): pg.Client {
  const encode = "and percent-encode any @ / ? # or % in the password";
  // Such a password ends early, and the rest of it would be taken for the host or the database, and be shown.
  if (/#|^\w+:\/\/[^/?]*(\/[^?]*@|(\/[^?]*)?\?[^=]*@)/.test(text)) throw unreadable(encode);
  try {
    return new pg.Client({ connectionString: text });
  } catch (error) {
    throw unreadable(
      /^E[A-Z]+$/.test(errorCode(error)) ? "and check that the certificate files it names exist" : encode,
    );
  }
}

export class Address {
  readonly poolSize: number;
  /** Quoted. Without it, the tables are in the first schema of the search path. */
  readonly schema: string | undefined;
  readonly #text: string;
  readonly name: string;
  readonly #secrets = new Secrets();

  constructor(text: string) {
    const { host, port, database, password } = parse(text);
    this.#text = text;
    this.#secrets.add(password);
    this.name = `The Postgres database "${host}:${port}/${database}"`;
    const parameters = new URLSearchParams(/\?.*/s.exec(text)?.[0]);
    const schema = parameters.get("baton_schema");
    if (schema === "") throw unreadable("with a schema's name after baton_schema=");
    this.schema = schema === null ? undefined : pg.escapeIdentifier(schema);
    this.poolSize = Number(parameters.get("pool_size") ?? POOL_SIZE);
    if (!Number.isSafeInteger(this.poolSize) || this.poolSize < 1)
      throw unreadable("with a pool_size that is a whole number, at least 1");
  }

  /** Starts a transaction in Baton's schema. Behind a pooler, no setting outlasts a transaction. */
  begin(mode: string): string {
    return `BEGIN ${mode}; ${this.schema ? `SET LOCAL search_path = ${this.schema};` : ""}`;
  }

  /** A table's or a function's name, for a statement outside any transaction. */
  qualify(name: string): string {
    return this.schema ? `${this.schema}.${name}` : name;
  }

  config(): pg.ClientConfig {
    return {
      connectionString: this.#text,
      fallback_application_name: "baton",
      connectionTimeoutMillis: 10_000,
      keepAlive: true,
      keepAliveInitialDelayMillis: 5000,
      // Every bigint here is a count or a time. The parsers in pg.types belong to the whole process.
      types: {
        getTypeParser: ((type: number, format: "text") =>
          type === pg.types.builtins.INT8 ? Number : pg.types.getTypeParser(type, format)) as never,
      },
    };
  }

  error(code: BatonErrorCode, rest: string, options?: ErrorOptions): BatonError {
    return new BatonError(code, `${this.name} ${rest}`, options);
  }

  /** pg's own error can hold the connection's settings or a row's values, so only its words and code are kept. */
  explain(error: unknown): BatonError {
    if (error instanceof BatonError) return error;
    const code = errorCode(error);
    if (code === NEWER_FORMAT) return new NewerFormatError(this.name, Number((error as pg.DatabaseError).detail));
    const words = this.#secrets.redact(errorMessage(error instanceof AggregateError ? error.errors[0] : error));
    const fix =
      FIXES.find(([pattern]) => pattern.test(`${code} ${words}`))?.[1] ??
      (/password/.test(words) ? "Give the password" : "Check the address, and that the server is running");
    const cause = Object.assign(new Error(words), { code });
    return this.error("storage_failed", `cannot be used: ${words}. ${fix}, then try again.`, { cause });
  }
}
