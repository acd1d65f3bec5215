// release-0.1.0.jsonl holds the raw items and records that commit 1d3188a left in DynamoDB and Kafka, with the
// consumer below, when its process was killed. A bizId's first letter is its key.
//
//   a0          dead-lettered; then a1 was deferred, with a2 and a3 behind it in the outbox
//   b1          done; a copy with another payload was dead-lettered as a conflict
//   c1, c2      deferred, and relayed to the retry topic, where they are unread
//   f1, f2      deferred, as is `keyless`; each first one has used one delay
//   r1, x1      dead-lettered; then r1 was replayed, which is unread, and x1 discarded
//   t1, d1      done; a transaction's message and a delayed one are in the outbox
//   u1, u2, u3  the unacknowledged batch: u1 is done in its receipt, and u2 was running
//
// The key j has a letter that is not JSON.
import { readFileSync } from 'node:fs';
import { defineConsumer, defineTopic } from 'millrace';
import { expect, it, onTestFinished } from 'vitest';
import { dynamoClaims } from '../../src/adapters/dynamodb/claims.ts';
import { dynamoClient } from '../../src/adapters/dynamodb/client.ts';
import { scanSignals } from '../../src/adapters/dynamodb/outbox-signals.ts';
import { dynamoOutbox } from '../../src/adapters/dynamodb/outbox.ts';
import { ensureOutboxTable, ensureTable } from '../../src/adapters/dynamodb/table.ts';
import { dynamoWaiting } from '../../src/adapters/dynamodb/waiting.ts';
import { memoryLog } from '../../src/adapters/memory/log.ts';
import { systemClock } from '../../src/adapters/system-clock.ts';
import { planTopics } from '../../src/define/plan.ts';
import { embeddedTriggers } from '../../src/local/embedded-function.ts';
import { pendingLetters, replayPending } from '../../src/operate/letters/pending.ts';
import { setUpTopics } from '../../src/operate/setup.ts';
import { toOutgoing } from '../../src/publish/outgoing.ts';
import { drainShard } from '../../src/publish/relay.ts';
import { jsonLines } from '../support/cli.ts';
import { readAll } from '../support/records.ts';
import { describeWithServices, uniqueName } from '../support/services.ts';

const [{ time, committed }, ...stored] = jsonLines(
  readFileSync(new URL('release-0.1.0.jsonl', import.meta.url), 'utf8'),
);
const orders = defineTopic({ name: 'old-orders', partitions: 1 });
const receipts = defineTopic({ name: 'old-receipts', partitions: 1 });
const bytes = (text: string | null) => (text === null ? null : Buffer.from(text, 'latin1'));

/** The items go into DynamoDB. The topics' names cannot change, so each test has a log of its own, in memory. */
async function upgrade({ partialResponses = false, fails = (_bizId: string): boolean => false } = {}) {
  const calls: { bizId: string; payload: unknown; idempotencyKey: string }[] = [];
  const consumer = defineConsumer({
    app: 'shop',
    scene: 'charge',
    topic: orders,
    attempts: 1,
    retryLater: ['1m', '1m'],
    publishes: [receipts],
    handle({ bizId, payload }, { idempotencyKey }) {
      calls.push({ bizId, payload, idempotencyKey });
      if (fails(bizId)) throw new Error('The gateway is down.');
    },
  });
  const { definition } = consumer;
  const client = dynamoClient();
  const tables = { claims: uniqueName('claims'), outbox: uniqueName('outbox') };
  await Promise.all([ensureTable(client, tables.claims), ensureOutboxTable(client, tables.outbox)]);
  onTestFinished(async () => {
    for (const TableName of Object.values(tables)) await client.send('DeleteTable', { TableName });
  });
  // The server's clock is not the test's.
  const TimeToLiveSpecification = { Enabled: false, AttributeName: 'expiresAt' };
  await client.send('UpdateTimeToLive', { TableName: tables.claims, TimeToLiveSpecification });

  const log = memoryLog();
  await setUpTopics(log, planTopics([receipts], [definition]));
  for (const { table, item, topic, key, value, headers, timestamp } of stored) {
    if (topic) {
      const named = headers.map(([name, text]: [string, string]) => ({ name, value: bytes(text) }));
      await log.append(topic, [{ key: bytes(key), value: bytes(value), headers: named, timestamp }]);
      continue;
    }
    const Item = structuredClone(item);
    for (const name in Item) if ('B' in Item[name]) Item[name].B = Buffer.from(Item[name].B, 'base64');
    await client.send('PutItem', { TableName: tables[table as keyof typeof tables], Item });
  }
  await log.commit(definition.group, orders.name, new Map([[0, committed]]));

  // Just after the killed run's lease, and before the outbox's records are due.
  let shift = time + 31_000 - Date.now();
  const clock = { ...systemClock, now: () => Date.now() + shift };
  const outbox = dynamoOutbox(client, tables.outbox);
  const triggers = embeddedTriggers(consumer, {
    log,
    outbox,
    clock,
    partialResponses,
    claims: dynamoClaims(client, tables.claims, tables.outbox),
    waiting: dynamoWaiting(client, tables.claims),
    logLevel: 'SILENT',
    onBatch() {},
  });
  async function deliver() {
    for (let isIdle = false; !isIdle;) {
      isIdle = true;
      for (const trigger of triggers) if ((await trigger.deliver()).kind !== 'idle') isIdle = false;
    }
  }

  return {
    calls,
    ran: (key: string) => calls.map(({ bizId }) => bizId).filter((bizId) => bizId.startsWith(key)),
    letters: () => pendingLetters(log, definition),
    receipts: async () =>
      (await readAll(log, receipts.name)).map(({ value }) => JSON.parse(String(value)).bizId),
    async send(bizId: string) {
      await log.append(orders.name, [
        toOutgoing(orders, 'fine', { bizId, key: bizId[0] }, clock.now()).record,
      ]);
      await deliver();
    },
    async replay(conflicts = false) {
      await replayPending(log, definition, clock.now(), { conflicts });
      await deliver();
    },
    /** Lets time pass until the outbox is empty. */
    async finish() {
      for (;;) {
        await deliver();
        const signals = await scanSignals(client, tables.outbox);
        if (signals.length === 0) return;
        shift += Math.max(0, Math.min(...signals.map(({ dueAt }) => dueAt)) - clock.now());
        for (const shard of new Set(signals.map(({ shard }) => shard)))
          await drainShard({ outbox, log, clock }, shard);
      }
    },
  };
}

