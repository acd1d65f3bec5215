import { PGlite } from '@electric-sql/pglite';
import { drizzle } from 'drizzle-orm/node-postgres';
import { bigint, pgTable, text } from 'drizzle-orm/pg-core';
import { Kysely, PostgresDialect } from 'kysely';
import { Backpressure, defineConsumer, defineTopic, PermanentError, type Consumer } from 'millrace';
import { postgres, schema, type Tx } from 'millrace/postgres';
import { createRig } from 'millrace/testing';
import pg from 'pg';
import {
  afterAll,
  beforeAll,
  beforeEach,
  describe,
  expect,
  expectTypeOf,
  it,
  onTestFinished,
  vi,
} from 'vitest';
import { z } from 'zod';
import { writeEvent } from '../../src/adapters/lambda/event.ts';
import { memoryStores } from '../../src/adapters/memory/index.ts';
import { systemClock } from '../../src/adapters/system-clock.ts';
import { embeddedFunction } from '../../src/local/embedded-function.ts';
import { book, booked, ENTRIES, LEDGER, ledger, pay, payments, receipts, story } from '../support/ledger.ts';

const database = new PGlite();
const transaction = postgres(database);
beforeAll(() => database.exec(`${schema}${ENTRIES}`), 60_000);
beforeEach(() => database.exec('TRUNCATE entries, millrace_inbox'));
afterAll(() => database.close());

async function run(consumer: Consumer, bizIds: string, options?: Parameters<typeof pay>[2]) {
  const rig = createRig({ consumers: [consumer] });
  await pay(rig, bizIds, options);
  await rig.drain();
  return rig;
}

const inboxSize = async () => (await database.query('SELECT FROM millrace_inbox')).rows.length;

