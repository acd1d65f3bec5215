// What PostgreSQL's error codes mean for a record. See "PostgreSQL Error Codes" in its manual.
import { Backpressure, isBackpressure, UnavailableError } from '../errors.ts';
import { LostConnectionError } from '../inbox/suspects.ts';

/** A serialization failure, or a deadlock. P2034 is Prisma's code for both. */
const LOST_RACE = /^(40001|40P01|P2034)$/;
/**
 * A lost connection, or a shutdown. Not 08P01, which a query with too few parameters also gets. Prisma's codes are
 * for a server that is out of reach, or has closed the connection.
 */
const DISCONNECTED = /^(0800.|57P0.|P1001|P1002|P1017)$/;
/** A full disk, too many connections, an I/O error, or a server that a failover has made read-only. */
const SERVER_FAULT = /^(53100|53300|58...|25006)$/;
export const TOO_MANY_CONNECTIONS = '53300';
export const UNDEFINED_TABLE = '42P01';
/** Of each statement after a failed one. */
const TRANSACTION_ABORTED = '25P02';

const MAX_CAUSES = 5;
const CROWDED_WAIT_MS = 50;

/** The codes of an error and its causes: query builders wrap the driver's error, and Prisma does so in `meta`. */
export function codesOf(error: unknown): string[] {
  const codes: unknown[] = [];
  type Wrapped =
    | {
        code?: unknown;
        originalCode?: unknown;
        meta?: { code?: unknown; driverAdapterError?: unknown };
        cause?: unknown;
      }
    | null
    | undefined;
  for (
    let next = error as Wrapped, depth = 0;
    next && depth < MAX_CAUSES;
    next = (next.meta?.driverAdapterError ?? next.cause) as Wrapped, depth++
  )
    codes.push(next.code, next.originalCode, next.meta?.code);
  return codes.filter((code) => typeof code === 'string');
}

export const isOutage = (error: unknown): boolean =>
  codesOf(error).some((code) => DISCONNECTED.test(code) || SERVER_FAULT.test(code));

/** Of a statement of millrace's, or a commit: the server and the tool refuse with a code, whereas a socket has none. */
export const isLostConnection = (error: unknown): boolean =>
  isOutage(error) || !codesOf(error).some((code) => /^(?!E)[\dA-Z]{5}$/.test(code));

/** pg has given up on a query after the pool's `query_timeout`, though the server is still running it. */
export const isAbandoned = (error: unknown): boolean =>
  error instanceof Error && error.message === 'Query read timeout';

export const isLostRace = (error: unknown): boolean => codesOf(error).some((code) => LOST_RACE.test(code));

const UNAVAILABLE = 'PostgreSQL is not available.';

export const unavailable = (cause: unknown): UnavailableError => new UnavailableError(UNAVAILABLE, { cause });

/** For an open transaction whose connection no longer answers. */
export const lostConnection = (cause: unknown): UnavailableError =>
  codesOf(cause).some((code) => SERVER_FAULT.test(code))
    ? unavailable(cause)
    : new LostConnectionError(UNAVAILABLE, { cause });

/** The error as the inbox's port states it. */
export function classify(error: unknown): unknown {
  if (isBackpressure(error)) return error;
  if (isOutage(error)) return error instanceof UnavailableError ? error : unavailable(error);
  return isLostRace(error) ? crowded('The transaction lost to another, and runs again.', error) : error;
}

/** Fewer transactions at once is the cure, and the record is not to blame. */
export const crowded = (message: string, cause: unknown): Backpressure =>
  new Backpressure(message, { wait: CROWDED_WAIT_MS * (1 + Math.random()), cause });

export const isAborted = (error: unknown): boolean => codesOf(error).includes(TRANSACTION_ABORTED);

export const swallowed = (cause: unknown): Error =>
  new Error(
    'The handler went on after an SQL error, so PostgreSQL rolled the transaction back. Let the error through, ' +
      'or run that statement in a savepoint.',
    { cause },
  );
