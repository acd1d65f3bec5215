import { Backpressure, defineConsumer, defineTopic, PermanentError, type ConsumerOptions } from 'millrace';
import { describe, expect, it, vi } from 'vitest';
import { describeState } from '../../src/cli/describe.ts';
import { deadLetterTopic } from '../../src/define/names.ts';
import { endWaitsOf } from '../../src/operate/keys/change.ts';
import { directOperator } from '../../src/operate/operator.ts';
import { memoryApp } from '../support/memory-app.ts';
import { never, outage } from '../support/world.ts';

const MINUTE = 60_000;
const orders = defineTopic({ name: 'orders', partitions: 1 });
const consumer = 'bill';

async function shop(options: Partial<ConsumerOptions> = {}) {
  const downstream = { isMended: false, calls: [] as string[] };
  const handle: ConsumerOptions['handle'] = ({ bizId, payload }) => {
    downstream.calls.push(bizId);
    if (downstream.isMended) return;
    if (payload === 'poison') throw new PermanentError('refused');
    if (payload === 'flaky') throw new Error('Card 4242 timed out');
    if (payload === 'busy') throw new Backpressure('429', { wait: '10m' });
    if (payload === 'hot') throw new Backpressure('429', { wait: '10m', scope: 'key' });
  };
  const app = await memoryApp([
    defineConsumer({ app: 'shop', scene: 'audit', topic: orders, handle() {} }),
    defineConsumer({ app: 'shop', scene: consumer, topic: orders, attempts: 1, handle, ...options }),
  ]);
  const { operator } = app;
  const keys = async () => (await operator.call('keys.list', { consumer })).keys;
  return {
    ...app,
    downstream,
    keys,
    /** Takes `bizId` or `bizId:payload`. A bizId's first letter is its key. */
    async send(this: void, words: string) {
      for (const [bizId = '', payload = 'ok'] of words.split(' ').map((word) => word.split(':')))
        await app.publish(orders, payload, { bizId, key: bizId[0]! });
    },
    state: async () => (await operator.call('state', { consumer })).consumers[0]!,
    checks: async () =>
      (await operator.call('doctor', {})).findings.map(({ severity, check }) => `${severity} ${check}`),
    endWaits: async (action: 'retry' | 'give-up') => endWaitsOf(operator, action, consumer, await keys()),
  };
}