describe('a handler with a transaction', () => {
  it("runs on the rig's database in place of its own, with pg's types", async () => {
    const seen: unknown[] = [];
    const consumer = defineConsumer({
      ...LEDGER,
      transaction: postgres(new pg.Pool({ host: '/nowhere' })),
      async handle(message, context) {
        expectTypeOf(context.tx).toEqualTypeOf<Tx>();
        await book(context.tx, message);
        seen.push(...(await context.tx.query('SELECT cents FROM entries')).rows);
      },
    });
    const rig = createRig({ consumers: [consumer], transaction });
    await pay(rig, 'a');
    await rig.drain();
    expect(seen).toEqual([{ cents: '100' }]);
  });

  it('has a typed tx for a list of topics, and in `around`', () => {
    const topic = [payments, defineTopic({ name: 'refunds', schema: z.object({ cents: z.number() }) })];
    const shared = { app: 'bank', scene: 'book', topic, transaction };
    defineConsumer({
      ...shared,
      around: [(_, { tx }, next) => (expectTypeOf(tx).toEqualTypeOf<Tx>(), next())],
      handle: (message, { tx }) => book(tx, message),
      onTombstone: (_, { tx }) => expectTypeOf(tx).toEqualTypeOf<Tx>(),
    });
    defineConsumer({ ...shared, handleBatch: (messages, { tx }) => book(tx, messages[0]!) });
  });

  it('does not start if the process was frozen past the time-out, though no timer has run', async () => {
    let frozenMs = 0;
    const clock = {
      ...systemClock,
      now: () => Date.now() + frozenMs,
      after: (ms, act) => systemClock.after(ms > 5_000 ? ms : 0, act),
    };
    const inbox = {
      concurrency: 1,
      transaction: (limits, work) =>
        transaction.transaction(limits, (open) => ((frozenMs = 6_000), work(open))),
    };
    const handle = vi.fn();
    const invoke = embeddedFunction(ledger(inbox, { timeout: '5s', handle }), {
      ...memoryStores(),
      clock,
      partialResponses: false,
      logLevel: 'SILENT',
      onBatch() {},
    });
    const value = Buffer.from('{"bizId":"a","payload":{"cents":1}}');
    const record = {
      topic: 'payments',
      partition: 0,
      offset: 0,
      timestamp: Date.now(),
      key: null,
      value,
      headers: [],
    };
    await expect(invoke(writeEvent([record], 'embedded'))).rejects.toThrow('handed back (unavailable)');
    expect(handle).not.toHaveBeenCalled();
  });

  it('has no tx without one', () => {
    defineConsumer({ ...LEDGER, handle: (_, context) => expectTypeOf(context).not.toHaveProperty('tx') });
    expect(() => ledger(new pg.Pool() as never)).toThrow('Pass postgres(pool)');
    expect(() => postgres(new pg.Client() as never)).toThrow('A single Client cannot reconnect');
  });

  it('knows its duplicates and conflicts after the claims are lost', async () => {
    const consumer = ledger(transaction);
    await run(consumer, 'a b');
    const rig = createRig({ consumers: [consumer] });
    await pay(rig, 'a', { key: 'k' });
    await pay(rig, 'b', { key: 'k', cents: 7 });
    await pay(rig, 'c', { key: 'k' });
    await rig.drain();
    expect(story(rig, consumer)).toEqual(['a:duplicate', 'b:dead-lettered:conflict', 'c:done']);
    expect(await booked(database)).toEqual(['a', 'b', 'c']);
  });

  it('runs a replayed conflict once, however often it was sent', async () => {
    const consumer = ledger(transaction);
    const rig = await run(consumer, 'a');
    await pay(rig, 'a a', { cents: 7 });
    await rig.drain();
    expect(await rig.replay(consumer, { conflicts: true })).toBe(2);
    await rig.drain();
    expect(await booked(database)).toEqual(['a', 'a']);
    expect(await rig.deadLetters(consumer)).toEqual([]);
  });

  it('skips a conflict if told to', async () => {
    const consumer = ledger(transaction, { dedup: { onConflict: 'skip' } });
    const rig = await run(consumer, 'a');
    await pay(rig, 'a', { cents: 7 });
    await rig.drain();
    expect(story(rig, consumer)).toEqual(['a:done', 'a:duplicate']);
  });

  it('gives every copy of a message one idempotency key, and its messages the same ids', async () => {
    const keys = new Set<string>();
    const ids = new Set<string>();
    const handle = async (
      _: unknown,
      context: Parameters<NonNullable<Consumer['definition']['handle']>>[1],
    ) => {
      keys.add(context.idempotencyKey);
      await context.publish(receipts, { of: 'a' });
    };
    for (const consumer of [ledger(transaction, { handle }), defineConsumer({ ...LEDGER, handle })])
      ids.add((await (await run(consumer, 'a')).published(receipts))[0]!.bizId);
    expect([keys.size, ids.size]).toEqual([1, 1]);
  });

  it.each(['handle', 'handleBatch'])('keeps a bizId as text in %s, whatever is in it', async (kind) => {
    const odd = [
      "'); DROP TABLE entries; --",
      '\\',
      "\\'",
      '","',
      '{a, b}',
      'NULL',
      '$1 $&',
      'é\n😀',
      'a\0b\ud800',
    ];
    const consumer = defineConsumer({ ...LEDGER, transaction, [kind]: () => {} } as never);
    const rig = createRig({ consumers: [consumer] });
    for (const outcome of ['done', 'duplicate']) {
      for (const bizId of odd)
        await rig.publishRaw(payments, { value: JSON.stringify({ bizId, payload: { cents: 1 } }) });
      await rig.drain();
      expect(rig.outcomes(consumer).slice(-odd.length)).toMatchObject(odd.map(() => ({ outcome })));
    }
    const { rows } = await database.query<{ biz_id: string }>('SELECT biz_id FROM millrace_inbox');
    expect(rows.map((row) => row.biz_id).sort()).toEqual(odd.with(-1, 'a\uFFFDb\uFFFD').sort());
  });

  it('looks for the untyped rows of a whole batch in one transaction', async () => {
    const typed = defineTopic({ name: 'payments', types: { Paid: z.object({ cents: z.number() }) } });
    const opened = vi.spyOn(transaction, 'transaction');
    onTestFinished(() => opened.mockRestore());
    const consumer = defineConsumer({ ...LEDGER, topic: typed, transaction, handleBatch() {} });
    const rig = createRig({ consumers: [consumer] });
    for (let n = 0; n < 80; n++)
      await rig.publish(typed, { cents: 1 }, { bizId: `${n}`, key: 'k', msgType: 'Paid' });
    await rig.drain();
    expect(await inboxSize()).toBe(80);
    // The look-up, the handler's call, and the removal of expired rows.
    expect(opened).toHaveBeenCalledTimes(3);
  });

  it('tells types apart, and knows a message from before its topic had types', async () => {
    const Amount = z.object({ cents: z.number() });
    const typed = defineTopic({ name: 'payments', types: { Paid: Amount, Refunded: Amount } });
    const before = createRig({ consumers: [ledger(transaction)] });
    await before.publish(payments, { cents: 1 }, { bizId: 'a', msgType: 'Paid' });
    await before.drain();

    const consumer = defineConsumer({
      ...LEDGER,
      topic: typed,
      transaction,
      on: { Paid: (message, { tx }) => book(tx, message), Refunded: (message, { tx }) => book(tx, message) },
    });
    const rig = createRig({ consumers: [consumer] });
    for (const msgType of ['Paid', 'Refunded', 'Refunded'])
      await rig.publish(typed, { cents: 1 }, { bizId: 'a', key: 'k', msgType });
    await rig.drain();
    expect(story(rig, consumer)).toEqual(['a:duplicate', 'a:done', 'a:duplicate']);
  });

  it('takes a copy written after dedup.ttl for a new message', async () => {
    const consumer = ledger(transaction, { dedup: { ttl: '1h' } });
    const rig = await run(consumer, 'a');
    await rig.advance('2h');
    await pay(rig, 'a a');
    await rig.drain();
    expect(story(rig, consumer)).toEqual(['a:done', 'a:done', 'a:duplicate']);
  });

  it('removes expired rows in steps, until none is left', async () => {
    await database.exec(`INSERT INTO millrace_inbox
      SELECT gen_random_uuid(), 'bank.payments.book', 'b', 'f', 'o', 0, now(), now() - interval '1 hour' FROM generate_series(1, 1500)`);
    const rig = await run(ledger(transaction), 'a');
    expect(await inboxSize()).toBe(501);
    await pay(rig, 'b');
    await rig.drain();
    expect(await inboxSize()).toBe(2);
  });

  it('keeps an expired row while its duplicate may be waiting behind a dead letter', async () => {
    const consumer = ledger(transaction, {
      handle: (message, { tx }) =>
        message.bizId === 'bad' ? Promise.reject(new PermanentError('No.')) : book(tx, message),
    });
    const rig = await run(consumer, 'a bad a', { key: 'k' });
    for (const bizId of ['b', 'c']) {
      await rig.advance('40d');
      await pay(rig, bizId);
      await rig.drain();
      await rig.discard(consumer);
      await rig.drain();
    }
    expect([await booked(database), await inboxSize()]).toEqual([['a', 'b', 'c'], 1]);
  });

  it('holds a failing key, and books it in order after the replay', async () => {
    let isBroken = true;
    const consumer = ledger(transaction, {
      async handle(message, { tx }) {
        await book(tx, message);
        if (isBroken && message.bizId === 'b') throw new PermanentError('No.');
      },
    });
    const rig = await run(consumer, 'a b c b', { key: 'k' });
    expect(await booked(database)).toEqual(['a']);
    isBroken = false;
    await rig.replay(consumer);
    await rig.drain();
    expect(await booked(database)).toEqual(['a', 'b', 'c']);
  });

  it('takes no text in a statement for a command', async () => {
    const consumer = ledger(transaction, {
      patience: '0s',
      async handle(_, { tx }) {
        const text = tx.escapeLiteral("it's late; rollback; sorry");
        await tx.query(`INSERT INTO entries (biz_id, cents) VALUES (${text}, 1) /* then; commit; */`);
        await tx.query('DO $do$ BEGIN PERFORM 1; END; $do$');
      },
    });
    await run(consumer, 'a');
    expect(await booked(database)).toEqual(["it's late; rollback; sorry"]);
  });

  it.each([
    'SET LOCAL search_path TO tenant',
    'SET search_path = tenant',
    "SELECT set_config('search_path', 'tenant', false)",
    'SET LOCAL ROLE tenant',
  ])('finds its inbox after the handler has sent %s', async (statement) => {
    await database.exec('CREATE SCHEMA tenant; CREATE ROLE tenant');
    onTestFinished(async () => {
      await database.exec('RESET ALL; DROP SCHEMA tenant; DROP ROLE tenant');
    });
    const consumer = ledger(transaction, {
      patience: '0s',
      async handle(message, { tx, publish }) {
        await book(tx, message);
        await tx.query(statement);
        await publish(receipts, { of: message.bizId });
      },
    });
    const rig = await run(consumer, 'a b', { key: 'k' });
    expect(story(rig, consumer)).toEqual(['a:done', 'b:done']);
  });

  it('says that the table is missing, and loses nothing', async () => {
    const consumer = ledger(transaction);
    await run(consumer, 'a');
    await database.exec('DROP TABLE millrace_inbox');
    const rig = createRig({ consumers: [consumer] });
    await pay(rig, 'b');
    await expect(rig.drain()).rejects.toThrow('millrace_inbox is missing. "millrace postgres schema"');
    await database.exec(schema);
    await rig.drain();
    expect(await booked(database)).toEqual(['a', 'b']);
  });
});

