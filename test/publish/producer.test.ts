import { setImmediate as nextTurn } from 'node:timers/promises';
import {
  BufferTimeoutError,
  bytesCodec,
  CircuitOpenError,
  createProducer,
  defineConsumer,
  defineTopic,
  DeliveryTimeoutError,
  InvalidMessageError,
  outboxWrites,
  outgoing,
  RefusalError,
  textCodec,
  type ProducerOptions,
} from 'millrace';
import { avro } from 'millrace/avro';
import { createProducer as createEdgeProducer } from 'millrace/edge';
import { offlineRegistry } from 'millrace/registry';
import { createRig } from 'millrace/testing';
import { validate as isUuid, version } from 'uuid';
import { afterEach, describe, expect, it, vi } from 'vitest';
import { z } from 'zod';
import { writeEvent } from '../../src/adapters/lambda/event.ts';
import { VirtualClock } from '../../src/adapters/memory/clock.ts';
import { bundle } from '../../src/build/bundle.ts';
import { writeArchived } from '../../src/dead-letters/format.ts';
import { scratchFolder } from '../../src/local/scratch.ts';
import type { OutgoingRecord } from '../../src/ports/log.ts';
import type { OutboxItem } from '../../src/ports/outbox.ts';
import { MAX_DELIVERABLE_BYTES } from '../../src/kafka-sizes.ts';
import { CircuitBreaker } from '../../src/publish/breaker.ts';
import { messageId } from '../../src/publish/message-id.ts';
import { producerSettings } from '../../src/publish/producer-options.ts';
import { Sender } from '../../src/publish/producer.ts';
import { SkewMeter } from '../../src/publish/skew.ts';
import { serve } from '../support/deploy/http.ts';

const orders = defineTopic({ name: 'orders', lanes: true, schema: z.object({ cents: z.int() }) });
const down = new Error('Kafka is down');
const envelopeOf = ({ value }: OutgoingRecord) => JSON.parse(Buffer.from(value!).toString());

/** A producer whose Kafka and outbox do as the test says. */
function setUp(options: ProducerOptions = {}, { hasOutbox = false } = {}) {
  const clock = new VirtualClock();
  const sent: (OutgoingRecord & { topic: string })[] = [];
  const stored: OutboxItem[] = [];
  const waiting: ((error: Error) => void)[] = [];
  const kafka = {
    append: async (topic: string, [record]: readonly OutgoingRecord[]) =>
      void sent.push({ ...record!, topic }),
    hang: () => new Promise<undefined>((_, reject) => waiting.push(reject)),
    onRequest: (_failure: Error | undefined) => {},
  };
  const outbox = { put: async (item: OutboxItem) => void stored.push(item) };
  // A stored mark is followed by a wait, which fallback-order.test.ts covers.
  const marks = { read: async () => 0, extend: () => Promise.reject(down), hasDue: async () => false };
  const producer = new Sender(producerSettings(options), {
    clock,
    openOutbox: () => (hasOutbox ? outbox : undefined),
    openMarks: () => ({ marks, onFailure() {} }),
    async openWriter(onRequest) {
      kafka.onRequest = onRequest;
      return {
        append: (topic, records) => kafka.append(topic, records),
        partitions: async () => 4,
        knownPartitions: () => undefined,
        close: async () => waiting.splice(0).forEach((reject) => reject(new Error('closed'))),
      };
    },
  });
  const send = (bizId: string, more = {}) =>
    producer.publish(orders, { cents: 1 }, { bizId, key: 'k', ...more });
  const trip = () => Array.from({ length: 4 }, () => kafka.onRequest(down));
  return { clock, sent, stored, kafka, outbox, producer, send, trip };
}

afterEach(() => void vi.useRealTimers());

