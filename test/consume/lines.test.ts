import { defineTopic, PermanentError, type ConsumerOptions } from 'millrace';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { answerLost, gate, never, outage, payments, World } from '../support/world.ts';

const MINUTE = 60_000;
const DAY = 24 * 60 * MINUTE;
const key = 'card';

/** The handler fails for the bizIds in `failing`. */
function worldFailing(bizIds: string, options: Partial<ConsumerOptions> = {}) {
  const failing = new Set(bizIds.split(' '));
  const world = new World({
    attempts: 1,
    retryLater: ['1m', '10m'],
    handle: ({ bizId }) => failing.has(bizId) && outage(),
    ...options,
  });
  const outcomesOf = async (records: Parameters<World['deliver']>[0]) =>
    (await world.deliver(records)).outcomes;
  const finish = () => world.finish();
  return { world, failing, outcomesOf, finish };
}

test("a key's later records wait behind a deferred one and follow in order, while other keys flow", async () => {
  const { world, failing, outcomesOf, finish } = worldFailing('1');
  const batch = [
    ...world.records('1 2', { key }),
    world.record('other', { key: 'other' }),
    world.record('keyless'),
  ];
  expect(await outcomesOf(batch)).toEqual(['deferred:failed', 'deferred:order', 'done', 'done']);
  expect(await outcomesOf(world.records('3', { key }))).toEqual(['deferred:order']);
  failing.clear();
  await finish();
  expect(world.effects.slice(2)).toEqual(['1', '2', '3']);
});

test('a line leaves nothing behind, and a key without one costs no request', async () => {
  const { world, failing, finish } = worldFailing('1 held', { retryLater: [] });
  await world.deliver(world.records('1 2', { key }));
  failing.delete('1');
  await finish();
  expect([world.waiting.lines.size, world.waiting.entries.size]).toEqual([0, 0]);

  await world.deliver(world.records('held', { key: 'held' }));
  await world.deliver(world.records('3', { key }));
  const before = world.waiting.requests;
  await world.deliver(world.records('4', { key }));
  expect([world.waiting.requests, world.effects]).toEqual([before, ['1', '2', '3', '4']]);
});

test('a process that has just read the directory does not pass a key that another has set aside', async () => {
  const { world, outcomesOf } = worldFailing('1', { retryLater: [] });
  const busy = gate();
  world.faultOnce('insert', (proceed) => busy.opened.then(proceed));
  const first = world.start(world.records('other', { key: 'other', partition: 1 }));
  await world.clock.advance(0);
  const second = world.start(world.records('1', { key }));
  await world.clock.advance(0);
  busy.open();
  await world.clock.run(Promise.all([first, second]));
  expect(await outcomesOf(world.records('2', { key }))).toEqual(['deferred:order']);
});

test('without an outbox, a dead letter still holds its key, and its replay still waits its turn', async () => {
  let isBroken = true;
  const world = new World({
    outbox: false,
    handle: ({ bizId }) => isBroken && bizId === '1' && Promise.reject(new PermanentError('No')),
  });
  expect((await world.deliver(world.records('1 2', { key }))).outcomes).toEqual([
    'dead-lettered:failed',
    'queued:order',
  ]);
  isBroken = false;
  await world.replay();
  await world.finish();
  expect(world.effects).toEqual(['1', '2']);
});

test('waiting costs no round, and with continue a dead head lets its followers go', async () => {
  const { world, finish } = worldFailing('1 2', { onDeadLetter: 'continue' });
  await world.deliver(world.records('1 2 3', { key }));
  await finish();
  expect(world.calls).toEqual(['1', '1', '1', '2', '2', '2', '3']);
  expect(await world.dead()).toEqual(['1:failed', '2:failed']);
});

test('a PermanentError is not deferred', async () => {
  const { world, outcomesOf } = worldFailing('', { handle: () => Promise.reject(new PermanentError('No')) });
  expect(await outcomesOf(world.records('1', { key }))).toEqual(['dead-lettered:failed']);
});

test("with ordering 'none', nothing waits", async () => {
  const { world, outcomesOf } = worldFailing('1', { ordering: 'none' });
  await world.deliver(world.records('1', { key }));
  expect(await outcomesOf(world.records('2', { key }))).toEqual(['done']);
});

test('a deferral whose answer is lost is not made twice', async () => {
  const { world, failing, finish } = worldFailing('1');
  world.faultOnce('write', answerLost);
  const deliveries = await world.settle(world.records('1 2', { key }));
  expect(deliveries.map(({ outcomes }) => outcomes)).toEqual([
    ['handed-back:unavailable', 'handed-back:order'],
    ['duplicate', 'deferred:order'],
  ]);
  failing.clear();
  await finish();
  expect(world.effects).toEqual(['1', '2']);
});

