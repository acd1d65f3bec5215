import { defineConsumer, PermanentError } from 'millrace';
import { createRig } from 'millrace/testing';
import { expect, test, vi } from 'vitest';
import { readAll } from '../support/records.ts';
import { outage, payments, World } from '../support/world.ts';

const decline = () => Promise.reject(new PermanentError('Declined'));
const mended = { handle() {} };

test('a replay reaches only the group that failed the message', async () => {
  const charge = vi.fn().mockImplementationOnce(decline);
  const audit = vi.fn();
  const failing = defineConsumer({ app: 'shop', scene: 'charge', topic: payments, handle: charge });
  const healthy = defineConsumer({ app: 'shop', scene: 'audit', topic: payments, handle: audit });
  const rig = createRig({ consumers: [failing, healthy] });
  await rig.publish(payments, { amount: 10 });
  await rig.drain();
  expect(await rig.replay(failing)).toBe(1);
  await rig.drain();
  expect(rig.outcomes(failing).map(({ outcome }) => outcome)).toEqual(['dead-lettered', 'done']);
  expect(rig.outcomes(healthy)).toHaveLength(1);
});

test('a replayed message is the original, with its position and idempotencyKey', async () => {
  const seen: unknown[] = [];
  const world = new World({
    handle: (message, { idempotencyKey }) => seen.push({ message, idempotencyKey }) === 1 && decline(),
  });
  await world.deliver([world.record('a', { key: 'card', partition: 5 })]);
  await world.clock.advance(60_000);
  expect((await world.deliver(await world.replay())).outcomes).toEqual(['done']);
  expect(seen[1]).toEqual(seen[0]);
  expect(await world.replay()).toEqual([]);
});

test('a dead letter replayed beside another copy succeeds once', async () => {
  const world = new World({ handle: decline });
  const original = world.records('a');
  await world.deliver(original);
  world.deploy({ handle: () => world.sleep(10) });
  await world.clock.advance(1_000);
  const batches = [await world.replay(), world.records('a', { partition: 1 }), original];
  await world.clock.run(Promise.all(batches.map((batch) => world.start(batch))));
  await world.clock.advance(1_000);
  for (const batch of [...batches, world.records('a')]) await world.settle(batch);
  expect(world.effects).toEqual(['a']);
});

test("an older copy that takes over a replay's claim does not bring that replay back to life", async () => {
  const world: World = new World({
    attempts: 1,
    outbox: false,
    handle: () => (world.calls.length === 2 ? outage() : decline()),
  });
  const original = world.records('a');
  await world.deliver(original);
  const replay = await world.replay();
  expect((await world.deliver(replay)).outcomes).toEqual(['handed-back:failed']);
  expect((await world.deliver(original)).outcomes).toEqual(['dead-lettered:failed']);
  expect((await world.deliver(replay)).outcomes).toEqual(['duplicate']);
  world.deploy(mended);
  expect((await world.deliver(await world.replay())).outcomes).toEqual(['done']);
});

test('a crashed record starts afresh when it is replayed', async () => {
  const world: World = new World({ handle: () => world.crash() });
  await world.settle(world.records('a'));
  world.deploy(mended);
  expect((await world.deliver(await world.replay())).outcomes).toEqual(['done']);
});

test("a replay runs although the producer's clock ran ahead", async () => {
  const world: World = new World({ handle: () => world.calls.length < 3 && decline() });
  await world.deliver([world.record('a', { timestamp: world.clock.now() + 3_600_000 })]);
  expect((await world.deliver(await world.replay())).outcomes).toEqual(['dead-lettered:failed']);
  expect((await world.deliver(await world.replay())).outcomes).toEqual(['done']);
});

test('a replay of a message that has since succeeded is skipped and counted', async () => {
  const world: World = new World({ handle: () => world.calls.length === 1 && decline() });
  await world.deliver(world.records('a'));
  await world.clock.advance(1);
  const resent = await world.deliver(world.records('a a'));
  expect(resent).toMatchObject({ outcomes: ['done', 'duplicate'], report: { skippedReplays: 0 } });
  const replayed = await world.deliver(await world.replay());
  expect(replayed).toMatchObject({ outcomes: ['duplicate'], report: { skippedReplays: 1 } });
});

test('conflicts are replayed only on request, and then under their own idempotencyKey', async () => {
  const keys = new Set<string>();
  const world = new World({
    handle: ({ bizId }, { idempotencyKey }) => (bizId === 'bad' ? decline() : keys.add(idempotencyKey)),
  });
  await world.deliver([world.record('a'), world.record('a', { payload: 'other' }), world.record('bad')]);
  expect(await world.replay()).toHaveLength(1);
  expect(await world.dead()).toEqual(['a:conflict']);
  expect((await world.deliver(await world.replay({ conflicts: true }))).outcomes).toEqual(['done']);
  expect(keys.size).toBe(2);
  expect(await world.dead()).toEqual([]);
});

test('a conflict that its producer sent twice runs once when replayed', async () => {
  const world = new World();
  await world.deliver([10, 20, 20, 30].map((amount) => world.record('a', { payload: { amount } })));
  const { outcomes } = await world.deliver(await world.replay({ conflicts: true }));
  expect(outcomes).toEqual(['done', 'duplicate', 'done']);
});

test('a payload that has run as a conflict is new again after dedup.ttl', async () => {
  const world = new World({ dedup: { ttl: '1m' } });
  await world.deliver([world.record('a'), world.record('a', { payload: 'other' })]);
  await world.deliver(await world.replay({ conflicts: true }));
  await world.clock.advance(120_000);
  expect((await world.deliver([world.record('a', { payload: 'other' })])).outcomes).toEqual(['done']);
});