describe("a consumer's state", () => {
  it('is paused with 600 waiting, which leads, and the doctor says the same', async () => {
    const { operator, publish, deliver, checks, state } = await shop();
    await operator.call('pause', { consumer });
    expect(await checks()).toEqual(['warning paused']);
    for (let count = 0; count < 600; count++) await publish(orders, 'ok', { bizId: `o${count}` });
    await deliver();
    const { consumers } = await operator.call('state', {});
    expect(consumers.map((each) => `${each.state} ${each.waiting}`)).toEqual(['paused 600', 'healthy 0']);
    expect(consumers.flatMap(describeState)).toEqual([
      expect.stringMatching(/^shop.orders.bill is paused\. .*600 records wait in Kafka/),
      expect.stringContaining('"millrace resume shop.orders.bill"'),
    ]);
    expect(await checks()).toEqual(['error paused']);
    await operator.call('resume', { consumer });
    // The first poll only notices that the pause is over.
    await deliver();
    await deliver();
    expect([await state(), ...(await checks())]).toMatchObject([{ state: 'healthy', waiting: 0 }]);
  });

  it('is behind once a record has waited a minute', async () => {
    const { send, clock, state, checks } = await shop();
    await send('a1');
    expect((await state()).state).toBe('healthy');
    await clock.advance(MINUTE);
    expect(await state()).toMatchObject({ state: 'behind', cause: '1 record waits in Kafka, for 1m.' });
    expect(await checks()).toEqual(['warning behind', 'warning behind']);
  });

  it('is failing, with the redacted error, while records wait for a retry', async () => {
    const redact = (text: string) => text.replace('4242', '****');
    const { send, deliver, state, checks } = await shop({ retryLater: ['1h'], redact });
    await send('a1:flaky a2 b1 c1 d1');
    await deliver();
    expect(await state()).toMatchObject({
      state: 'failing',
      waiting: 0,
      cause: '1 record has failed and is retrying, with 1 more deferred. The next try is in 60m.',
      error: 'Error: Card **** timed out',
    });
    expect(await checks()).toEqual(['error failing']);
  });

  it('is failing while records are handed back, and no longer once they are done', async () => {
    const { send, deliver, state, downstream } = await shop({ ordering: 'partition' });
    await send('a1:flaky b1');
    await deliver();
    expect(await state()).toMatchObject({
      state: 'failing',
      waiting: 2,
      error: 'Error: Card 4242 timed out',
    });
    downstream.isMended = true;
    await deliver();
    await send('c1');
    expect(await state()).toMatchObject({ state: 'healthy', waiting: 1 });
  });

  it('stays throttled through a long wait that its handler asked for', async () => {
    const { send, deliver, state, checks } = await shop();
    await send('a1:busy');
    for (let minutes = 0; minutes < 4; minutes++) await deliver(MINUTE);
    expect(await state()).toMatchObject({ state: 'throttled', error: 'Backpressure: 429' });
    expect(await checks()).toEqual(['warning throttled']);
  });

  it('is throttled by a rate limit only once calls wait for it', async () => {
    const { send, deliver, state, clock } = await shop({ rateLimit: { perSecond: 1 } });
    await send('a1 b1 c1 d1');
    expect((await state()).state).toBe('healthy');
    await deliver();
    await send('e1');
    expect(await state()).toMatchObject({
      state: 'throttled',
      cause: expect.stringContaining('1 call a second'),
    });
    await clock.advance(20_000);
    expect((await state()).state).toBe('healthy');
  });

  it('is throttled for one key, or holding keys', async () => {
    const { send, deliver, state, endWaits, downstream } = await shop();
    await send('a1:poison a2 b1:hot');
    await deliver();
    expect(await state()).toMatchObject({ state: 'throttled', next: { action: 'keys' } });
    downstream.isMended = true;
    await endWaits('retry');
    await deliver();
    expect(await state()).toMatchObject({
      state: 'holding',
      cause: '1 key is held by a dead letter, with 1 record queued behind.',
    });
  });

  it("is failing in Lambda's words if it is behind and has left no note", async () => {
    const { application, send, clock } = await shop();
    const local = application.triggers();
    const states: typeof local.states = async (subscriber) =>
      (await local.states(subscriber)).map((each) => ({ ...each, problem: 'Function call failed' }));
    const operator = directOperator({
      ...application,
      triggers: () => ({ ...local, kind: 'lambda', states }),
    });
    await send('a1');
    expect((await operator.call('state', { consumer })).consumers).toMatchObject([{ state: 'healthy' }]);
    await clock.advance(MINUTE);
    expect((await operator.call('state', { consumer })).consumers).toMatchObject([
      { state: 'failing', error: 'Function call failed' },
    ]);
  });

  it('is never healthy while a service is silent or failing, which it names', async () => {
    const { application, operator } = await shop();
    const silent = directOperator({ ...application, log: { ...application.log, ranges: never } });
    expect(await silent.call('state', { silenceMs: 20 })).toMatchObject({
      consumers: [{ state: 'unknown' }, { state: 'unknown' }],
      outages: [{ service: 'Kafka', error: 'No answer came for 20ms.' }],
    });
    await operator.call('pause', { consumer });
    vi.spyOn(application.waiting!, 'readVersions').mockImplementation(outage);
    expect(await operator.call('state', {})).toMatchObject({
      consumers: [{ state: 'paused' }, { state: 'unknown' }],
      outages: [{ service: 'DynamoDB', error: 'Service unavailable' }],
    });
  });

  it('does not keep a batch from its end if the note cannot be written', async () => {
    for (const fault of [outage, never]) {
      const { send, deliver, application, downstream } = await shop({ ordering: 'partition' });
      vi.spyOn(application.controls(), 'noteTrouble').mockImplementation(fault);
      await send('a1:flaky');
      await deliver();
      downstream.isMended = true;
      await deliver();
      expect(downstream.calls.at(-1)).toBe('a1');
      expect(await application.log.committed('shop.orders.bill', 'orders')).toEqual(new Map([[0, 1]]));
    }
  });
});