describe('a producer', () => {
  it('fills in the Envelope, and picks the lane', async () => {
    const { send, sent } = setUp({ appId: 'shop' });
    const traceparent = `00-${'a'.repeat(32)}-${'b'.repeat(16)}-01`;
    const result = await send('o-1', { priority: 'high', traceparent });
    const envelope = envelopeOf(sent[0]!);
    expect(result).toEqual({ status: 'sent', bizId: 'o-1', msgId: envelope.msgId });
    expect(envelope).toMatchObject({ appId: 'shop', traceId: 'a'.repeat(32), payload: { cents: 1 } });
    expect(sent[0]).toMatchObject({ topic: 'orders.high', headers: [{ name: 'traceparent' }] });
  });

  it('makes ids that differ and sort in the order of the calls, though the clock steps back', () => {
    const ids = Array.from({ length: 1_000 }, messageId);
    vi.setSystemTime(Date.now() - 60_000);
    ids.push(messageId());
    expect([...new Set(ids)].sort()).toEqual(ids);
    expect(new Set(ids.map((id) => id.slice(-10))).size).toBeGreaterThan(990);
  });

  it('makes UUIDv7s that start with their time', () => {
    const now = Date.now() + 1;
    vi.setSystemTime(now);
    for (const id of Array.from({ length: 20_000 }, messageId).filter((_, index) => index % 500 === 0))
      expect([isUuid(id), version(id), parseInt(id.slice(0, 13).replace('-', ''), 16)]).toEqual([
        true,
        7,
        now,
      ]);
  });

  it('keeps the bytes of waiting messages apart, whatever their size and alphabet', async () => {
    const { producer, sent } = setUp();
    const topic = defineTopic({ name: 'notes' });
    const texts = Array.from({ length: 300 }, (_, n) => ['a', 'é', '語', '😀'][n % 4]!.repeat(n * 17));
    await Promise.all(texts.map((note, bizId) => producer.publish(topic, { note }, { bizId, key: note })));
    expect(sent.map((record) => envelopeOf(record).payload.note)).toEqual(texts);
    expect(sent.map(({ key }) => Buffer.from(key!).toString())).toEqual(texts);
  });

  it('lets no message that is ready at once overtake one that waits, once it is connected', async () => {
    const { producer, sent } = setUp();
    const validate = (value: unknown) => (value === 'slow' ? nextTurn({ value }) : { value });
    const topic = defineTopic({
      name: 'words',
      schema: { '~standard': { version: 1, vendor: 'test', validate } },
    });
    const publish = (word: string) => producer.publish(topic, word, { bizId: word });
    await publish('first');
    await Promise.all([...['quick', 'slow', 'next', 'last'].map(publish), producer.close()]);
    expect(sent.map((record) => envelopeOf(record).payload)).toEqual([
      'first',
      'quick',
      'slow',
      'next',
      'last',
    ]);
  });

  it('gives the router a key that shares no memory with other messages', async () => {
    const keys: string[] = [];
    await setUp({ router: ({ key }) => void keys.push(Buffer.from(key!.buffer).toString()) }).send('o-1');
    expect(keys).toEqual(['k']);
  });

  it('keeps the order of the calls, however long the schema takes and whatever it refuses', async () => {
    const { producer, sent } = setUp();
    const slowIfFirst = async (n: number) => (n === 1 && (await nextTurn()), n !== 2);
    const topic = defineTopic({ name: 'numbers', schema: z.number().refine(slowIfFirst) });
    const results = await Promise.allSettled([1, 2, 3].map((n) => producer.publish(topic, n, { bizId: n })));
    expect(results[1]).toMatchObject({ reason: expect.any(InvalidMessageError) });
    expect(sent.map((record) => envelopeOf(record).payload)).toEqual([1, 3]);
  });

  it('takes the options and gives the id at the call, however long the codec takes', async () => {
    const { producer, stored } = setUp({}, { hasOutbox: true });
    const encode = async (text: string) => (text === 'first' && (await nextTurn()), Buffer.from(text));
    const topic = defineTopic({ name: 'notes', codec: { ...textCodec, encode } });
    const reused = { bizId: '', key: 'k', delayMs: 1_000 };
    const results = await Promise.all(
      ['first', 'second'].map((text) =>
        producer.publish(topic, text, Object.assign(reused, { bizId: text })),
      ),
    );
    expect(results.map(({ bizId }) => bizId)).toEqual(['first', 'second']);
    // The relay sends what is due together in the order of the ids.
    expect(stored.map(({ id }) => id).sort()).toEqual(results.map(({ msgId }) => msgId));
  });

  it('says what a codec lacks, and keeps what it says of a payload for the detail', async () => {
    const { producer } = setUp();
    const publish = (registered: string, payload: unknown) => {
      const codec = avro({ schema: 'int', registry: offlineRegistry({ schemas: { 7: registered } }) });
      return producer.publish(defineTopic({ name: 'counts', codec }), payload, { bizId: 1 });
    };
    await expect(publish('string', 1)).rejects.toThrow(
      /^publish to counts: No AVRO schema .* Register it first/,
    );
    await expect(publish('int', 'one')).rejects.toMatchObject({
      message: "publish to counts: The topic's codec refused the payload. The error's detail says why.",
      detail: expect.stringContaining('payload must be a signed 32-bit integer'),
    });
  });

  it('asks the router, also for the outbox, and refuses a partition that does not exist', async () => {
    const router: ProducerOptions['router'] = ({ bizId }, partitions) =>
      ({ last: partitions - 1, beyond: partitions })[bizId!];
    const { send, sent, stored } = setUp({ router }, { hasOutbox: true });
    await Promise.all([send('last'), send('usual'), send('last', { delayMs: '1m' })]);
    await expect(send('beyond')).rejects.toThrow(RefusalError);
    expect([...sent, stored[0]!.record].map(({ partition }) => partition)).toEqual([3, undefined, 3]);
  });

  it.each([
    ['its value', '.'.repeat(5_000_000), {}],
    ['its key', '', { key: new Uint8Array(5_000_000) }],
    [
      'a header, which Lambda writes as numbers',
      '',
      { headers: { scan: new Uint8Array(1_500_000).fill(128) } },
    ],
  ])("refuses a message that is over Lambda's 6 MB by %s, however it is sent", async (_, payload, more) => {
    const { producer, sent, stored } = setUp({ compression: 'gzip' }, { hasOutbox: true });
    const topic = defineTopic({ name: 'scans' });
    const options = { bizId: 1, ...more };
    const credentials = { accessKeyId: 'local', secretAccessKey: 'local' };
    const edge = createEdgeProducer({
      credentials,
      region: 'local',
      outbox: 'outbox',
      endpoint: await serve((_request, _body, response) => void response.end('{}')),
    });
    const rig = createRig({ consumers: [defineConsumer({ app: 'a', scene: 'b', topic, handle() {} })] });
    for (const send of [
      () => producer.publish(topic, payload, options),
      () => producer.publish(topic, payload, { ...options, delayMs: '1m' }),
      () => edge.publish(topic, payload, options),
      () => outboxWrites([outgoing(topic, payload, options)], { table: 'outbox' }),
      () => rig.publish(topic, payload, options),
    ]) {
      await expect(send()).rejects.toSatisfy(
        (error) => error instanceof RefusalError && error.message.includes('6 MB'),
      );
    }
    expect([sent, stored]).toEqual([[], []]);
  });

  it("sends the largest message whose retry still fits Lambda's event", async () => {
    const { producer, sent } = setUp();
    const topic = defineTopic({ name: 'scans', format: 'plain', codec: bytesCodec });
    await producer.publish(topic, new Uint8Array(MAX_DELIVERABLE_BYTES - 1_000));
    const [{ value, headers, timestamp }] = sent as [OutgoingRecord & { topic: string }];
    const record = {
      topic: 'x'.repeat(249),
      partition: 9_999,
      offset: 2 ** 50,
      timestamp,
      key: null,
      value: Buffer.from(value!),
      headers: headers.map(({ name, value: bytes }) => ({ name, value: Buffer.from(bytes!) })),
    };
    const retry = { ...record, ...writeArchived(record, timestamp) } as typeof record;
    expect(JSON.stringify(writeEvent([retry])).length).toBeLessThan(6 * 2 ** 20);
  });

  it('needs an outbox for a delay', async () => {
    await expect(setUp().send('a', { delayMs: 1 })).rejects.toThrow('Set MILLRACE_OUTBOX');
    const { send, sent, stored, clock } = setUp({ fallback: false }, { hasOutbox: true });
    expect(await send('a', { delayMs: '1m' })).toMatchObject({ status: 'deferred' });
    expect([sent, stored[0]!.dueAt]).toEqual([[], clock.now() + 60_000]);
  });

  it('waits for sends in progress when it closes, and takes no more', async () => {
    const { send, sent, producer } = setUp();
    const unawaited = send('a');
    await producer.close();
    expect(sent).toHaveLength(1);
    await expect(send('b')).rejects.toThrow('closed');
    await unawaited;
  });

  it.each<[object, string]>([
    [{ compression: 'brotli' }, "compression is 'brotli'"],
    [{ brokers: [] }, 'host:port'],
    [{ timeout: 0 }, 'timeout is 0'],
    [{ linger: 5 }, 'no such option'],
  ])('refuses the options %j', (options, message) => {
    expect(() => createProducer(options)).toThrow(message);
  });
});