describe('a handler that misuses its transaction commits nothing', () => {
  const cases: [string, (tx: Tx, context: { transact(items: []): Promise<void> }) => unknown, string][] = [
    ['swallows an SQL error', (tx) => tx.query('SELECT 1 / 0').catch(() => {}), 'went on after an SQL error'],
    ['forgets to await', (tx) => void tx.query('SELECT 1'), 'Await it'],
    ['commits by itself', (tx) => tx.query('/* mine */ commit;').catch(() => {}), 'Return to commit'],
    ['rolls back by itself', (tx) => tx.query('ROLLBACK').catch(() => {}), 'throw to roll back'],
    ['commits in a script', (tx) => tx.query('BEGIN; SELECT 1; COMMIT;'), 'a query of its own'],
    ['ends a script with END', (tx) => tx.query('BEGIN; SELECT 1; END; -- done'), 'a query of its own'],
    ['commits and goes on', (tx) => tx.query('COMMIT AND CHAIN'), 'a query of its own'],
    [
      'rolls back one of two inner transactions that run side by side',
      (tx) => Promise.all(['COMMIT', 'ROLLBACK'].map((end) => tx.query('BEGIN').then(() => tx.query(end)))),
      'one after another',
    ],
    [
      'rolls back an inner transaction that runs beside a query',
      (tx) => Promise.all([tx.query('BEGIN').then(() => tx.query('ROLLBACK')), tx.query('SELECT 1')]),
      'one after another',
    ],
    ['leaves an inner transaction open', (tx) => tx.query('BEGIN'), 'inner transaction'],
    ['asks for isolation too late', (tx) => tx.query('BEGIN ISOLATION LEVEL SERIALIZABLE'), 'isolation:'],
    ['also transacts on DynamoDB', (_, context) => context.transact([]), 'Use context.tx'],
  ];
  it.each(cases)('%s', async (_, misuse, says) => {
    const consumer = ledger(transaction, {
      patience: '0s',
      async handle(message, context) {
        await book(context.tx, message);
        await context.publish(receipts, { of: message.bizId });
        await misuse(context.tx, context);
      },
    });
    const rig = await run(consumer, 'a');
    expect(await rig.deadLetters(consumer)).toMatchObject([{ error: expect.stringContaining(says) }]);
    expect([await booked(database), await inboxSize(), await rig.published(receipts)]).toEqual([[], 0, []]);
  });

  it('uses it after the end', async () => {
    const kept: Tx[] = [];
    await run(ledger(transaction, { handle: (_, { tx }) => kept.push(tx) }), 'a');
    await expect(book(kept[0]!, { bizId: 'late', payload: { cents: 1 } })).rejects.toThrow(
      'after the handler ended',
    );
  });

  it('uses it after the time-out', async () => {
    const errors: string[] = [];
    const consumer = ledger(transaction, {
      async handle(message, { tx, attempt }) {
        await book(tx, message);
        if (attempt > 1) return;
        await rig.sleep(15_100);
        await book(tx, message).catch((error: Error) => errors.push(error.name));
      },
    });
    const rig = createRig({ consumers: [consumer] });
    await pay(rig, 'a');
    await rig.drain();
    expect([errors, await booked(database)]).toEqual([['TimeoutError'], ['a']]);
  });
});