describe('a record that waits for a retry', () => {
  async function waiting(options: Partial<ConsumerOptions> = {}) {
    const app = await shop({ retryLater: ['1h', '1h', '1h'], ...options });
    await app.send('a1:flaky a2 b1 c1 d1');
    await app.deliver();
    app.downstream.calls.length = 0;
    return app;
  }

  it('is listed, and runs once and in order when it is retried now', async () => {
    const { operator, keys, endWaits, deliver, downstream } = await waiting();
    const { records } = await operator.call('keys.records', { consumer, id: (await keys())[0]!.id });
    expect(records.map(({ bizId, offset }) => `${bizId} ${offset}`)).toEqual(['a1 0', 'a2 1']);
    downstream.isMended = true;
    await endWaits('retry');
    await deliver();
    expect(downstream.calls).toEqual(['a1', 'a2']);
    await deliver(120 * MINUTE);
    expect([downstream.calls, await keys()]).toEqual([['a1', 'a2'], []]);
  });

  it('is tried once by a request that comes twice, and can still be given up as it was listed', async () => {
    const { operator, keys, deliver, downstream } = await waiting();
    const listed = await keys();
    for (const action of ['retry', 'retry'] as const) {
      await endWaitsOf(operator, action, consumer, listed);
      await deliver();
    }
    expect(downstream.calls).toEqual(['a1']);
    expect(await keys()).toMatchObject([{ records: 2, wait: { kind: 'failed' } }]);
    await endWaitsOf(operator, 'give-up', consumer, listed);
    await deliver();
    expect(await keys()).toMatchObject([{ records: 1, hold: {} }]);
  });

  it("is not given up by a request for its key's earlier record", async () => {
    const { operator, keys, endWaits, send, deliver } = await waiting({ onDeadLetter: 'continue' });
    await send('a3:flaky');
    await deliver();
    const listed = await keys();
    await endWaits('give-up');
    await deliver();
    await endWaitsOf(operator, 'give-up', consumer, listed);
    await deliver();
    expect((await operator.call('dlq.list', { consumer })).letters).toMatchObject([{ bizId: 'a1' }]);
    expect(await keys()).toMatchObject([{ records: 1, wait: { kind: 'failed' } }]);
  });

  it('is not given up again after its replay, by a request that comes twice', async () => {
    const { operator, keys, deliver } = await waiting();
    const listed = await keys();
    await endWaitsOf(operator, 'give-up', consumer, listed);
    await deliver();
    await operator.call('dlq.replay', { consumer });
    await deliver();
    await endWaitsOf(operator, 'give-up', consumer, listed);
    await deliver();
    expect(await keys()).toMatchObject([{ records: 2, wait: { kind: 'failed' } }]);
  });

  it.each([
    ['hold-key', ['a1', 'a2']],
    ['continue', ['a2', 'a1']],
  ] as const)('becomes a dead letter when it is given up, with %s', async (onDeadLetter, order) => {
    const { operator, endWaits, deliver, downstream } = await waiting({ onDeadLetter });
    await endWaits('give-up');
    await deliver();
    const { letters } = await operator.call('dlq.list', { consumer });
    expect(letters).toMatchObject([{ bizId: 'a1', error: expect.stringMatching(/^Given up .*timed out$/) }]);
    downstream.isMended = true;
    await operator.call('dlq.replay', { consumer });
    await deliver();
    await deliver(120 * MINUTE);
    expect(downstream.calls).toEqual(order);
  });

  it('is given up alike by a batch handler that deduplicates by position', async () => {
    const calls: string[] = [];
    const { operator, publish, deliver } = await memoryApp([
      defineConsumer({
        app: 'shop',
        scene: consumer,
        topic: orders,
        attempts: 1,
        retryLater: ['1h'],
        dedup: { by: 'position' },
        handleBatch(messages, { fail }) {
          calls.push(...messages.map(({ bizId }) => bizId));
          for (const message of messages) if (message.payload === 'flaky') fail(message, new Error('down'));
        },
      }),
    ]);
    for (const payload of ['flaky', 'ok']) await publish(orders, payload, { bizId: payload, key: payload });
    await deliver();
    await endWaitsOf(operator, 'give-up', consumer, (await operator.call('keys.list', { consumer })).keys);
    await deliver();
    expect((await operator.call('dlq.list', { consumer })).letters).toMatchObject([{ bizId: 'flaky' }]);
    expect(calls).toEqual(['flaky', 'ok']);
  });

  it("is not a replay that waits out its key's live records, which nothing may hurry", async () => {
    const { operator, send, deliver, keys, downstream, application } = await shop({
      onDeadLetter: 'continue',
    });
    await send('a1:poison');
    await deliver();
    await operator.call('dlq.replay', { consumer });
    await deliver();
    const [key] = await keys();
    expect(key).toMatchObject({ records: 1, wait: undefined });
    const [line] = await application.waiting!.readLines([key!.id]);
    const waits = [{ id: line!.id, epoch: line!.epoch, turn: line!.front.turn, first: line!.front.first }];
    await operator.call('keys.retry', { consumer, waits });
    await deliver();
    expect(downstream.calls).toEqual(['a1']);
  });
});