describe('when Kafka fails', () => {
  it('the outbox takes the send, unless Kafka refused it or the fallback is off', async () => {
    const { send, kafka, stored } = setUp({}, { hasOutbox: true });
    kafka.append = () => Promise.reject(new BufferTimeoutError());
    expect(await send('a')).toEqual({ status: 'deferred', bizId: 'a', msgId: stored[0]!.id });
    kafka.append = () => Promise.reject(new RefusalError());
    await expect(send('b')).rejects.toThrow(RefusalError);

    const strict = setUp({ fallback: false }, { hasOutbox: true });
    strict.kafka.append = () => Promise.reject(down);
    await expect(strict.send('c')).rejects.toBe(down);
    expect([stored.length, strict.stored.length]).toEqual([1, 0]);
  });

  it("waiting sends fall back as the circuit opens, and one key's are stored in turn", async () => {
    const { send, kafka, trip, outbox, stored } = setUp({}, { hasOutbox: true });
    kafka.append = kafka.hang;
    outbox.put = async (item) => {
      if (envelopeOf(item.record).bizId === 'a') await nextTurn();
      stored.push(item);
    };
    const earlier = [send('a'), send('b')];
    await nextTurn();
    trip();
    await Promise.all([...earlier, send('c')]);
    expect(stored.map(({ record }) => envelopeOf(record).bizId)).toEqual(['a', 'b', 'c']);
  });

  it('an outbox that is slow but moving takes every send', async () => {
    const { send, trip, outbox, clock } = setUp({}, { hasOutbox: true });
    await send('opens the writer');
    trip();
    outbox.put = () => clock.advance(20_000);
    const results = await Promise.all(['a', 'b', 'c', 'd', 'e'].map((bizId) => send(bizId)));
    expect(results.map(({ status }) => status)).toEqual(Array(5).fill('deferred'));
  });

  it('a stalled outbox holds 32 MB, and starts no put late', async () => {
    const { producer, outbox, clock } = setUp({}, { hasOutbox: true });
    let failPut = () => {};
    outbox.put = () => new Promise((_, reject) => (failPut = () => reject(new RangeError())));
    vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
    const [topic, text] = [defineTopic({ name: 'large' }), '.'.repeat(1_040_000)];
    const sends = Array.from({ length: 34 }, (_, bizId) =>
      producer.publish(topic, text, { bizId, key: 'k', delayMs: 1 }).then(
        ({ status }) => status,
        (error: Error) => error.constructor,
      ),
    );
    await nextTurn();
    await vi.advanceTimersByTimeAsync(3_000);
    await clock.advance(30_000);
    failPut();
    expect(await Promise.all(sends)).toEqual([
      RangeError,
      ...Array.from({ length: 31 }, () => DeliveryTimeoutError),
      BufferTimeoutError,
      BufferTimeoutError,
    ]);
  });
});