describe('a batch with a transaction', () => {
  function batches(each: (message: never, context: never) => Promise<unknown>) {
    const calls: string[] = [];
    const consumer = defineConsumer({
      ...LEDGER,
      transaction,
      async handleBatch(messages, context) {
        calls.push(messages.map(({ bizId }) => bizId).join(''));
        for (const message of messages) await each(message as never, context as never);
      },
    });
    return { consumer, calls };
  }
  type Context = { tx: Tx; fail(message: object, error: unknown): void; publish(...all: unknown[]): unknown };
  type Payment = Parameters<typeof book>[1];

  it('gets only the new messages', async () => {
    const { consumer, calls } = batches((message: Payment, { tx }: Context) => book(tx, message));
    await run(consumer, 'a b');
    const rig = createRig({ consumers: [consumer] });
    await pay(rig, 'a c c', { key: 'k' });
    await pay(rig, 'b', { key: 'k', cents: 7 });
    await pay(rig, 'd', { key: 'k' });
    await rig.drain();
    expect(calls).toEqual(['ab', 'cd']);
    expect(story(rig, consumer)).toEqual([
      'a:duplicate',
      'c:done',
      'c:duplicate',
      'b:dead-lettered:conflict',
      'd:done',
    ]);
  });

  it('keeps none of the writes or messages of one that it fails, nor of those behind it', async () => {
    const { consumer, calls } = batches(async (message: Payment, context: Context) => {
      await book(context.tx, message);
      await context.publish(message, receipts, { of: message.bizId });
      if (message.bizId === 'b') context.fail(message, new PermanentError('No.'));
    });
    const rig = createRig({ consumers: [consumer] });
    await pay(rig, 'a b c', { key: 'k' });
    await pay(rig, 'd', { key: 'k2' });
    await rig.drain();
    expect(calls).toHaveLength(2);
    expect((await booked(database)).sort()).toEqual(['a', 'd']);
    expect((await rig.published(receipts)).map(({ payload }) => payload.of).sort()).toEqual(['a', 'd']);
    expect(await rig.deadLetters(consumer)).toMatchObject([{ bizId: 'b' }]);
  });

  it('does not start all over for each message, if every call fails another', async () => {
    let given = 0;
    const failed = new Set<string>();
    const consumer = defineConsumer({
      ...LEDGER,
      batchSize: 128,
      transaction,
      handleBatch(messages, { fail }) {
        given += messages.length;
        if (messages.length <= 16) return;
        failed.add(messages[0]!.bizId);
        fail(messages[0]!, new PermanentError('No.'));
      },
    });
    await run(consumer, [...Array(128).keys()].join(' '));
    expect(await inboxSize()).toBe(128 - failed.size);
    expect(failed.size).toBeLessThan(16);
    expect(given).toBeLessThan(128 * 6);
  });

  it('gets on although every full call is throttled halfway', async () => {
    let calls = 0;
    const consumer = defineConsumer({
      ...LEDGER,
      transaction,
      async handleBatch(messages, { tx, fail }) {
        if (++calls > 50) throw new PermanentError('It does not get on.');
        for (const message of messages.slice(0, 2)) await book(tx, message);
        for (const message of messages.slice(2)) fail(message, new Backpressure({ wait: '1s' }));
      },
    });
    await run(consumer, 'a b c d e f', { key: 'k' });
    expect((await booked(database)).join('')).toBe('abcdef');
  });

  it("keeps a key's order when a failed message succeeds during the rerun of the others", async () => {
    // The probes pick the last record that waits for no other.
    const random = vi.spyOn(Math, 'random').mockReturnValue(0.99);
    onTestFinished(() => random.mockRestore());
    const done: string[] = [];
    const consumer = defineConsumer({
      ...LEDGER,
      transaction,
      handleBatch(messages, { fail }) {
        const call = messages.map(({ bizId }) => bizId).join('');
        if (call === 'wxyzab1234') throw new PermanentError('Halve it.');
        if (call === 'wxyza') return fail(messages[2]!, new Error('Once.'));
        if (call === 'wx' && done.length === 0) throw new Error('Once.');
        done.push(...messages.map(({ bizId }) => bizId));
      },
    });
    const rig = createRig({ consumers: [consumer] });
    await pay(rig, 'w x', { key: 'k' });
    await pay(rig, 'y z a b 1 2 3 4', { key: 'k2' });
    await rig.drain();
    expect(done.filter((each) => !'wx'.includes(each)).join('')).toBe('yzab1234');
  });

  it('blames only the guilty when one SQL error makes all later statements fail', async () => {
    const { consumer } = batches((message: Payment, context: Context) =>
      book(context.tx, message).catch((error: Error) =>
        context.fail(message, new PermanentError(error.message)),
      ),
    );
    const rig = createRig({ consumers: [consumer] });
    await pay(rig, 'a', { key: 'k' });
    await pay(rig, 'bad', { cents: -1 });
    await pay(rig, 'c d e f');
    await rig.drain();
    expect((await booked(database)).sort()).toEqual(['a', 'c', 'd', 'e', 'f']);
    expect(await rig.deadLetters(consumer)).toMatchObject([
      { bizId: 'bad', error: expect.stringContaining('check constraint') },
    ]);
  });
});

