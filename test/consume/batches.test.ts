import {
  Backpressure,
  defineConsumer,
  defineTopic,
  PermanentError,
  type BatchOptions,
  type ConsumerOptions,
} from 'millrace';
import { createRig } from 'millrace/testing';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { handler as indexProducts, productChanged } from '../../examples/search/index-products.ts';
import { World } from '../support/world.ts';

const rows = defineTopic({ name: 'rows', partitions: 4 });
const receipts = defineTopic({ name: 'receipts' });
const range = (count: number) => [...Array(count).keys()];
const sorted = (ids: readonly (number | string | undefined)[]) => ids.map(Number).sort((a, b) => a - b);

describe.each([
  ['on-demand', 'bizId'],
  ['provisioned', 'position'],
] as const)('handleBatch, %s and by %s,', (mode, by) => {
  function setUp(handleBatch: BatchOptions['handleBatch'], options: Partial<ConsumerOptions> = {}) {
    const calls: number[][] = [];
    const consumer = defineConsumer({
      app: 'search',
      scene: 'index',
      topic: rows,
      batchSize: 500,
      dedup: { by },
      ...options,
      handleBatch(messages, context) {
        calls.push(messages.map(({ bizId }) => Number(bizId)));
        return handleBatch(messages, context);
      },
    });
    const rig = createRig({ consumers: [consumer], mode });
    const began = rig.now();
    return {
      rig,
      consumer,
      calls,
      elapsed: () => rig.now() - began,
      send: async (ids: number[], keyOf: (id: number) => string | number = (id) => id) => {
        for (const id of ids) await rig.publish(rows, { id }, { bizId: id, key: keyOf(id) });
      },
      done: () =>
        rig.outcomes(consumer).flatMap(({ outcome, bizId }) => (outcome === 'done' ? Number(bizId) : [])),
      letters: async () => sorted((await rig.deadLetters(consumer)).map(({ bizId }) => bizId)),
    };
  }
  const has = (messages: readonly { bizId: string }[], ...ids: number[]) =>
    messages.some(({ bizId }) => ids.includes(Number(bizId)));

  test('keeps a queued record in its place through a long hold, and then forgets it as usual', async () => {
    const failing = new Map<string, Error>([
      ['0', new PermanentError('Bad')],
      ['1', new Error('Down')],
    ]);
    const { rig, consumer, send, done } = setUp((messages, { fail }) => {
      for (const each of messages) if (failing.has(each.bizId)) fail(each, failing.get(each.bizId));
    });
    const sendOfKey = async (...ids: number[]) => {
      await send(ids, () => 'one');
      await rig.drain();
    };
    await sendOfKey(0, 1, 2, 3);
    for (const mended of ['0', '1']) {
      failing.delete(mended);
      await rig.replay(consumer);
      await rig.drain();
      await rig.advance('40d');
      await sendOfKey(2);
    }
    // By position, each send is a message of its own.
    expect(done()).toEqual(by === 'bizId' ? [0, 1, 2, 3, 2] : [0, 1, 2, 3, 2, 2]);
  });

  test("is not given all of a busy key's later records again after each failure", async () => {
    const isBad = (id: unknown) => Number(id) % 50 === 0;
    const { rig, send, calls, done, letters } = setUp(
      (messages, { fail }) =>
        messages.forEach((each) => isBad(each.bizId) && fail(each, new PermanentError('Bad'))),
      { batchSize: 2000, onDeadLetter: 'continue' },
    );
    await send(range(2000), () => 'busy');
    await rig.drain();
    expect(done()).toEqual(range(2000).filter((id) => !isBad(id)));
    expect(await letters()).toEqual(range(2000).filter(isBad));
    expect(calls.flat().length).toBeLessThan(4 * 2000);
  });

  test('gets 300 records of which a third share a key in one call, in order and with their keys', async () => {
    const keys = new Set<string>();
    const { rig, send, calls, done } = setUp((messages) =>
      messages.forEach((each) => keys.add(each.idempotencyKey)),
    );
    await send(range(300), (id) => (id % 3 === 0 ? 'hot' : id));
    await rig.drain();
    expect(calls).toHaveLength(1);
    expect(calls[0]!.filter((id) => id % 3 === 0)).toEqual(range(100).map((id) => id * 3));
    expect([done().length, keys.size]).toEqual([300, 300]);
  });

  test.runIf(by === 'bizId')('gets no duplicate, old or in the batch, and still has one call', async () => {
    const { rig, send, calls } = setUp(() => {});
    await send([1], () => 'key');
    await rig.drain();
    await send([2, 1, 3, 2, 4], () => 'key');
    await rig.drain();
    expect(calls).toEqual([[1], [2, 3, 4]]);
  });

  test("a failed message and its key's later ones come again, and no other", async () => {
    const { rig, send, calls, done, elapsed } = setUp((messages, { fail }) => {
      for (const message of messages)
        if (message.bizId === '2' && elapsed() < 5_000) fail(message, new Error('Locked'));
    });
    await send(range(8), (id) => id % 2);
    await rig.drain();
    expect(
      calls
        .slice(1)
        .flat()
        .filter((id) => ![2, 4, 6].includes(id)),
    ).toEqual([]);
    expect(done().filter((id) => id % 2 === 0)).toEqual([0, 2, 4, 6]);
    expect(done()).toHaveLength(8);
  });

  test("without ordering, a delayed retry that fails does not repeat its key's others", async () => {
    const written: string[] = [];
    const { rig, send, elapsed } = setUp(
      (messages, { fail }) => {
        for (const message of messages) {
          if (message === messages[0] ? elapsed() < 90_000 : elapsed() < 30_000)
            fail(message, new Error('Locked'));
          else written.push(message.bizId);
        }
      },
      { ordering: 'none', attempts: 1, retryLater: ['1m', '1m', '1m'] },
    );
    await send(range(20), () => 'key');
    await rig.advance('10m');
    expect(sorted(written)).toEqual(range(20));
  });

  test.runIf(by === 'bizId')(
    'a record that stays queued after a call keeps its place, however long',
    async () => {
      const bad = new Set(['0', '1']);
      const { rig, consumer, send, done } = setUp((messages, { fail }) => {
        for (const message of messages)
          if (bad.has(message.bizId)) fail(message, new PermanentError('Bad row'));
      });
      await send(range(4), () => 'key');
      await rig.drain();
      await rig.discard(consumer);
      await rig.drain();
      await rig.advance('60d');
      await send([2], () => 'key');
      await rig.drain();
      bad.clear();
      await send([1], () => 'key');
      await rig.drain();
      expect(done()).toEqual([1, 2, 3]);
    },
  );

  test.for([0, 137, 499])(
    'one bad row in 500 (row %i) costs about 20 calls and one dead letter',
    async (bad) => {
      const { rig, send, calls, done, letters } = setUp((messages) => {
        if (has(messages, bad)) throw new PermanentError('Bad row');
      });
      await send(range(500));
      await rig.drain();
      expect([await letters(), done().length]).toEqual([[bad], 499]);
      expect(calls.length).toBeLessThanOrEqual(20);
    },
  );

  test('so does one that throws a plain error, before its own retries', async () => {
    const { rig, send, calls, done, letters } = setUp((messages) => {
      if (has(messages, 137)) throw new Error('Bad row');
    });
    await send(range(500));
    await rig.drain();
    expect([await letters(), done().length]).toEqual([[137], 499]);
    expect(calls.filter((call) => call.join() !== '137').length).toBeLessThanOrEqual(22);
  });

  test('a run of bad rows takes no good one with it, and each holds its key', async () => {
    const bad = range(12).map((id) => 100 + id);
    const { rig, consumer, send, done, letters } = setUp((messages) => {
      if (has(messages, ...bad)) throw new Error('Bad row');
    });
    await send(range(500), (id) => id % 250);
    await rig.advance('10s');
    expect(done()).toHaveLength(476);
    await rig.drain();
    expect(await letters()).toEqual(bad);
    await rig.discard(consumer);
    await rig.drain();
    expect(done()).toHaveLength(488);
  });

  test('an outage is not halved through, and makes no letter', async () => {
    const { rig, send, calls, done, letters, elapsed } = setUp(() => {
      if (elapsed() < 45_000) throw new Error('Connection refused');
    });
    await send(range(500), (id) => id % 100);
    await rig.advance('500ms');
    // Three attempts, each of the whole and three single records.
    expect(calls).toHaveLength(12);
    await rig.drain();
    expect([await letters(), sorted(done())]).toEqual([[], range(500)]);
    expect(done().filter((id) => id % 100 === 7)).toEqual([7, 107, 207, 307, 407]);
    expect(calls.length).toBeLessThan(100);
  });

  test('a record is dead-lettered only after it has failed alone', async () => {
    const { rig, send, letters } = setUp(
      (messages) => {
        if (messages.some(({ bizId }) => Number(bizId) >= 2)) throw new Error('Bad row');
      },
      { patience: 0, attempts: 1 },
    );
    await send(range(60));
    await rig.drain();
    expect(await letters()).toEqual(range(60).slice(2));
  });

  test('Backpressure pauses the whole call', async () => {
    const { rig, send, calls, elapsed } = setUp(() => {
      if (elapsed() < 5_000) throw new Backpressure({ wait: '5s' });
    });
    await send(range(100));
    await rig.drain();
    expect(calls.map((call) => call.length)).toEqual([100, 100]);
  });

  test('calls that time out get smaller', async () => {
    const { rig, send, done, letters } = setUp((messages, { signal }) =>
      rig.sleep(messages.length * 400, { signal }),
    );
    await send(range(500));
    await rig.drain();
    expect([await letters(), sorted(done())]).toEqual([[], range(500)]);
  });

  test('a record that hangs the process is isolated', async () => {
    const { rig, consumer, send, done } = setUp((messages) => has(messages, 3) && rig.sleep('1000d'));
    await send(range(10));
    await rig.drain();
    expect(await rig.deadLetters(consumer)).toMatchObject([{ bizId: '3', reason: 'crashed' }]);
    expect(done()).toHaveLength(9);
  });

  test('what is published for a message is sent only if that is done', async () => {
    const { rig, send } = setUp(
      async (messages, { publish, fail }) => {
        for (const message of messages) {
          await publish(message, receipts, Number(message.bizId));
          if (message.bizId === '2') fail(message, new PermanentError('No'));
        }
      },
      { publishes: [receipts] },
    );
    await send(range(6), (id) => id % 2);
    await rig.drain();
    expect(sorted((await rig.published(receipts)).map(({ payload }) => payload as number))).toEqual([
      0, 1, 3, 5,
    ]);
  });

  test('a copy of a message is refused by context.fail', async () => {
    const { rig, consumer, send } = setUp(([message], { fail }) => fail({ ...message! }, new Error()), {
      patience: 0,
    });
    await send([1]);
    await rig.drain();
    expect((await rig.deadLetters(consumer))[0]?.error).toContain("takes one of the call's own messages");
  });

  test('the rate limit counts calls', async () => {
    const { rig, send, calls, elapsed } = setUp(() => {}, { rateLimit: { perSecond: 1 } });
    await send(range(500));
    await rig.drain();
    expect([calls.length, elapsed() < 3_000]).toEqual([1, true]);
  });
});