describe('the circuit breaker', () => {
  function breakerAfter(requests: string) {
    const clock = { time: 0, now: () => clock.time };
    const breaker = new CircuitBreaker(clock, () => {});
    for (const mark of requests) {
      if (mark === ' ') clock.time += 5_001;
      else breaker.record(mark === 'x' ? down : undefined);
    }
    const admits = () => breaker.guard(async () => true).catch(() => false);
    return { breaker, clock, admits };
  }

  // x is a failed request, a dot a good one, and a space just over 5 s.
  it.each([
    ['xxx', true],
    ['xxxx', false],
    ['x..x..x..x', false],
    ['x..x..x...x', true],
    ['xx xx', false],
    ['x xx x', true],
  ])('after "%s" admits a send: %s', async (requests, expected) => {
    expect(await breakerAfter(requests).admits()).toBe(expected);
  });

  it('lets one send probe after 30 s, and goes by its outcome', async () => {
    const { breaker, clock, admits } = breakerAfter('xxxx');
    clock.time += 29_999;
    const refused = breaker.guard(async () => {});
    await expect(refused).rejects.toThrow(CircuitOpenError);
    await expect(refused).rejects.toMatchObject({ cause: down });

    clock.time += 1;
    await breaker.guard(async () => breaker.record(down)).catch(() => {});
    expect(await admits()).toBe(false);

    clock.time += 30_000;
    expect(await Promise.all([admits(), admits()])).toEqual([true, false]);
    expect(await Promise.all([admits(), admits()])).toEqual([true, true]);
  });
});

