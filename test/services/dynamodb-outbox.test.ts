import { defineTopic, outboxWrites, outgoing } from 'millrace';
import { afterAll, beforeAll, beforeEach, describe, expect, it, vi } from 'vitest';
import { dynamoClaims } from '../../src/adapters/dynamodb/claims.ts';
import { dynamoClient } from '../../src/adapters/dynamodb/client.ts';
import type { Item } from '../../src/adapters/dynamodb/items.ts';
import { fromStored, headKey, toStored } from '../../src/adapters/dynamodb/outbox-item.ts';
import { dynamoOutbox } from '../../src/adapters/dynamodb/outbox.ts';
import { scan } from '../../src/adapters/dynamodb/scan.ts';
import { ensureOutboxTable, ensureTable } from '../../src/adapters/dynamodb/table.ts';
import { relay } from '../../src/adapters/lambda/relay.ts';
import { VirtualClock } from '../../src/adapters/memory/clock.ts';
import { memoryStores } from '../../src/adapters/memory/index.ts';
import { isPermanent } from '../../src/errors.ts';
import { shardOf } from '../../src/ports/outbox.ts';
import { drainShard } from '../../src/publish/relay.ts';
import { outboxContract } from '../contracts/outbox.ts';
import { transactionsContract } from '../contracts/transactions.ts';
import { aClaim } from '../support/claims.ts';
import { anItem, DUE_AT, dueBeside, parkedIn } from '../support/outbox-items.ts';
import { readAll, valuesOf } from '../support/records.ts';
import { describeWithServices, uniqueName } from '../support/services.ts';

const DAY_MS = 86_400_000;