test.each(['before', 'after'])(
  'a timed-out deferral that lands just %s the take-over gives one effect',
  async (when) => {
    const { world, failing, finish } = worldFailing('1');
    const batch = world.records('1', { key });
    let land: () => Promise<boolean> = never;
    world.faultOnce('write', (proceed) => ((land = proceed), outage()));
    await world.deliver(batch);
    failing.clear();
    const stored: boolean[] = [];
    world.faultOnce('replace', async (proceed) => {
      if (when === 'before') stored.push(await land());
      const replaced = await proceed();
      if (when === 'after') stored.push(await land());
      stored.push(replaced);
      return replaced;
    });
    await world.settle(batch);
    await finish();
    expect(stored).toEqual([when === 'before', when === 'after']);
    expect(world.effects).toEqual(['1']);
  },
);

test('a crash just after a deferral never reruns an earlier record behind it', async () => {
  const { world, failing, finish } = worldFailing('2');
  world.faultOnce('write', (proceed) => proceed().then(() => world.crash()));
  await world.settle(world.records('1 2', { key }));
  failing.clear();
  await finish();
  expect(world.effects).toEqual(['1', '2']);
});

test('a record is not overtaken when an overlapping invocation defers it', async () => {
  const { world, failing, finish } = worldFailing('1');
  const first = world.records('1', { key });
  const others = Array.from({ length: 25 }, (_, index) => world.record(`other ${index}`, { key: 'other' }));
  // The claims of 1 and 2 are in a second request, which is slow; the other key's records want their line at once.
  const deferred = gate();
  world.fault('insert', (proceed, claims) =>
    claims.length === 2 ? deferred.opened.then(proceed) : proceed(),
  );
  const overlapping = world.start([...others, ...first, world.record('2', { key })]);
  await world.clock.advance(0);
  await world.deliver(first);
  deferred.open();
  expect((await world.clock.run(overlapping)).outcomes.slice(-2)).toEqual(['duplicate', 'deferred:order']);
  failing.clear();
  await finish();
  expect(world.effects.slice(-2)).toEqual(['1', '2']);
});

test('when one key fails in two partitions at once, the next record waits for both', async () => {
  const { world, failing, finish } = worldFailing('', {
    handle: ({ bizId }) => world.sleep(bizId === 'b1' ? 500 : 0).then(() => failing.has(bizId) && outage()),
  });
  failing.add('a1').add('b1');
  await world.deliver([world.record('a1', { key }), world.record('b1', { key, partition: 1 })]);
  await world.deliver(world.records('a2', { key }));
  failing.clear();
  await finish();
  expect(world.effects).toEqual(['a1', 'b1', 'a2']);
});

test('a duplicate that arrives while its original waits neither runs early nor again', async () => {
  const { world, failing, outcomesOf, finish } = worldFailing('1');
  await world.deliver(world.records('1', { key }));
  failing.clear();
  expect(await outcomesOf(world.records('1', { key }))).toEqual(['duplicate']);
  expect(world.effects).toEqual([]);
  await finish();
  expect(world.effects).toEqual(['1']);
});

test('a signal that the relay sends twice uses one round, and does not revive a dead record', async () => {
  const { world, outcomesOf } = worldFailing('1');
  await world.deliver(world.records('1', { key }));
  const [first] = await world.relay(MINUTE);
  expect(await outcomesOf([first!, first!])).toEqual(['deferred:failed']);
  expect(await outcomesOf([first!])).toEqual([]);
  const [second] = await world.relay(10 * MINUTE);
  expect(await outcomesOf([second!])).toEqual(['dead-lettered:failed']);
  expect(await outcomesOf([{ ...second!, timestamp: world.clock.now() + MINUTE }])).toEqual([]);
});

test('a new record waits for one that has returned and is still running', async () => {
  const { world, outcomesOf } = worldFailing('', {
    handle: () => (world.calls.length === 1 ? outage() : world.sleep(5_000)),
  });
  await world.deliver(world.records('1', { key }));
  const returned = world.start(await world.relay(MINUTE));
  await world.clock.advance(10);
  expect(await outcomesOf(world.records('2', { key }))).toEqual(['deferred:order']);
  expect((await world.clock.run(returned)).outcomes).toEqual(['done']);
});