describeWithServices('what release 0.1.0 stored', () => {
  it.for([false, true])(
    "is finished, with a key's deferred records ahead of new ones and a replay (provisioned: %s)",
    async (partialResponses) => {
      const application = await upgrade({ partialResponses });
      expect(await application.letters()).toMatchObject([
        { reason: 'undecodable', value: Buffer.from('{"bizId":') },
        { reason: 'failed', bizId: 'a0', error: 'PermanentError: Refused: a0', offset: 4, payload: 'refuse' },
        { reason: 'conflict', bizId: 'b1', payload: 'changed' },
      ]);

      for (const bizId of ['c3', 'a4', 'a2', 'b1']) await application.send(bizId);
      await application.replay();
      await application.send('a5');
      expect(application.ran('a')).toEqual([]);
      await application.finish();

      expect(
        Object.fromEntries('abcdfkrtux'.split('').map((key) => [key, application.ran(key).join(' ')])),
      ).toEqual({
        a: 'a1 a2 a3 a4 a0 a5',
        b: '',
        c: 'c1 c2 c3',
        d: '',
        f: 'f1 f2',
        k: 'keyless',
        r: 'r1',
        t: '',
        u: 'u2 u3',
        x: '',
      });
      expect(await application.receipts()).toEqual(['transacted', 'delayed']);
      // What the release gave these calls.
      expect(
        Object.fromEntries(application.calls.map((call) => [call.bizId, call.idempotencyKey])),
      ).toMatchObject({
        a0: '2acf3dfdf085ab85fb7ec57e0b93f079',
        a1: '0540bce341dd6ded697b79793fffc4e2',
        u2: '82a81bd861ada4b6a74d70d47c54a31b',
      });

      await application.replay(true);
      await application.finish();
      expect(application.calls.filter(({ bizId }) => bizId === 'b1')).toMatchObject([{ payload: 'changed' }]);
      expect(await application.letters()).toMatchObject([{ reason: 'undecodable', replays: 1 }]);
    },
  );

  it("runs a replay behind its key's deferred records, and ahead of later ones", async () => {
    const application = await upgrade();
    await application.replay();
    await application.send('a4');
    await application.finish();
    expect(application.ran('a')).toEqual(['a1', 'a2', 'a3', 'a0', 'a4']);
  });

  it('keeps the order while a deferred record fails again', async () => {
    const application = await upgrade({
      fails: (bizId) => bizId === 'a1' && application.ran('a1').length === 1,
    });
    await application.send('a4');
    await application.finish();
    expect(application.ran('a')).toEqual(['a1', 'a1', 'a2', 'a3', 'a4']);
  });

  it('gives a deferred record only the delays that it had left', async () => {
    const application = await upgrade({ fails: (bizId) => bizId === 'f1' });
    await application.send('f3');
    await application.finish();
    expect(application.ran('f')).toEqual(['f1', 'f1', 'f2', 'f3']);
    expect((await application.letters()).at(-1)).toMatchObject({ bizId: 'f1', reason: 'failed', offset: 11 });
  });
});