test.each([
  ['one key', 1],
  ['a key each', 1_000],
])(
  'a batch with %s gets on, though taking over all its claims would outlast an invocation',
  async (_, keys) => {
    const handled: string[] = [];
    let isThrottled = true;
    const world = new World({
      batchSize: 1_000,
      handleBatch(messages) {
        if (isThrottled) throw new Backpressure('Too many requests', { wait: '1m' });
        handled.push(...messages.map(({ bizId }) => bizId));
      },
    });
    const batch = range(1_000).map((id) => world.record(String(id), { key: String(id % keys) }));
    await world.deliver(batch);
    isThrottled = false;
    await world.clock.advance(60_000);

    // The table takes ten writes a second.
    let freeAt = 0;
    world.fault('replace', (proceed) => {
      freeAt = Math.max(freeAt, world.clock.now()) + 100;
      return world.sleep(freeAt - world.clock.now()).then(proceed);
    });
    await world.settle(batch, 6);
    expect(handled.map(Number)).toEqual(range(1_000));
  },
);

test('a consumer has one kind of handler', () => {
  expect(() => defineConsumer({ app: 'a', scene: 'b', topic: rows, handle() {}, handleBatch() {} })).toThrow(
    'Pass only one of handle, on and handleBatch.',
  );
});

test('the search example dead-letters only the product that the index refuses', async () => {
  const items = [201, 400, 200].map((status) => ({ index: { status } }));
  const bulk = vi.spyOn(globalThis, 'fetch').mockResolvedValue(Response.json({ items }));
  onTestFinished(() => bulk.mockRestore());
  const rig = createRig({ consumers: [indexProducts] });
  for (const sku of 'abc')
    await rig.publish(productChanged, { sku, title: sku, cents: 1 }, { key: 'one', bizId: sku });
  await rig.drain();
  expect(bulk).toHaveBeenCalledOnce();
  expect(rig.outcomes(indexProducts).map(({ outcome }) => outcome)).toEqual([
    'done',
    'dead-lettered',
    'queued',
  ]);
});