describe("the user's own tools", () => {
  /** Books in an inner transaction, has another rolled back, and fails its first attempt afterwards. */
  async function tryOut(insert: (tx: Tx, bizId: string, then: () => void) => Promise<unknown>) {
    const consumer = ledger(transaction, {
      async handle({ bizId }, { tx, attempt }) {
        await insert(tx, bizId, () => {});
        await expect(insert(tx, 'undone', () => expect.fail('Undo.'))).rejects.toThrow('Undo.');
        if (attempt === 1) throw new Error('Once.');
      },
    });
    await run(consumer, 'a a');
    return booked(database);
  }

  it('Kysely', async () => {
    const rows = await tryOut((tx, biz_id, then) =>
      new Kysely<{ entries: { biz_id: string; cents: number } }>({
        dialect: new PostgresDialect({ pool: tx }),
      })
        .transaction()
        .execute((inner) => inner.insertInto('entries').values({ biz_id, cents: 1 }).execute().then(then)),
    );
    expect(rows).toEqual(['a']);
  });

  it('Drizzle', async () => {
    const entries = pgTable('entries', { bizId: text('biz_id'), cents: bigint({ mode: 'number' }) });
    const rows = await tryOut((tx, bizId, then) =>
      drizzle(tx).transaction((inner) => inner.insert(entries).values({ bizId, cents: 1 }).then(then)),
    );
    expect(rows).toEqual(['a']);
  });

  // The errors have the shapes that Prisma 7.10 gave them with its pg adapter.
  const adapterError = (originalCode: string) =>
    Object.assign(new Error('Adapter'), { cause: { originalCode } });
  const rawError = (code: string) =>
    Object.assign(new Error('Raw query failed'), {
      code: 'P2010',
      meta: { driverAdapterError: adapterError(code) },
    });
  const notQueryable = new Error('Client has encountered a connection error and is not queryable');

  it.each([
    ['a deadlock in a raw query', 'query', rawError('40P01'), ['a']],
    ['a shutdown', 'query', rawError('57P01'), ['a']],
    ['a lost connection', 'connection', notQueryable, ['a']],
    ['a serialization failure at the commit', 'commit', adapterError('40001'), ['a']],
    ['a connection lost at the commit', 'commit', notQueryable, ['a']],
    ['a broken constraint, which is its fault', 'commit', adapterError('23503'), []],
    ['an error without a code, which is its fault', 'query', notQueryable, []],
  ])("Prisma's account of %s", async (_, place, error, rows) => {
    let isFirst = true;
    const consumer = defineConsumer({
      ...LEDGER,
      attempts: 1,
      patience: '0s',
      transaction: postgres<{ tx: unknown; fail(): void }>((work) =>
        database.transaction(async (tx) => {
          let [isLost, hasFailed] = [false, false];
          const fail = () => {
            if (!isFirst) return;
            [isFirst, hasFailed, isLost] = [false, true, place === 'connection'];
            if (place !== 'commit') throw error;
          };
          await work({ tx, fail }, async (text, values) =>
            isLost ? Promise.reject(error) : (await tx.query(text, values)).rows,
          );
          if (hasFailed) throw error;
        }),
      ),
      handle: (message, { tx }) => book(tx.tx as never, message).then(() => tx.fail()),
    });
    const rig = await run(consumer, 'a');
    expect(await booked(database)).toEqual(rows);
    expect(await rig.deadLetters(consumer)).toHaveLength(1 - rows.length);
  });

  it('one that owns its transactions, and does not notice a swallowed error', async () => {
    const consumer = defineConsumer({
      ...LEDGER,
      patience: '0s',
      transaction: postgres<Pick<PGlite, 'query'>>((work) =>
        database.transaction((tx) => work(tx, async (text, values) => (await tx.query(text, values)).rows)),
      ),
      async handle(message, { tx }) {
        await book(tx as never, message);
        if (message.bizId === 'b') await tx.query('SELECT 1 / 0').catch(() => {});
      },
    });
    const rig = await run(consumer, 'a b a');
    expect(await booked(database)).toEqual(['a']);
    expect(await rig.deadLetters(consumer)).toMatchObject([
      { bizId: 'b', error: expect.stringContaining('went on after an SQL error') },
    ]);
  });
});