test('a wait longer than dedup.ttl keeps duplicates out and followers behind', async () => {
  const { world, outcomesOf } = worldFailing('1', { retryLater: ['30d'] });
  await world.deliver(world.records('1', { key }));
  await world.clock.advance(29 * DAY);
  expect(await outcomesOf(world.records('1 2', { key }))).toEqual(['duplicate', 'deferred:order']);
});

test('a relay that is later than a short dedup.ttl costs no record its place', async () => {
  const { world, outcomesOf } = worldFailing('1', { dedup: { ttl: '1m' } });
  await world.deliver(world.records('1', { key }));
  await world.clock.advance(60 * MINUTE);
  expect(await outcomesOf(world.records('2', { key }))).toEqual(['deferred:order']);
});

test('a record that returns to an expired claim keeps its rounds', async () => {
  const { world, outcomesOf } = worldFailing('1', { retryLater: ['1m'] });
  await world.deliver(world.records('1', { key }));
  expect(await outcomesOf(await world.relay(2 * DAY))).toEqual(['dead-lettered:failed']);
});

test('when a deploy makes a waiting record invalid, its follower waits for its replay', async () => {
  const { world, failing, finish } = worldFailing('1');
  await world.deliver([world.record('1', { key, payload: 'old' }), world.record('2', { key })]);
  failing.clear();
  world.deploy({ topic: defineTopic({ name: payments.name, schema: z.object({ amount: z.number() }) }) });
  await finish();
  expect([await world.dead(), world.effects]).toEqual([['1:invalid'], []]);
  world.deploy();
  await world.replay();
  await finish();
  expect(world.effects).toEqual(['1', '2']);
});

test('an entry whose removal fails is not left behind', async () => {
  const { world, failing, finish } = worldFailing('1');
  await world.deliver(world.records('1 2 3', { key }));
  failing.clear();
  failing.add('3');
  await world.settle(await world.retries(MINUTE));
  // 2 is done, and is removed as 3 is deferred.
  world.faultOnce('removeEntry', outage);
  await world.settle(await world.retries());
  failing.clear();
  await finish();
  expect([world.effects, world.waiting.entries.size]).toEqual([['1', '2', '3'], 0]);
});

test('a hold without a letter ends when its record succeeds, even if the process dies as the entry goes', async () => {
  const { world, failing, finish } = worldFailing('1', { retryLater: ['1m'] });
  await world.deliver(world.records('1 2', { key }));
  const signals = await world.retries(MINUTE);
  world.faultOnce('append', outage);
  await world.deliver(signals);
  failing.clear();
  world.faultOnce('removeEntry', (proceed) => proceed().then(() => world.crash()));
  await world.settle(signals);
  await finish();
  expect([world.effects, await world.dead()]).toEqual([['1', '2'], []]);
});

test("a line whose signal was lost is woken by its key's next record", async () => {
  const { world, failing, finish } = worldFailing('1');
  await world.deliver(world.records('1', { key }));
  await world.retries(DAY);
  failing.clear();
  await world.deliver(world.records('2', { key }));
  await finish();
  expect(world.effects).toEqual(['1', '2']);
});

test('a held entry behind a gap still gets its letter', async () => {
  let isBroken = true;
  const world = new World({
    attempts: 1,
    retryLater: ['1m'],
    handle: ({ bizId }) => (bizId === '3' ? Promise.reject(new PermanentError('No')) : isBroken && outage()),
  });
  await world.deliver(world.records('1 2 3', { key }));
  isBroken = false;
  await world.settle(await world.retries(MINUTE));
  const signals = await world.retries();
  world.faultOnce('removeEntry', (proceed) => proceed().then(() => world.crash()));
  await world.deliver(signals);
  await world.clock.advance(world.leaseMs);
  world.faultOnce('append', outage);
  await world.settle(signals);
  await world.finish();
  expect(await world.dead()).toEqual(['3:failed']);
});

test("a second replay of a finished record does not keep the key's next letter from being written", async () => {
  let broken = '1';
  const world = new World({
    handle: ({ bizId }) => bizId === broken && Promise.reject(new PermanentError('No')),
  });
  await world.deliver(world.records('1 2', { key }));
  broken = '2';
  await world.replay();
  const replay = await world.retries();
  await world.settle(replay);
  const signals = await world.retries();
  world.faultOnce('append', outage);
  await world.deliver(signals);
  await world.settle([...replay, ...signals]);
  expect(await world.dead()).toEqual(['2:failed']);
});

