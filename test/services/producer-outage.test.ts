import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { createProducer, defineTopic } from 'millrace';
import { afterAll, beforeAll, expect, it, onTestFinished, vi } from 'vitest';
import { dynamoClient } from '../../src/adapters/dynamodb/client.ts';
import { dynamoOutbox } from '../../src/adapters/dynamodb/outbox.ts';
import { ensureOutboxTable } from '../../src/adapters/dynamodb/table.ts';
import { kafkaLog } from '../../src/adapters/kafka/log.ts';
import { kafkaSettings } from '../../src/adapters/kafka/settings.ts';
import { systemClock } from '../../src/adapters/system-clock.ts';
import { startLocalRelay } from '../../src/local/relay.ts';
import { createBroker } from '../../src/local/services/index.ts';
import type { Log } from '../../src/ports/log.ts';
import { OUTBOX_SHARDS } from '../../src/ports/outbox.ts';
import { drainShard } from '../../src/publish/relay.ts';
import { API, startFaultProxy } from '../support/fault-proxy.ts';
import { readAll } from '../support/records.ts';
import { describeWithServices, kafkaTool, uniqueName } from '../support/services.ts';

/** Set it, say to 21, for a run that goes on until every key is back with Kafka, and prints its figures. */
const OUTAGE_SECONDS = Number(process.env.MILLRACE_OUTAGE_SECONDS ?? 2);
const IS_LONG = process.env.MILLRACE_OUTAGE_SECONDS !== undefined;
const SEND_EVERY_MS = 100;
const MB = 1024 * 1024;

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc') as () => void;

function liveBytes() {
  collectGarbage();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

describeWithServices('a producer with a broker of its own', () => {
  const [client, table] = [dynamoClient(), uniqueName('outbox')];
  let folder: string;
  let broker: Awaited<ReturnType<typeof createBroker>>;
  let log: Log;

  beforeAll(async () => {
    folder = await mkdtemp(join(tmpdir(), 'millrace-outage-'));
    broker = await createBroker({
      folder,
      // So that a restarted broker need not wait long for its old session to expire.
      properties: { 'broker.heartbeat.interval.ms': '300', 'broker.session.timeout.ms': '2000' },
    });
    log = kafkaLog(kafkaSettings({}, broker.address));
    await Promise.all([broker.start(), ensureOutboxTable(client, table)]);
  }, 180_000);

  afterAll(async () => {
    await Promise.all([log.close(), broker.stop('SIGKILL')]);
    await Promise.all([rm(folder, { recursive: true }), client.send('DeleteTable', { TableName: table })]);
  });

  it(
    'answers every caller while it is killed, in little memory, and no send is lost or overtaken',
    { timeout: 400_000 },
    async () => {
      const topic = defineTopic({ name: 'payments' });
      await log.createTopic({ name: topic.name, partitions: 3, config: {} });
      const open = () => createProducer({ brokers: broker.address, outbox: table, metrics: false });
      const producers = [open()];
      const payload = { note: '.'.repeat(1_000) };
      const answers: { key: number; status: string; ms: number }[] = [];
      const keyOf: number[] = [];
      async function send(key: number, producer = producers[0]!) {
        const [bizId, start] = [keyOf.push(key) - 1, performance.now()];
        const { status } = await producer
          .publish(topic, payload, { bizId, key })
          .catch((error: unknown) => ({ status: String(error) }));
        answers.push({ key, status, ms: performance.now() - start });
      }
      await send(0);

      // Keys from 0 await each send, and go from producer to producer. Those below 0 await nothing.
      const stopping = new AbortController();
      onTestFinished(() => stopping.abort());
      async function repeat(step: (turn: number) => unknown) {
        for (let turn = 0; !stopping.signal.aborted; turn++)
          await Promise.all([step(turn), sleep(SEND_EVERY_MS)]);
      }
      const traffic = Promise.all([
        repeat((turn) => void send(-1 - (turn % 3))),
        ...Array.from({ length: 5 }, (_, key) =>
          repeat((turn) => send(key, producers[turn % producers.length])),
        ),
      ]);
      const until = (isDone: () => boolean) => vi.waitUntil(isDone, { timeout: 120_000 });
      async function moreAnswers() {
        const earlier = answers.length;
        await until(() => answers.length > earlier + 30);
      }
      await moreAnswers();

      const before = liveBytes();
      await broker.stop('SIGKILL');
      let growth = 0;
      for (let second = 0; second < OUTAGE_SECONDS; second++) {
        await sleep(1_000);
        growth = Math.max(growth, liveBytes() - before);
      }
      // The callers are answered while the broker is still down.
      await moreAnswers();
      await broker.start();
      await log.ranges(topic.name);
      // Its circuit is closed and Kafka is well, so only the outbox can tell it to hold back.
      producers.push(open());
      await moreAnswers();
      const stopRelay = startLocalRelay({ client, table, log, onFailure() {} });
      onTestFinished(stopRelay);
      if (IS_LONG) await until(() => answers.slice(-200).every(({ status }) => status === 'sent'));
      else await moreAnswers();
      stopping.abort();
      await traffic;
      await Promise.all([...producers.map((producer) => producer.close()), stopRelay()]);

      const relay = { outbox: dynamoOutbox(client, table), log, clock: systemClock };
      await Promise.all(Array.from({ length: OUTBOX_SHARDS }, (_, shard) => drainShard(relay, shard)));
      const stored = (await readAll(log, topic.name)).map(({ value }) =>
        Number(JSON.parse(String(value)).bizId),
      );
      const arrived = [...new Set(stored)];
      const byKey = (ids: number[]) => ids.toSorted((a, b) => keyOf[a]! - keyOf[b]!);

      expect(new Set(answers.map(({ status }) => status))).toEqual(new Set(['sent', 'deferred']));
      expect(byKey(arrived)).toEqual(byKey([...keyOf.keys()]));
      expect(growth).toBeLessThan(32 * MB);

      if (!IS_LONG) return;
      const waits = answers
        .flatMap(({ status, ms }) => (status === 'deferred' ? ms : []))
        .sort((a, b) => a - b);
      const waitMs = (share: number) => Math.round(waits[Math.floor((waits.length - 1) * share)]!);
      console.log({
        accepted: keyOf.length,
        deferred: waits.length,
        doubled: stored.length - arrived.length,
        deferredWaitMs: { p50: waitMs(0.5), p99: waitMs(0.99), max: waitMs(1) },
        memoryGrowthMb: Number((growth / MB).toFixed(1)),
      });
    },
  );

  it(
    "waits out a quota on one connection, though that outlasts the send's timeout",
    { timeout: 120_000 },
    async () => {
      const topic = defineTopic({ name: 'limited' });
      await log.createTopic({ name: topic.name, partitions: 1, config: {} });
      await kafkaTool('org.apache.kafka.tools.ConfigCommand', [
        `--bootstrap-server=${broker.address}`,
        '--alter',
        '--client-defaults',
        '--add-config=producer_byte_rate=50000',
      ]);
      const proxy = await startFaultProxy(broker.address);
      onTestFinished(() => proxy.close());
      const producer = createProducer({
        brokers: proxy.address,
        fallback: false,
        metrics: false,
        timeout: '4s',
      });
      await producer.publish(topic, '.'.repeat(850_000), { bizId: 'over the quota' });
      const start = performance.now();
      await producer.publish(topic, '.', { bizId: 'held' });
      expect(performance.now() - start).toBeGreaterThan(5_000);
      expect([proxy.connections.accepted, proxy.requests(API.produce)]).toEqual([1, 2]);
      await producer.close();
    },
  );
});
