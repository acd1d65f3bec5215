import { defineConsumer, PermanentError, type Consumer } from 'millrace';
import { postgres, schema, type Tx } from 'millrace/postgres';
import { createRig } from 'millrace/testing';
import pg from 'pg';
import { afterAll, beforeAll, beforeEach, describe, expect, it, onTestFinished, vi } from 'vitest';
import type { PostgresServer } from '../../src/local/services/index.ts';
import { Proxy } from '../../verify/chaos/proxy.ts';
import { scratchPostgres } from '../../verify/support/postgres.ts';
import { book, booked, ENTRIES, LEDGER, ledger, pay, receipts, story } from '../support/ledger.ts';
import { LACKS_POOLER, startPooler } from '../support/pooler.ts';
import { describeWithPostgres } from '../support/services.ts';
import { gate } from '../support/world.ts';

/** Any failure that counted against a record would make it a dead letter. */
const UNFORGIVING = { attempts: 1, patience: '0s' } as const;

describeWithPostgres('a transaction on a real server', () => {
  let server: PostgresServer;
  let proxy: Proxy;
  let own: pg.Pool;
  let undo: () => unknown;
  beforeAll(async () => {
    server = await scratchPostgres((given) => (undo = given));
    proxy = await Proxy.before(server.port);
    own = new pg.Pool({ connectionString: server.url }).on('error', () => {});
    await own.query(
      `${schema}${ENTRIES}; CREATE TABLE counters AS SELECT generate_series(0, 1) AS id, 0 AS n`,
    );
  });
  beforeEach(async () => {
    proxy.damage = undefined;
    await own.query('TRUNCATE entries, millrace_inbox; UPDATE counters SET n = 0');
  });
  afterAll(() => own.end().then(undo));

  function newPool(options: pg.PoolConfig = {}, port = proxy.port) {
    const pool = new pg.Pool({
      connectionString: server.url.replace(`:${server.port}/`, `:${port}/`),
      ...options,
    });
    onTestFinished(() => void pool.end());
    return pool;
  }
  const numbers = (count: number) => [...Array(count).keys()].join(' ');
  const counters = async () => (await own.query('SELECT n FROM counters')).rows.map(({ n }) => n);

  async function expectAllBooked(
    consumer: Consumer,
    bizIds: string,
    rig = createRig({ consumers: [consumer] }),
  ) {
    await pay(rig, bizIds);
    await rig.drain();
    expect(await rig.deadLetters(consumer)).toEqual([]);
    expect((await booked(own)).sort()).toEqual([...new Set(bizIds.split(' '))].sort());
    return rig;
  }

  it('makes a second process wait for the first, and run only if that fails', async () => {
    const [entered, mayFail] = [gate(), gate()];
    const first = ledger(postgres(newPool()), {
      async handle(message, { tx }) {
        await book(tx, message);
        entered.open();
        await mayFail.opened;
        throw new PermanentError('No.');
      },
    });
    const rig = createRig({ consumers: [first] });
    await pay(rig, 'a');
    const draining = rig.drain();
    await entered.opened;
    const second = expectAllBooked(ledger(postgres(newPool())), 'a');
    await vi.waitUntil(
      async () => (await own.query('SELECT FROM pg_locks WHERE NOT granted')).rowCount,
      10_000,
    );
    mayFail.open();
    await Promise.all([draining, second]);
  });

  it('runs the loser of a deadlock again, though its handler hid the error', async () => {
    const [locked, calls] = [[gate(), gate()], [] as string[]];
    const consumer = ledger(postgres(newPool({ options: '-c deadlock_timeout=50' })), {
      ...UNFORGIVING,
      async handle(message, { tx }) {
        const id = Number(message.bizId);
        calls.push(message.bizId);
        await tx.query('UPDATE counters SET n = n + 1 WHERE id = $1', [id]);
        locked[id]!.open();
        await locked[1 - id]!.opened;
        await tx.query('UPDATE counters SET n = n + 1 WHERE id <> $1', [id]).catch(() => {
          throw new PermanentError('The update failed.');
        });
        await book(tx, message);
      },
    });
    await expectAllBooked(consumer, '0 1');
    expect([calls.length, await counters()]).toEqual([3, [2, 2]]);
  });

  it('runs the losers of serialization again, until all have committed', async () => {
    const consumer = ledger(postgres(newPool(), { isolation: 'serializable' }), {
      ...UNFORGIVING,
      async handle(message, { tx }) {
        const { rows } = await tx.query('SELECT max(n) AS n FROM counters');
        await tx.query('UPDATE counters SET n = $1', [rows[0].n + 1]);
        await book(tx, message);
      },
    });
    await expectAllBooked(consumer, numbers(40));
    expect(await counters()).toEqual([40, 40]);
  });

  it('times no handler out for a small pool, and leaves a connection for its other queries', async () => {
    const pool = newPool({ max: 3 });
    const consumer = ledger(postgres(pool), {
      ...UNFORGIVING,
      concurrency: 50,
      async handle(message, { tx }) {
        await pool.query('SELECT 1');
        await book(tx, message);
      },
    });
    await expectAllBooked(consumer, numbers(60));
  });

  it.each(['cut', 'black-hole'] as const)(
    'goes past connections that died while it was frozen: %s',
    async (damage) => {
      const pool = newPool({ max: 1 });
      await pool.query('SELECT 1');
      Object.assign(proxy, { damage, onlyAt: 'BEGIN' });
      const consumer = ledger(postgres(pool));
      expect(story(await expectAllBooked(consumer, 'a'), consumer)).toEqual(['a:done']);
      expect(proxy.damage).toBeUndefined();
    },
  );

  it.each(['INSERT INTO millrace_inbox', 'INSERT INTO entries', 'COMMIT'])(
    'recovers from silence at %s',
    async (onlyAt) => {
      const pool = newPool();
      const consumer = ledger(postgres(pool), { timeout: '500ms' });
      await pool.query('SELECT 1');
      Object.assign(proxy, { damage: 'black-hole', onlyAt });
      await expectAllBooked(consumer, 'a');
      expect(proxy.damage).toBeUndefined();
    },
  );

  it.each(['handle', 'handleBatch'] as const)(
    'lets %s wait out a minute without the database',
    async (kind) => {
      let hasCrashed = false;
      const handle: Parameters<typeof ledger>[1]['handle'] = async (message, { tx }) => {
        if (!hasCrashed && (hasCrashed = true)) await server.crash();
        await book(tx, message).catch(() => Promise.reject(new PermanentError('The insert failed.')));
      };
      const transaction = postgres(newPool());
      const consumer =
        kind === 'handle'
          ? ledger(transaction, { ...UNFORGIVING, handle })
          : defineConsumer({
              ...LEDGER,
              ...UNFORGIVING,
              transaction,
              async handleBatch(messages, context) {
                for (const each of messages)
                  await handle(each, context).catch((error) => context.fail(each, error));
              },
            });
      const rig = createRig({ consumers: [consumer] });
      await pay(rig, 'a b c');
      await rig.advance('1m');
      await server.start();
      await expectAllBooked(consumer, 'a b c', rig);
    },
  );

  const openCursor = { submit() {}, handleError() {} };
  it.each([
    ["outlasts the pool's query_timeout", { query_timeout: 300 }, '5s', 'SELECT pg_sleep(3)', 'read timeout'],
    ['leaves a cursor open', {}, '1s', openCursor, 'longer than its timeout'],
  ] as const)('blames the record, and not the server, if it %s', async (_, options, timeout, query, says) => {
    const consumer = ledger(postgres(newPool(options)), {
      ...UNFORGIVING,
      timeout,
      handle: (_, { tx }) => tx.query(query as string),
    });
    const rig = createRig({ consumers: [consumer] });
    await pay(rig, 'a');
    await rig.drain();
    expect(await rig.deadLetters(consumer)).toMatchObject([{ error: expect.stringContaining(says) }]);
  });

  it('blames a record whose statement outlives its attempt, and keeps its row locked', async () => {
    const consumer = ledger(postgres(newPool()), {
      attempts: 2,
      patience: '0s',
      timeout: '500ms',
      handle: (_, { tx }) => tx.query('SELECT pg_sleep(60)'),
    });
    const rig = createRig({ consumers: [consumer] });
    await pay(rig, 'a');
    await rig.advance('5s');
    expect(story(rig, consumer)).toEqual(['a:dead-lettered:failed']);
  });

  describe('a statement that kills its connection', () => {
    const KILL = 'SELECT pg_terminate_backend(pg_backend_pid())';
    const KILL_AT_COMMIT = `DECLARE held CURSOR WITH HOLD FOR ${KILL}`;
    const throughTool = (pool: pg.Pool) =>
      postgres<Tx>(async (work) => {
        const client = (await pool.connect()).on('error', () => {});
        try {
          await client.query('BEGIN');
          await work(client as Tx, async (text, values) => (await client.query(text, values)).rows);
          await client.query('COMMIT');
        } finally {
          client.release(true);
        }
      });

    it.each([
      ['in a handler', 'handle', postgres, KILL, UNFORGIVING],
      ['at the commit', 'handle', postgres, KILL_AT_COMMIT, UNFORGIVING],
      ['through a tool', 'handle', throughTool, KILL, UNFORGIVING],
      ['in a batch', 'handleBatch', postgres, KILL, UNFORGIVING],
      ['with the default patience', 'handle', postgres, KILL, {}],
    ] as const)('fails only its own record, %s', async (_, kind, on, statement, options) => {
      async function handle(message: Parameters<typeof book>[1], { tx }: { tx: Tx }) {
        await book(tx, message);
        if (message.bizId.startsWith('bad')) await tx.query(statement);
      }
      async function handleBatch(messages: Parameters<typeof book>[1][], context: { tx: Tx }) {
        for (const message of messages) await handle(message, context);
      }
      const consumer = defineConsumer({
        ...LEDGER,
        ...options,
        transaction: (on as typeof throughTool)(newPool()),
        [kind]: { handle, handleBatch }[kind],
      } as never);
      const rig = createRig({ consumers: [consumer] });
      await pay(rig, 'a bad1 b bad2 c');
      await rig.advance('2h');
      expect((await booked(own)).sort()).toEqual(['a', 'b', 'c']);
      const error = expect.stringMatching(/keeps losing its connection.*terminating connection/);
      expect(await rig.deadLetters(consumer)).toMatchObject([{ error }, { error }]);
    });

    it.each([
      ['four lost connections', KILL, 4],
      ['a full disk', "DO $$ BEGIN RAISE SQLSTATE '53100'; END $$", 8],
    ])('is not suspected for %s', async (_, statement, times) => {
      const consumer = ledger(postgres(newPool()), {
        ...UNFORGIVING,
        handle: (message, { tx }) => (times-- > 0 ? tx.query(statement) : book(tx, message)),
      });
      const rig = createRig({ consumers: [consumer] });
      await pay(rig, 'a');
      await rig.advance('1h');
      expect(await booked(own)).toEqual(['a']);
    });
  });

  it('makes do with the connections that the server takes, and waits if that is none', async () => {
    await own.query(`CREATE ROLE few LOGIN PASSWORD 'few' CONNECTION LIMIT 0;
      GRANT ALL ON entries, entries_n_seq, millrace_inbox TO few`);
    const connectionString = server.url.replace(/\/\/.*@/, '//few:few@');
    const consumer = ledger(postgres(newPool({ connectionString })), UNFORGIVING);
    const rig = createRig({ consumers: [consumer] });
    await pay(rig, 'a b c');
    await expect(rig.drain()).rejects.toThrow('too many connections');
    await own.query('ALTER ROLE few CONNECTION LIMIT 3');
    const fresh = createRig({ consumers: [consumer] });
    await expectAllBooked(consumer, numbers(40), fresh);
    expect(story(fresh, consumer)).toHaveLength(40);
  });

  it('waits for a server that a failover has made read-only', async () => {
    const pool = newPool({ options: '-c default_transaction_read_only=on' });
    const consumer = ledger(postgres(pool), UNFORGIVING);
    const rig = createRig({ consumers: [consumer] });
    await pay(rig, 'a');
    await expect(rig.drain()).rejects.toThrow('read-only transaction');
    pool.options.options = '';
    await expectAllBooked(consumer, 'a', rig);
  });

  it.skipIf(LACKS_POOLER)('works through a pooler in transaction mode', async () => {
    const pool = newPool({}, await startPooler(server.url));

    const consumer = ledger(postgres(pool), {
      ...UNFORGIVING,
      async handle(message, { tx, publish }) {
        await book(tx, message);
        await publish(receipts, { of: message.bizId });
      },
    });
    const rig = await expectAllBooked(consumer, `${numbers(50)} ${numbers(10)}`);
    expect(await rig.published(receipts)).toHaveLength(50);
    expect((await pool.query('SHOW statement_timeout')).rows).toEqual([{ statement_timeout: '0' }]);
    expect((await own.query('SELECT FROM millrace_inbox WHERE unsent IS NOT NULL')).rowCount).toBe(0);
  });
});