describeWithServices('the outbox in DynamoDB', () => {
  const client = dynamoClient();
  const [claims, TableName] = [uniqueName('claims'), uniqueName('outbox')];
  const outbox = dynamoOutbox(client, TableName);
  const store = dynamoClaims(client, claims, TableName);
  const put = (Item: Item) => client.send('PutItem', { TableName, Item });
  async function storedKeys() {
    const keys: Item[] = [];
    for await (const key of scan(client, { TableName, ProjectionExpression: 'pk, sk' })) keys.push(key);
    return keys;
  }
  const large = () => anItem({ value: 'x'.repeat(800_000) });

  /** What is left after the deployed relay's sweep, with Kafka down. */
  async function keysAfterSweep(now = DUE_AT + DAY_MS + 1) {
    const stdout = vi.spyOn(process.stdout, 'write').mockReturnValue(true);
    const log = { append: () => Promise.reject(new Error('down')) };
    const runtime = { table: TableName, outbox, log, clock: new VirtualClock(now), logger: { error() {} } };
    await relay(runtime, {}, { getRemainingTimeInMillis: () => 60_000 }).finally(() => stdout.mockRestore());
    return storedKeys();
  }

  beforeAll(async () => {
    await Promise.all([ensureTable(client, claims), ensureOutboxTable(client, TableName)]);
  });
  beforeEach(async () => {
    for (const Key of await storedKeys()) await client.send('DeleteItem', { TableName, Key });
  });
  afterAll(async () => {
    for (const name of [claims, TableName]) await client.send('DeleteTable', { TableName: name });
    client.destroy();
  });

  outboxContract('dynamodb', async () => outbox);
  transactionsContract('dynamodb', async () => ({ store, outbox }));

  it("keeps a key's order in a transaction, though a query finds its second message first", async () => {
    const topic = defineTopic({ name: 'orders' });
    const messages = ['placed', 'paid'].map((bizId) => outgoing(topic, 1, { bizId, key: 'k' }));
    const heads = (await outboxWrites(messages, { table: TableName })).map(({ Put }) => Put!.Item!);
    const [first, second] = heads.map((head) => fromStored(head, []));
    await Promise.all(heads.map(put));

    let isTorn = true;
    const early: typeof client = {
      ...client,
      async send(operation, input) {
        const reply = await client.send(operation, input);
        if (isTorn) (reply as { Items: Item[] }).Items.shift();
        isTorn = false;
        return reply;
      },
    };
    const due = async () =>
      (await dynamoOutbox(early, TableName).due(shardOf(first!), Date.now())).map(({ id }) => id);
    expect(await due()).toEqual([first!.id, second!.id]);
    await outbox.remove([first!]);
    expect(await due()).toEqual([second!.id]);
  });

  it('is set up once, and never in a table with other keys', async () => {
    expect(await ensureOutboxTable(client, TableName)).toBe(false);
    await expect(ensureOutboxTable(client, claims)).rejects.toThrow('the string sort key "sk"');
  });

  it('commits a message that is too large for one item, and leaves nothing once it is removed', async () => {
    const [held, item] = [aClaim(), large()];
    await store.insert([held]);
    expect(await store.complete(held, [], [item])).toBe(true);
    const due = await outbox.due(shardOf(item), DUE_AT);
    expect(due.map(({ record }) => record.value?.length)).toEqual([800_000]);
    await outbox.remove(due);
    expect(await storedKeys()).toEqual([]);
  });

  it("names a transaction's tables when one of them is missing", async () => {
    const write = { Put: { TableName: 'no-such-ledger', Item: { pk: { S: 'a' } } } };
    await expect(store.complete(aClaim(), [write], [])).rejects.toThrow(
      /tables is missing: no-such-ledger, /,
    );
  });

  it('sweeps away the parts of a refused transaction after a day, and none that has a head', async () => {
    const [waiting, parked] = [large(), large()];
    for (const item of [waiting, parked]) await outbox.put(item);
    await outbox.park(parked, 'too large');
    const kept = await storedKeys();
    expect(await store.complete(aClaim(), [], [large()])).toBe(false);
    expect(await keysAfterSweep(DUE_AT + DAY_MS - 1)).toHaveLength(kept.length + 3);
    expect(await keysAfterSweep()).toEqual(kept);
  });

  it('sweeps away the parts that a relay left when it died after removing their head', async () => {
    const item = large();
    await outbox.put(item);
    await client.send('DeleteItem', { TableName, Key: headKey(item) });
    expect(await keysAfterSweep()).toEqual([]);
  });

  describe('a transaction with a large message is refused', () => {
    it("when the handler's condition fails", async () => {
      const held = aClaim();
      await store.insert([held]);
      const check = {
        TableName: claims,
        Key: { pk: { S: 'absent' } },
        ConditionExpression: 'attribute_exists(pk)',
      };
      const error = await store
        .complete(held, [{ ConditionCheck: check }], [large()])
        .catch((thrown) => thrown);
      expect(error.CancellationReasons[0].Code).toBe('ConditionalCheckFailed');
      expect(await keysAfterSweep()).toEqual([]);
      expect(await store.read([held.key])).toEqual([held]);
    });

    it('when it writes one item twice, which is permanent', async () => {
      const held = aClaim();
      await store.insert([held]);
      const write = { Put: { TableName: claims, Item: { pk: { S: 'twice' } } } };
      await expect(store.complete(held, [write, write], [large()])).rejects.toSatisfy(isPermanent);
      expect(await keysAfterSweep()).toEqual([]);
    });
  });

  it.each<[string, (head: Item) => Item, string]>([
    ['an unknown version', (head) => ({ ...head, v: { N: '2' } }), 'format version 2'],
    ['no body', (head) => ({ ...head, body: { NULL: true } }), '"body" is missing'],
    ['a missing part', (head) => ({ ...head, parts: { N: '1' } }), 'part of its body is missing'],
    ['countless parts', (head) => ({ ...head, parts: { N: '9999999999' } }), 'claims to have'],
    [
      'a body that is no layout',
      (head) => ({ ...head, body: { B: Buffer.from('secret\n') } }),
      'does not match',
    ],
    ['a body cut short', (head) => ({ ...head, body: { B: head.body!.B!.slice(0, -1) } }), 'does not match'],
    ['a sort key of another shape', (head) => ({ ...head, sk: { S: '0' } }), 'wrong key'],
    ['the wrong shard', (head) => ({ ...head, topic: { S: 'elsewhere' } }), 'wrong key'],
  ])('parks an item with %s, and sends the rest of its shard', async (_, damage, said) => {
    const [bad, good] = [anItem({ value: 'secret' }), anItem({ value: 'good' })];
    await put(damage(toStored(bad).head));
    await outbox.put(good);
    const { log } = memoryStores();
    const told: string[] = [];
    const clock = { now: () => DUE_AT };
    await drainShard({ outbox, log, clock, onParked: (_item, error) => told.push(error) }, shardOf(good));

    expect(valuesOf(await readAll(log, 'orders'))).toEqual(['good']);
    expect(told).toEqual([expect.stringContaining(said)]);
    expect(told[0]).not.toContain('secret');
    expect((await parkedIn(outbox)).map(({ error }) => error)).toEqual(told);
  });

  it('releases an item that it cannot read as it was stored', async () => {
    const item = anItem();
    const head: Item = { ...toStored(item).head, v: { N: '2' }, novelty: { S: 'kept' } };
    await put(head);
    await dueBeside(outbox, item);
    await outbox.release((await parkedIn(outbox))[0]!);
    expect((await client.send('Scan', { TableName })).Items).toEqual([
      { ...head, pk: { S: expect.stringContaining('shard#') } },
    ]);
  });
});
