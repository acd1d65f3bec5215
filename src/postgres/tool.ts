// Transactions that a tool of the user's opens and commits, such as Prisma.
import { serverTimeouts, type Driver, type Query } from './driver.ts';
import { isAborted, isLostConnection, lostConnection, swallowed } from './errors.ts';

/**
 * Opens a transaction, calls `work` in it, and commits if that resolves. `work` takes what the handler is to get as
 * `context.tx`, and a function by which millrace runs its own statements in the same transaction.
 * @example
 * const transactor: Transactor<PrismaTransaction> = (work, { timeoutMs }) =>
 *   prisma.$transaction((tx) => work(tx, (text, values) => tx.$queryRawUnsafe(text, ...values)), { timeout: timeoutMs });
 */
export type Transactor<Tx> = (
  work: (tx: Tx, query: Query) => Promise<void>,
  limits: { readonly timeoutMs: number },
) => Promise<unknown>;

export function toolDriver<Tx>(transactor: Transactor<Tx>, concurrency: number): Driver<Tx> {
  return {
    concurrency,
    async transaction({ signal, timeoutMs }, work) {
      let ending: { result: Awaited<ReturnType<typeof work>> } | { error: unknown } | undefined;
      const inTransaction = async (tx: Tx, query: Query): Promise<void> => {
        // What the first call found would pass for the second one's findings.
        if (ending)
          throw 'error' in ending ? ending.error : new Error('The transaction function called work twice.');
        const insert = async (text: string): Promise<number> =>
          (await query(`${text} RETURNING 1`, [])).length;
        try {
          for (const statement of serverTimeouts(timeoutMs)) await query(statement, []);
          const result = await work({ tx, query, insert, takeBack: () => {} });
          // After a failed statement PostgreSQL takes COMMIT for ROLLBACK, which few tools notice.
          await query('SELECT 1', []);
          signal.throwIfAborted();
          ending = { result };
        } catch (error) {
          ending = { error: isAborted(error) ? swallowed(error) : error };
          // The handler's error does not tell: it may be its own, or from some other connection.
          if (!signal.aborted && (await query('SELECT 1', []).then(() => false, isLostConnection)))
            ending = { error: lostConnection(error) };
          throw error;
        }
      };
      await transactor(inTransaction, { timeoutMs }).catch((error: unknown) => {
        // A tool may wrap the handler's error, which would hide a PermanentError.
        if (ending && 'error' in ending) throw ending.error;
        throw ending && isLostConnection(error) ? lostConnection(error) : error;
      });
      if (!ending) throw new Error('The transaction function ended before work did. Return its promise.');
      if ('error' in ending) throw ending.error;
      return ending.result;
    },
  };
}