test('a delay that could not be stored is not used up', async () => {
  const { world } = worldFailing('1');
  await world.deliver(world.records('1', { key }));
  const signals = await world.retries(MINUTE);
  world.faultOnce('write', outage);
  await world.settle(signals);
  expect(await world.dead()).toEqual([]);
  await world.settle(await world.retries(10 * MINUTE));
  expect(await world.dead()).toEqual(['1:failed']);
});

test('a key is not left held without a letter while copies under another key take turns', async () => {
  let isBroken = true;
  const world = new World({
    handle: () => (isBroken ? Promise.reject(new PermanentError('No')) : world.sleep(1_000)),
  });
  const first = world.records('1', { key });
  world.faultOnce('append', outage);
  await world.deliver(first);
  await world.clock.advance(1_000);
  await world.deliver(world.records('1', { key: 'other' }));
  isBroken = false;
  await world.clock.advance(1_000);

  // The redelivery finds its claim dead. Before it has read its line, a third copy takes the claim.
  const taken = gate();
  world.faultOnce('readLines', (proceed) => taken.opened.then(proceed));
  const redelivery = world.start(first);
  await world.clock.advance(0);
  const third = world.start(world.records('1', { key: 'other' }));
  await world.clock.advance(10);
  taken.open();
  await world.clock.run(third);
  if ((await world.clock.run(redelivery)).end !== 'acknowledged') await world.settle(first);

  await world.deliver(world.records('2', { key }));
  await world.finish();
  expect(world.effects).toEqual(['1', '2']);
});

test('a key is released if its transaction lands after the hold, and the redelivery has not heard of the hold', async () => {
  const world = new World({ attempts: 1, patience: '0s', handle: (_, { transact }) => transact([]) });
  const first = world.records('1', { key });
  let land = async () => false;
  const [mayFail, mayClaim] = [gate(), gate()];
  world.faultOnce('complete', (proceed) => ((land = proceed), mayFail.opened.then(outage)));
  world.faultOnce('append', outage);
  const running = world.start(first);
  await world.clock.advance(0);

  // It reads the directory now, and the claim only after the transaction has landed.
  world.faultOnce('read', (proceed) => mayClaim.opened.then(proceed));
  const redelivery = world.start(first);
  await world.clock.advance(0);
  mayFail.open();
  await world.clock.run(running);
  await land();
  mayClaim.open();
  expect((await world.clock.run(redelivery)).outcomes).toEqual(['duplicate']);

  await world.deliver(world.records('2', { key }));
  await world.finish();
  expect(world.commits).toEqual(['1', '2']);
});

test.for([0, 1])(
  'a conflict runs once if its replay arrives together with a resend that fails %d times',
  async (failures) => {
    let left = failures;
    const world = new World({
      onDeadLetter: 'continue',
      handle: ({ payload }) => (payload === 'new' && left-- <= 0) || Promise.reject(new PermanentError('No')),
    });
    await world.deliver([
      world.record('1', { key, payload: 'old' }),
      world.record('1', { key, payload: 'new' }),
    ]);
    await world.clock.advance(1_000);
    await world.replay({ conflicts: true });

    // The replay has found no resend, and has yet to make its claim.
    const resent = gate();
    world.faultOnce('insert', (proceed) => resent.opened.then(proceed));
    const replay = world.start(await world.retries());
    await world.clock.advance(0);
    const resend = world.start(world.records('1', { key, payload: 'new' }));
    await world.clock.advance(100);
    resent.open();
    await world.clock.run(Promise.all([replay, resend]));
    await world.finish();
    for (const conflicts of [true, false, true]) {
      await world.clock.advance(1_000);
      await world.replay({ conflicts });
      await world.settle((await world.retries()).filter(({ value }) => !value?.includes('old')));
      await world.finish();
    }
    expect(world.effects).toEqual(['1']);
  },
);

test('a dead record that waits again in its old entry survives the late removal of that entry', async () => {
  const steps = [
    () => Promise.reject(new Error('Down')),
    () => Promise.reject(new PermanentError('No')),
    () => world.crash(),
    () => Promise.reject(new Error('Down')),
  ];
  const world: World = new World({ attempts: 1, handle: () => steps.shift()?.() });
  await world.settle(world.records('1 2', { key }));
  let land!: () => Promise<void>;
  world.faultOnce('removeEntry', (proceed) => ((land = proceed), world.crash()));
  const signals = await world.retries(60_000);
  await world.deliver(signals);

  await world.replay();
  const replays = await world.retries();
  await world.deliver(replays);
  await world.clock.advance(world.leaseMs);
  await world.settle([...signals, ...replays]);
  expect(steps).toEqual([]);
  await land();
  await world.finish();
  expect(world.effects).toEqual(['1', '2']);
});
