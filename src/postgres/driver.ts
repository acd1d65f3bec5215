import type { TransactionLimits } from '../ports/commit.ts';

/** Runs one statement whose parameters are `$1`, `$2` and so on, and gives its rows. */
export type Query = (text: string, values: string[]) => Promise<readonly unknown[]>;

/** An open transaction. */
export interface Session<Tx> {
  readonly tx: Tx;
  readonly query: Query;
  /** Runs an INSERT without parameters or RETURNING, and says how many rows it stored. */
  readonly insert: (text: string) => Promise<number>;
  /** Ends the handler's use of `tx`. Throws if what it did there must not commit. */
  readonly takeBack: () => void | Promise<void>;
}

/** Opens transactions: on a pool of `pg`'s, or through a tool of the user's. */
export interface Driver<Tx> {
  /** How many may be open at once. */
  readonly concurrency: number;
  /** Resolves only if it has committed. */
  transaction<Result>(
    limits: TransactionLimits,
    work: (session: Session<Tx>) => Promise<Result>,
  ): Promise<Result>;
}

/** So that the process's own time-out comes first. */
const SERVER_MARGIN_MS = 1_000;

/**
 * Makes the server end a transaction whose process was killed or frozen, as its locks would hold up the redelivery.
 * The settings end with the transaction, so a pooler may give the connection to another client.
 */
export function serverTimeouts(timeoutMs: number): string[] {
  const ms = Math.ceil(timeoutMs + SERVER_MARGIN_MS);
  return ['statement_timeout', 'idle_in_transaction_session_timeout'].map(
    (name) => `SET LOCAL ${name} = ${ms}`,
  );
}