test('a replayed conflict that fails is then replayed like any failure', async () => {
  const world: World = new World({ handle: () => world.calls.length === 2 && decline() });
  await world.deliver([world.record('a'), world.record('a', { payload: 'other' })]);
  await world.deliver(await world.replay({ conflicts: true }));
  expect((await world.deliver(await world.replay())).outcomes).toEqual(['done']);
});

test("a record on the source topic cannot pass for a replay by carrying millrace's headers", async () => {
  const world = new World();
  await world.deliver([world.record('a'), world.record('a', { payload: 'other' })]);
  const [replay] = await world.replay({ conflicts: true });
  const { outcomes } = await world.deliver([{ ...replay!, topic: payments.name }]);
  expect(outcomes).toEqual(['dead-lettered:conflict']);
});

test('letters that could not be copied stay pending', async () => {
  const world = new World({ handle: decline });
  await world.deliver(world.records('a'));
  vi.spyOn(world.stores.log, 'append').mockImplementationOnce(outage);
  await expect(world.replay()).rejects.toThrow('Service unavailable');
  expect(await world.dead()).toEqual(['a:failed']);
});

test('a replay of 1,000 that is killed half-way resumes, with one effect each', async () => {
  const world = new World({ batchSize: 2_000, handle: decline });
  await world.deliver(world.records(1_000, { payload: { note: '.'.repeat(3_000) } }));
  world.deploy(mended);
  const { log } = world.stores;
  const append = log.append.bind(log);
  let marks = 0;
  vi.spyOn(log, 'append').mockImplementation((topic, records) =>
    topic.endsWith('.resolved') && ++marks === 2 ? outage() : append(topic, records),
  );
  await expect(world.replay()).rejects.toThrow('Service unavailable');
  expect((await world.replay()).length).toBeLessThan(1_000);
  const { report } = await world.deliver(await readAll(log, world.retryTopic));
  expect(report?.counts.done).toBe(1_000);
  expect(report?.skippedReplays).toBeGreaterThan(0);
});

test.each(['c', 'c d e'])('a recreated dead-letter topic hides none of its letters (%s)', async (bizIds) => {
  const world = new World({ handle: decline });
  await world.deliver(world.records('a b'));
  await world.replay();
  await world.stores.log.deleteTopic(world.deadLetterTopic);
  await world.stores.log.createTopic({ name: world.deadLetterTopic, partitions: 1, config: {} });
  await world.clock.advance(1_000);
  const batch = world.records(bizIds);
  await world.deliver(batch);
  expect(await world.letters()).toHaveLength(batch.length);
  expect(await world.replay()).toHaveLength(batch.length);
});

test.each([1_893_456_000_123_456_000, 1_893_456_000_123_456, -1])(
  'a letter whose timestamp is %d runs on each replay',
  async (timestamp) => {
    const world = new World({ handle: decline });
    await world.deliver(world.records('a', { key: 'card', timestamp }));
    expect((await world.deliver(await world.replay())).outcomes).toEqual(['dead-lettered:failed']);
    world.deploy(mended);
    expect((await world.deliver(await world.replay())).outcomes).toEqual(['done']);
  },
);

test.each([
  ['hold-key', 'on-demand'],
  ['hold-key', 'provisioned'],
  ['continue', 'on-demand'],
  ['continue', 'provisioned'],
] as const)(
  'with %s, a replay never runs beside a live record of its key (%s)',
  async (onDeadLetter, mode) => {
    let [balance, isBroken] = [0, true];
    const world: World = new World({
      mode,
      onDeadLetter,
      async handle() {
        if (isBroken) return decline();
        const read = balance;
        await world.sleep(200);
        balance = read + 1;
      },
    });
    const payments = (name: string) =>
      Array.from({ length: 100 }, (_, index) => world.record(name + index, { key: 'account' }));
    await world.settle(payments('failed'));
    isBroken = false;

    const live = (async () => {
      for (const name of ['a', 'b', 'c', 'd']) await world.start(payments(name));
    })();
    await world.clock.advance(1_000);
    await world.replay();
    await world.finish();
    await world.clock.run(live);
    await world.finish();
    expect(balance).toBe(500);
  },
);

test('a replay that can only fail again holds no key while a live record of it may be running', async () => {
  const world = new World({ onDeadLetter: 'continue' });
  await world.settle([world.record('broken', { key: 'account', value: '{' })]);
  world.deploy({ onDeadLetter: 'hold-key' });
  const [first] = await world.settle(await world.replay());
  expect(first.outcomes).toEqual(['deferred:order']);
  await world.finish();
  expect(await world.letters()).toMatchObject([{ reason: 'undecodable' }]);
});

test('two letters of one conflicting payload run it once, though one has been a conflict twice', async () => {
  const ran: unknown[] = [];
  let isBroken = true;
  const world = new World({ handle: ({ payload }) => (isBroken ? decline() : ran.push(payload)) });
  const timestamp = world.clock.now();
  const copy = (payload: string, laterMs = 0) =>
    world.record('a', { payload, timestamp: timestamp + laterMs });
  const replay = async (conflicts: boolean) => {
    await world.clock.advance(1_000);
    await world.replay({ conflicts });
    await world.finish();
  };
  await world.settle([copy('first'), copy('second'), copy('second', 1)]);
  await replay(true);
  isBroken = false;
  await replay(false);
  expect(await world.dead()).toEqual(['a:conflict', 'a:conflict']);
  await replay(true);
  expect(ran).toEqual(['first', 'second']);
});