describe('a refresh', () => {
  it("follows a moving lag's age through one fetch", async () => {
    const { operator, send, clock, application } = await shop();
    for (const bizId of ['a1', 'b1', 'c1']) {
      await send(bizId);
      await clock.advance(MINUTE - 1);
    }
    const read = vi.spyOn(application.log, 'read');
    const minutes = [];
    for (const offset of [0, 1, 2, 0]) {
      await application.log.commit('shop.orders.bill', 'orders', new Map([[0, offset]]));
      const { consumers } = await operator.call('state', { consumer });
      minutes.push(Math.round(consumers[0]!.oldestMs! / MINUTE));
    }
    expect([minutes, read.mock.calls.length]).toEqual([[3, 2, 1, 3], 1]);
  });

  it('reads only the letters, marks and lags that are new', async () => {
    const { operator, send, deliver, application, stores } = await shop();
    const pending = async () => (await operator.call('dlq.count', {})).consumers[1]!.pending;
    await send('a1:poison b1:poison c1:poison');
    await deliver();
    await send('d1:poison');
    expect(await pending()).toBe(3);
    await operator.call('state', {});
    await operator.call('keys.count', { mayReuse: true });

    const read = vi.spyOn(application.log, 'read');
    const readLines = vi.spyOn(stores.waiting, 'readLines');
    await operator.call('state', { withoutKeys: true });
    await operator.call('keys.count', { mayReuse: true });
    expect([await pending(), read.mock.calls, readLines.mock.calls]).toEqual([3, [], []]);

    await deliver();
    const { letters } = await operator.call('dlq.list', { consumer });
    await operator.call('dlq.discard', { consumer, filter: { ids: [letters[0]!.id, letters[1]!.id] } });
    await deliver();
    read.mockClear();
    expect(await Promise.all([pending(), pending()])).toEqual([2, 2]);
    const topic = deadLetterTopic('shop.orders.bill');
    expect(read.mock.calls.flat().filter((from) => from.topic === topic)).toMatchObject([{ offset: 3 }]);
    const { consumers } = await operator.call('keys.count', { mayReuse: true });
    expect(consumers[1]!.heldKeys).toBe(2);

    await application.log.deleteTopic(topic);
    await application.log.createTopic({ name: topic, partitions: 1, config: {} });
    expect(await pending()).toBe(0);
  });
});
