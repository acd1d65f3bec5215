import { fileURLToPath } from 'node:url';
import { Kafka, logLevel, Partitioners } from 'kafkajs';
import { defineConsumer, defineTopic } from 'millrace';
import { afterAll, beforeAll, expect, it, onTestFinished, vi } from 'vitest';
import { sift } from '../../src/aborts/sift.ts';
import { dynamoClient } from '../../src/adapters/dynamodb/client.ts';
import { ensureTable } from '../../src/adapters/dynamodb/table.ts';
import { dynamoTransactionNotes } from '../../src/adapters/dynamodb/transaction-notes.ts';
import { kafkaLog } from '../../src/adapters/kafka/log.ts';
import { kafkaSettings } from '../../src/adapters/kafka/settings.ts';
import { liveApplication } from '../../src/adapters/application.ts';
import { planTopics } from '../../src/define/plan.ts';
import { lambdaContext } from '../../src/local/context.ts';
import { Trigger } from '../../src/local/trigger.ts';
import { runAudit } from '../../src/operate/audit/run.ts';
import { directOperator } from '../../src/operate/operator.ts';
import { setUpTopics } from '../../src/operate/setup.ts';
import { readAll, record, valuesOf } from '../support/records.ts';
import { describeWithServices, kafkaTool, uniqueName } from '../support/services.ts';

describeWithServices('aborted Kafka transactions', ({ brokers }) => {
  const table = uniqueName('claims');
  const [log, client] = [kafkaLog(kafkaSettings(process.env)), dynamoClient()];
  const notes = dynamoTransactionNotes(client, table);
  beforeAll(async () => {
    await ensureTable(client, table);
  });
  afterAll(async () => {
    await client.send('DeleteTable', { TableName: table });
    await log.close();
  });

  it("reach no handler from Java's producer, and are not called lost", async () => {
    vi.stubEnv('MILLRACE_TABLE', table);
    vi.stubEnv('POWERTOOLS_LOG_LEVEL', 'SILENT');
    const topic = defineTopic({ name: uniqueName('payments'), partitions: 1 });
    const handled: string[] = [];
    const outcomes: string[] = [];
    const consumer = defineConsumer({
      app: 'shop',
      scene: 'charge',
      topic,
      handle: ({ bizId, payload }) => void handled.push(`${bizId}:${String(payload)}`),
      reporter: ({ records }) => void outcomes.push(...records.map(({ outcome }) => outcome)),
    });
    const { group } = consumer.definition;
    await setUpTopics(log, planTopics([], [consumer.definition]));
    const trigger = new Trigger({
      log,
      subscription: { lane: 'normal', topic: topic.name, group },
      invoke: (event) =>
        consumer(
          event,
          lambdaContext(group, () => 60_000),
        ),
      // One at a time, so that no gap between offsets gives a transaction away.
      batchSize: 1,
      partialResponses: false,
      bootstrapServers: brokers.join(),
    });
    async function drain() {
      for (
        let delivery = await trigger.deliver();
        delivery.kind !== 'idle';
        delivery = await trigger.deliver()
      )
        expect(delivery).toEqual({ kind: 'acknowledged' });
    }

    // The function is warm, and has found no transactions, when the topic's first one is aborted.
    await log.append(topic.name, [record(JSON.stringify({ bizId: 'plain', payload: 0 }))]);
    await drain();
    expect(await notes.get(topic.name)).toBe(false);
    const steps = 'a:p1:10 a:p2:20 b:p3:30 a:abort b:commit a:p1:11 a:commit b:p4:40 b:abort';
    const program = fileURLToPath(new URL('Transactions.java', import.meta.url));
    await kafkaTool(program, [brokers.join(), topic.name, ...steps.split(' ')]);
    await drain();

    expect(handled).toEqual(['plain:0', 'p3:30', 'p1:11']);
    expect(outcomes).toEqual(['done', 'aborted', 'aborted', 'done', 'done', 'aborted']);
    await notes.put(topic.name, false);
    expect(await notes.get(topic.name)).toBe(true);

    const catalog = { topics: [topic], handlers: [{ consumer }], archives: [] };
    const operator = directOperator(liveApplication(catalog as never, log));
    expect(await runAudit(operator, { consumer: group, since: 0 })).toMatchObject({
      counts: { done: 3, aborted: 3, unaccounted: 0 },
      passed: true,
    });
    const { sightings } = await operator.call('trace', { id: 'p1', since: 0 });
    expect(sightings.map(({ fates }) => fates[0]?.state)).toEqual(['aborted', 'done']);
  }, 120_000);

  it('are undecided while open, as is all behind them, and a position outside the log is not aborted', async () => {
    const topic = uniqueName('payments');
    await log.createTopic({ name: topic, partitions: 1, config: {} });
    await log.append(topic, [record('before')]);
    expect(await log.usesTransactions(topic, [0])).toBe(false);

    const producer = new Kafka({ brokers: [...brokers], logLevel: logLevel.NOTHING }).producer({
      transactionalId: topic,
      createPartitioner: Partitioners.DefaultPartitioner,
      retry: { retries: 10, initialRetryTime: 100 },
    });
    await producer.connect();
    onTestFinished(() => producer.disconnect());
    const transaction = await producer.transaction();
    // Larger than one read, so that the second starts in the middle of the transaction.
    for (const value of ['x', 'y'])
      await transaction.send({ topic, messages: [{ value: value.repeat(200_000) }] });
    await log.append(topic, [record('behind')]);
    const records = await readAll(log, topic);
    expect(await log.usesTransactions(topic, [0])).toBe(true);
    expect((await sift(log, records)).undecided).toEqual(new Set(records.slice(1)));
    expect(valuesOf([...(await sift(log, records.slice(3))).undecided])).toEqual(['behind']);

    await transaction.abort();
    const offsetsAborted = async (some: typeof records) =>
      [...(await sift(log, some)).aborted].map(({ offset }) => offset);
    await expect.poll(() => offsetsAborted(records), { timeout: 30_000 }).toEqual([1, 2]);
    expect(await offsetsAborted(records.map((each) => ({ ...each, value: null })))).toEqual([1, 2]);

    const outside = [{ offset: 5 }, { offset: 99 }, { partition: 1 }, { topic: uniqueName('missing') }];
    for (const place of outside)
      expect((await log.readAborts({ topic, partition: 0, offset: 0, ...place }, 1)).next).toBe(Infinity);
  });
});
