// The ordered list of migrations. A database's format is the number of them that it has had.

import { BatonError } from "../../../core/errors.js";
import type { Work } from "../driver.js";
import { tables } from "./001-tables.js";
import { fence } from "./002-fence.js";
import { heartbeats } from "./003-heartbeats.js";
import { blanking } from "./004-blanking.js";
import { waits } from "./005-waits.js";
import { dataKeys } from "./006-data-keys.js";
import { undoneKeys } from "./007-undone-keys.js";
import { spending } from "./008-spending.js";
import { schedules } from "./009-schedules.js";
import { runCheckpoints } from "./010-run-checkpoints.js";
import { effects } from "./011-effects.js";
import { sessions } from "./012-sessions.js";
import { replacedSchedules } from "./013-replaced-schedules.js";
import { openWaits } from "./014-open-waits.js";
import { costBudgets } from "./015-cost-budgets.js";
import { races } from "./016-races.js";
import { accepts } from "./017-accepts.js";
import { holds } from "./018-holds.js";
import { notices } from "./019-notices.js";
import { partials } from "./020-partials.js";
import { labels } from "./021-labels.js";
import type { Engine, Migration } from "./migration.js";

/** Any change to the tables, or to what is stored in them, is a new entry at the end. */
export const MIGRATIONS: Migration[] = [
  tables,
  fence,
  heartbeats,
  blanking,
  waits,
  dataKeys,
  undoneKeys,
  spending,
  schedules,
  runCheckpoints,
  effects,
  sessions,
  replacedSchedules,
  openWaits,
  costBudgets,
  races,
  accepts,
  holds,
  notices,
  partials,
  labels,
];

export const FORMAT_VERSION = MIGRATIONS.length;

/** In the order in which their rows can be deleted. */
export const THREAD_TABLES = MIGRATIONS.flatMap(({ threadTables = [] }) => threadTables);

export function listTables(format: number): string[] {
  return MIGRATIONS.slice(0, format).flatMap(({ threadTables = [], otherTables = [] }) => [
    ...threadTables,
    ...otherTables,
  ]);
}

/** The caller holds the lock, and records the new format in the same transaction. */
export function* migrate(engine: Engine, from: number): Work<void> {
  for (const migration of MIGRATIONS.slice(from)) yield* migration.run(engine);
}

/** A newer release has migrated the database. Trying again cannot help. */
export class NewerFormatError extends BatonError {
  /** `database` is the subject of the sentence. */
  constructor(database: string, format: number) {
    const fault = `has format ${format}, which is newer than the ${FORMAT_VERSION} that this release reads`;
    super("invalid_database", `${database} ${fault}. It was left untouched. Upgrade Baton.`);
  }
}
