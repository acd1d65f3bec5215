import { defineTopic, outboxWrites, outgoing, type Publication } from 'millrace';
import { afterAll, beforeAll, expect, it, vi } from 'vitest';
import { dynamoClient } from '../../src/adapters/dynamodb/client.ts';
import { kafkaLog } from '../../src/adapters/kafka/log.ts';
import { kafkaSettings } from '../../src/adapters/kafka/settings.ts';
import { jsonLines, millrace, startMillrace } from '../support/cli.ts';
import { deferringApp, DELAY_MS } from '../support/deferring-app.ts';
import { paymentsApp } from '../support/deploy/payments.ts';
import { readAll } from '../support/records.ts';
import { describeWithServices, uniqueName } from '../support/services.ts';
import { startWorker } from '../support/workerd.ts';

describeWithServices('the outbox under millrace dev', ({ brokers, endpoint }) => {
  const { handlers, topic, topics, effects } = deferringApp();
  const jobs = defineTopic({ name: topic });
  const table = uniqueName('outbox');
  const client = dynamoClient();
  const log = kafkaLog(kafkaSettings(process.env));
  const soon = { timeout: 60_000 };
  let dev: ReturnType<typeof startMillrace>;

  async function commit(messages: Publication[], own: object[] = []) {
    const TransactItems = [...own, ...(await outboxWrites(messages, { table }))];
    await client.send('TransactWriteItems', { TransactItems });
  }

  beforeAll(async () => {
    dev = startMillrace(['dev', '--handlers', handlers, '--outbox', table]);
    await vi.waitFor(() => expect(dev.output.stderr).toContain('Running 1 consumer'), soon);
  });
  afterAll(async () => {
    dev?.child.kill('SIGKILL');
    await log.close();
    await client.send('DeleteTable', { TableName: table });
  });

  it("delays a handler's message, and retries a record later with its key's next one behind it", async () => {
    await commit([
      outgoing(jobs, 'flaky', { bizId: 'first', key: 'k' }),
      outgoing(jobs, 'fine', { bizId: 'second', key: 'k' }),
      outgoing(jobs, 'remind', { bizId: 'order' }),
    ]);
    await expect.poll(() => effects('second', 'reminder'), soon).toHaveLength(2);
    const [failure, retry, ...rest] = effects('first', 'second');
    expect([failure, retry, ...rest]).toMatchObject([
      { bizId: 'first', event: 'failed' },
      { bizId: 'first', event: 'handled' },
      { bizId: 'second', event: 'handled' },
    ]);
    expect(retry!.at - failure!.at).toBeGreaterThanOrEqual(DELAY_MS);
    expect(effects('reminder')[0]!.at - effects('order')[0]!.at).toBeGreaterThanOrEqual(DELAY_MS);
  });

  it("sends a transaction's messages, a large one too, only if it commits", async () => {
    const Key = { pk: { S: 'no such account' } };
    const check = {
      ConditionCheck: { TableName: 'millrace', Key, ConditionExpression: 'attribute_exists(pk)' },
    };
    await expect(commit([outgoing(jobs, 'a', { bizId: 'cancelled', key: 't' })], [check])).rejects.toThrow(
      /cancel/i,
    );
    await commit([outgoing(jobs, '!'.repeat(400_000), { bizId: 'large', key: 't' })]);
    await expect.poll(() => effects('cancelled', 'large'), soon).toMatchObject([{ length: 400_000 }]);
  });

  it('handles what a worker in workerd publishes, with the same topics.ts', async () => {
    const worker = `
      import { createProducer } from 'millrace/edge';
      import { jobs } from './topics.ts';
      const producer = createProducer({
        credentials: { accessKeyId: 'local', secretAccessKey: 'local' },
        region: 'us-east-1', outbox: '${table}', endpoint: '${endpoint}',
      });
      export default {
        async fetch(request) {
          const { bizId, payload } = await request.json();
          const result = await producer.publish(jobs, payload, { bizId }).catch(({ name }) => ({ name }));
          return Response.json({ ...result, node: typeof Buffer + ' ' + typeof process });
        },
      };`;
    const url = await startWorker({ 'topics.ts': topics, 'worker.ts': worker }, endpoint);
    const post = async (bizId: string, payload: unknown) =>
      (await fetch(url, { method: 'POST', body: JSON.stringify({ bizId, payload }) })).json();

    expect(await post('edge-0', 5)).toMatchObject({ name: 'InvalidMessageError' });
    // This is base64 for a JSON object, so the worker has to wrap it for it to arrive as text.
    expect(await post('edge-1', 'eyJhIjoxfQ==')).toEqual({
      status: 'deferred',
      bizId: 'edge-1',
      msgId: expect.any(String),
      node: 'undefined undefined',
    });
    await post('edge-2', '!'.repeat(400_000));
    await expect
      .poll(() => effects('edge-0', 'edge-1', 'edge-2').map(({ length }) => length), soon)
      .toEqual(expect.arrayContaining([12, 400_000]));
  });

  it('parks a message for a missing topic, and sends it once it is released', async () => {
    const name = uniqueName('late');
    const outbox = (...args: string[]) => millrace(['outbox', ...args, '--outbox', table, '--json']);
    await commit([outgoing(defineTopic({ name }), 'kept', { bizId: 'parked', key: 'k' })]);
    await expect.poll(() => dev.output.stderr, soon).toContain('Parked');
    const parked = jsonLines((await outbox('list')).stdout);
    expect(parked).toMatchObject([
      { topic: name, key: 'k', value: expect.stringContaining('kept'), error: expect.stringContaining(name) },
    ]);

    await log.createTopic({ name, partitions: 1, config: {} });
    expect(await outbox('release', parked[0].id, 'mistyped', '--yes')).toMatchObject({
      code: 1,
      stdout: '{"released":1}\n',
      stderr: expect.stringContaining('Not parked: mistyped.'),
    });
    await expect.poll(() => readAll(log, name), soon).toHaveLength(1);
  });

  it('runs a message again after a pause, a rewind with --reprocess and a resume', async () => {
    const run = async (command: string, ...args: string[]) => {
      const { code, stderr } = await millrace([command, 'work', ...args, '--handlers', handlers, '--yes']);
      expect(code, stderr).toBe(0);
    };
    const offsetsRead = async () =>
      [...(await log.committed(`shop.${topic}.work`, topic)).values()].reduce((a, b) => a + b);
    const offsetsWritten = async () => (await log.ranges(topic)).reduce((sum, { end }) => sum + end, 0);
    const since = new Date().toISOString();
    await commit([outgoing(jobs, 'fine', { bizId: 'again' })]);
    await expect.poll(() => effects('again'), soon).toHaveLength(1);
    await expect.poll(offsetsRead, soon).toBe(await offsetsWritten());

    await run('pause');
    await run('rewind', '--to-time', since, '--reprocess');
    expect(effects('again')).toHaveLength(1);
    await run('resume');
    await expect.poll(() => effects('again'), soon).toHaveLength(2);
  });

  it('stops on Ctrl-C', async () => {
    dev.child.kill('SIGINT');
    expect((await dev.ended).code).toBe(0);
  });

  it('is required of a named cluster only by a consumer that needs it', async () => {
    const setUp = (folder: string) =>
      millrace(['setup', '--handlers', folder, '--brokers', brokers.join()], {
        env: { MILLRACE_OUTBOX: '' },
      });
    expect(await Promise.all([setUp(handlers), setUp(paymentsApp().handlers)])).toMatchObject([
      { code: 1, stderr: expect.stringMatching(/has retryLater.*--outbox/) },
      { code: 0 },
    ]);
  });
});
