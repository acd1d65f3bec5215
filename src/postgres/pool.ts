// Transactions on a pool of pg's.
import type { Pool, PoolClient, QueryResult } from 'pg';
import type { TransactionLimits } from '../ports/commit.ts';
import { serverTimeouts, type Driver, type Session } from './driver.ts';
import {
  codesOf,
  crowded,
  isAbandoned,
  isAborted,
  isLostRace,
  isOutage,
  lostConnection,
  swallowed,
  TOO_MANY_CONNECTIONS,
  unavailable,
} from './errors.ts';
import { LentClient, type Tx } from './lent-client.ts';

/** A PostgreSQL isolation level. */
export type Isolation = 'read committed' | 'repeatable read' | 'serializable';

/** pg's default is none, and a server that never answers would then keep the pool's places for good. */
const CONNECT_TIMEOUT_MS = 10_000;
/** A NAT gateway drops the connections of a frozen function without a word. */
const BEGIN_TIMEOUT_MS = 2_000;

/** A connection that worked this recently is not tested with a BEGIN of its own. */
const JUST_USED_MS = 250;

const ignore = (): void => {};

export function poolDriver(pool: Pool, isolation: Isolation | undefined): Driver<Tx> {
  // Without a listener, the death of an idle connection ends the process. The pool drops it by itself.
  if (!pool.listeners('error').includes(ignore)) pool.on('error', ignore);
  pool.options.connectionTimeoutMillis ||= CONNECT_TIMEOUT_MS;
  const begin = isolation ? `BEGIN ISOLATION LEVEL ${isolation}` : 'BEGIN';
  return {
    // One is left over, or handlers that also use the pool itself would wait for each other for ever.
    concurrency: Math.max(1, pool.options.max - 1),
    async transaction(limits, work) {
      const statement = [begin, ...serverTimeouts(limits.timeoutMs)].join('; ');
      const connection = await open(pool, statement, limits.signal);
      const lent = new LentClient(connection.client, isolation ?? 'read committed');
      return runIn(connection, lent, limits, work);
    },
  };
}

/** By the clock, as a frozen process's timers do not run. */
const releasedAt = new WeakMap<PoolClient, number>();

/** A client that is out of its pool. */
class Connection {
  readonly client: PoolClient;
  /** Until it has been sent. */
  #begin: string | undefined;
  #isReleased = false;

  constructor(client: PoolClient, begin: string) {
    this.client = client;
    this.#begin = begin;
    // The pool listens only while the client is idle. Its next query fails anyway.
    client.on('error', ignore);
  }

  get wasJustUsed(): boolean {
    return Date.now() - (releasedAt.get(this.client) ?? 0) < JUST_USED_MS;
  }

  async begin(): Promise<void> {
    const begin = this.#begin;
    this.#begin = undefined;
    if (begin) await this.client.query(begin);
  }

  /** A first statement without parameters shares its round trip with BEGIN. */
  async query(text: string, values: string[]): Promise<QueryResult> {
    if (this.#begin && values.length === 0) {
      const script = `${this.#begin}; ${text}`;
      this.#begin = undefined;
      return ((await this.client.query(script)) as unknown as QueryResult[]).at(-1)!;
    }
    await this.begin();
    return this.client.query(text, values);
  }

  release(): void {
    if (this.#isReleased) return;
    this.#isReleased = true;
    releasedAt.set(this.client, Date.now());
    this.client.off('error', ignore).release();
  }

  /** Fails its query, and makes the server roll back. */
  destroy(): void {
    if (this.#isReleased) return;
    this.#isReleased = true;
    this.client.release(true);
  }
}

/** Goes past the connections that died while the function was frozen. */
async function open(pool: Pool, begin: string, signal: AbortSignal): Promise<Connection> {
  for (let spare = pool.totalCount; ; spare--) {
    const connection = new Connection(
      await pool.connect().catch((error) => Promise.reject(refused(pool, error))),
      begin,
    );
    if (signal.aborted) connection.release();
    signal.throwIfAborted();
    const destroy = (): void => connection.destroy();
    signal.addEventListener('abort', destroy);
    if (connection.wasJustUsed) return connection;
    // The last try has a new connection, and a pooler may keep that waiting for a server's.
    const timer = spare > 0 ? setTimeout(destroy, BEGIN_TIMEOUT_MS) : undefined;
    try {
      await connection.begin();
      return connection;
    } catch (error) {
      destroy();
      if (spare === 0 || signal.aborted) throw unavailable(error);
    } finally {
      clearTimeout(timer);
    }
  }
}

/** A server that takes no more connections still serves those that the pool has. */
function refused(pool: Pool, error: unknown): Error {
  return pool.totalCount > 0 && codesOf(error).includes(TOO_MANY_CONNECTIONS)
    ? crowded('PostgreSQL takes no more connections.', error)
    : unavailable(error);
}

async function runIn<Result>(
  connection: Connection,
  lent: LentClient,
  { signal }: TransactionLimits,
  work: (session: Session<Tx>) => Promise<Result>,
): Promise<Result> {
  const { client } = connection;
  signal.addEventListener('abort', () => lent.close(signal.reason));
  try {
    const result = await work({
      tx: lent.tx,
      query: async (text, values) => (await connection.query(text, values)).rows,
      insert: async (text) => (await connection.query(text, [])).rowCount!,
      takeBack: () => lent.takeBack(),
    });
    // After a failed statement PostgreSQL takes COMMIT for ROLLBACK, and raises no error.
    if ((await client.query('COMMIT')).command !== 'COMMIT') throw swallowed(lent.lastError);
    connection.release();
    return result;
  } catch (error) {
    lent.close();
    const { lastError } = lent;
    // A ROLLBACK would time out behind that query, and a slow statement would pass for a lost server.
    if (isAbandoned(lastError)) {
      connection.destroy();
      throw error;
    }
    // The handler may have caught the statement's error, and thrown its own.
    const cause = isOutage(lastError) || isLostRace(lastError) ? lastError : error;
    const isAlive = await client.query('ROLLBACK').then(
      () => true,
      () => false,
    );
    // After a failover, only a new connection reaches the new server.
    if (isAlive && !isOutage(cause)) connection.release();
    else connection.destroy();
    if (signal.aborted) throw signal.reason;
    if (!isAlive) throw lostConnection(cause);
    if (isOutage(cause)) throw unavailable(cause);
    throw isAborted(cause) ? swallowed(lastError) : cause;
  }
}
