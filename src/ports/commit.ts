// The two ways in which a handler's own writes commit together with its record.
import type { Claim } from './claim-store.ts';
import type { OutboxItem } from './outbox.ts';

/** For writes to the store that has the claims. The handler lists them, and the claim is marked with them. */
export interface ClaimCommit {
  /**
   * In one transaction, sets `done`, makes the writes and fills the outbox. False, with nothing changed, unless
   * the stored claim has the `run` and `slot` of `held` and is not done. If a write's own condition fails, it
   * rejects with the store's error.
   */
  complete(held: Claim, writes: readonly object[], items: readonly OutboxItem[]): Promise<boolean>;
}

/** A message that a handler has published. Only the outbox may take a delayed one. */
export type Unsent = OutboxItem & { readonly isDelayed: boolean };

/** Says that a message's transaction has committed. Times are epoch milliseconds. */
export interface InboxRow {
  /** The hash that a claim by bizId would have, and the handler's `idempotencyKey`. */
  readonly key: string;
  /** With `bizId`, for operators to read; no decision depends on them. */
  readonly group: string;
  readonly bizId: string;
  readonly fingerprint: string;
  /** The position of the copy that ran, as `originOf` gives it. */
  readonly origin: string;
  /** That copy's Kafka timestamp. */
  readonly stamp: number;
  readonly handledAt: number;
  readonly expiresAt: number;
  /** What the handler published, until Kafka is known to have it. */
  readonly unsent: readonly Unsent[];
}

export interface InboxTransaction<Tx = unknown> {
  /** What the handler gets as `context.tx`. */
  readonly tx: Tx;
  /** Ends the handler's use of `tx`. Throws if what it did there must not commit. */
  takeBack(): void | Promise<void>;
  /**
   * Stores each row whose key is absent, and gives those keys. It waits for a transaction that is storing one of them.
   * The rows, one or more, share their `group`, `handledAt` and `expiresAt`.
   */
  insert(rows: readonly InboxRow[]): Promise<string[]>;
  /** Absent rows are left out. It rejects once any statement of the transaction has failed. */
  read(keys: readonly string[]): Promise<InboxRow[]>;
  /** Leaves a row that has been stored anew since it was read. */
  remove(rows: readonly InboxRow[]): Promise<void>;
  setUnsent(byKey: ReadonlyMap<string, readonly Unsent[]>): Promise<void>;
  /** Removes a group's rows that had expired by `time`, and says how many. */
  removeExpired(group: string, time: number, limit: number): Promise<number>;
}

export interface TransactionLimits {
  /** Rolls the transaction back, unless its commit is on the way. */
  readonly signal: AbortSignal;
  /** When the signal aborts. The database goes by it if the process is gone by then. */
  readonly timeoutMs: number;
}

/** For writes to the user's own database. The handler makes them inside a transaction that stores its message's row. */
export interface Inbox<Tx = unknown> {
  /** How many transactions may be open at once. */
  readonly concurrency: number;
  /**
   * Commits if `work` resolves, and otherwise rolls back. It rejects with `Backpressure` if it lost to another
   * transaction, and with `UnavailableError` if the database failed, which leaves open whether it committed.
   */
  transaction<Result>(
    limits: TransactionLimits,
    work: (transaction: InboxTransaction<Tx>) => Promise<Result>,
  ): Promise<Result>;
}