describe('partition skew', () => {
  it.each([
    [[400, 400, 400], [1]],
    [[900, 200, 250], [4]],
    [[1_000, 0, 0], [1_000]],
    [[900, 10, 10], []],
    [[5_000], []],
  ])('of %j is reported as %j, once a minute is over', (counts, expected) => {
    const clock = { time: 0, now: () => clock.time };
    const reported: number[] = [];
    const meter = new SkewMeter(clock, (_, skew) => reported.push(skew));
    counts.forEach((count, partition) => meter.onStored('orders', partition, count, counts.length));
    expect(reported).toEqual([]);
    clock.time += 60_000;
    meter.onStored('orders', 0, 0, counts.length);
    expect(reported).toEqual(expected);
  });
});

describe('a bundle', () => {
  /** The source files in all of a bundle's chunks, and in those that load with its entry. */
  function sourcesOf(name: string) {
    const contents = `export { ${name} } from './src/index.ts';`;
    const { outputs } = bundle({ contents, resolveDir: process.cwd() }, scratchFolder()).metafile;
    const loaded = new Set(Object.keys(outputs).filter((path) => path.endsWith('index.mjs')));
    for (const path of loaded) {
      for (const found of outputs[path]!.imports) {
        if (found.kind === 'import-statement' && !found.external) loaded.add(found.path);
      }
    }
    const sources = (chunks: Iterable<string>) =>
      [...chunks]
        .flatMap((chunk) => Object.entries(outputs[chunk]!.inputs))
        .flatMap(([file, { bytesInOutput }]) => (bytesInOutput > 0 ? file : []))
        .join('\n');
    return { atStart: sources(loaded), all: sources(Object.keys(outputs)) };
  }

  it('of a consumer has no producer and no codec', () => {
    expect(sourcesOf('defineConsumer').all).not.toMatch(/publish\/(producer|breaker)|snappy|wasm-utils/);
  });

  it('of a producer loads no Kafka client or codec at its start', () => {
    const { atStart } = sourcesOf('createProducer');
    expect(atStart).toContain('publish/producer.ts');
    expect(atStart).not.toMatch(/kafkajs|snappy|wasm-utils/);
  });
});
