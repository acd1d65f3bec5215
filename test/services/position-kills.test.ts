import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { sendAll } from '../../demo/send-all.ts';
import { dynamoClient } from '../../src/adapters/dynamodb/client.ts';
import { ensureOutboxTable, ensureTable } from '../../src/adapters/dynamodb/table.ts';
import { kafkaLog } from '../../src/adapters/kafka/log.ts';
import { kafkaSettings } from '../../src/adapters/kafka/settings.ts';
import { bundle } from '../../src/build/bundle.ts';
import { loadCatalog } from '../../src/build/catalog.ts';
import { groupBy } from '../../src/collections.ts';
import { planTopics } from '../../src/define/plan.ts';
import { ProcessFunction } from '../../src/local/process-function.ts';
import { Trigger } from '../../src/local/trigger.ts';
import { pendingLetters } from '../../src/operate/letters/pending.ts';
import { setUpTopics } from '../../src/operate/setup.ts';
import { toOutgoing } from '../../src/publish/outgoing.ts';
import { root, writeFiles } from '../support/cli.ts';
import { describeWithServices, uniqueName } from '../support/services.ts';

/** As an invocation's nth write to DynamoDB leaves or is answered, or after its nth message. */
type Kill = [moment: 'request' | 'response' | 'message', nth: number];

const DOOMED_HANDLER = `
  import { subscribe } from 'node:diagnostics_channel';
  import { handler as rows } from './rows.ts';
  const now = Date.now;
  const die = () => process.kill(process.pid, 'SIGKILL');
  let [moment, left] = [];
  subscribe('http.client.request.start', ({ request }) => {
    if (moment === 'message' || /Get/.test(request.getHeader('x-amz-target')) || --left !== 0) return;
    if (moment === 'response') request.prependListener('response', die);
    else setImmediate(die);
  });
  globalThis.handled = () => moment === 'message' && --left === 0 && die();
  export const handler = rows.before(({ event: { killsLeft, kill = [] }, context }) => {
    // Each new process starts two minutes further on, so that the test need not sit out the leases.
    Date.now = () => now() - killsLeft * 120_000;
    context.getRemainingTimeInMillis = () => 60_000;
    [moment, left] = kill;
  });`;

/** They cross the edge of a block in both partitions. */
const ids = [...Array(600).keys()];
const keyOf = (id: number) => `key-${id % 30}`;
const byKey = (some: readonly number[]) => new Map(groupBy(some, keyOf));

/** Consumes `ids` with one kill in each of the first batches, and then reads them all again in other batches. */
async function consumeWithKills(handler: string, kills: readonly Kill[]) {
  const name = uniqueName('rows');
  const folder = writeFiles({
    'rows.ts': `
      import { appendFileSync } from 'node:fs';
      import { defineConsumer, defineTopic } from 'millrace';
      const note = (bizId) => (appendFileSync(process.env.CALLS, bizId + ' '), globalThis.handled());
      export const handler = defineConsumer({
        app: 'shop', scene: 'load', topic: defineTopic({ name: '${name}', partitions: 2 }),
        dedup: { by: 'position' },
        ${handler}
      });`,
    'doomed.ts': DOOMED_HANDLER,
  });
  const consumer = (await loadCatalog(join(folder, 'rows.ts'))).handlers[0]!.consumer.definition;
  const log = kafkaLog(kafkaSettings(process.env));
  const client = dynamoClient();
  const tables = { MILLRACE_TABLE: `${name}-claims`, MILLRACE_OUTBOX: `${name}-outbox`, ROWS_TABLE: name };
  const loader = new ProcessFunction({
    name: consumer.group,
    worker: bundle(join(root, 'src/local/worker.ts'), join(folder, 'worker')).file,
    bundle: bundle(join(folder, 'doomed.ts'), join(folder, 'bundle')).file,
    exportName: 'handler',
    timeoutMs: consumer.functionTimeoutMs,
    env: {
      ...process.env,
      ...tables,
      CALLS: join(folder, 'calls'),
      NODE_COMPILE_CACHE: join(folder, 'cache'),
    },
    onLine() {},
  });
  onTestFinished(async () => {
    await loader.stop();
    for (const TableName of Object.values(tables)) await client.send('DeleteTable', { TableName });
    await log.close();
  });
  await Promise.all([
    ensureTable(client, tables.MILLRACE_TABLE),
    ensureOutboxTable(client, tables.MILLRACE_OUTBOX),
    ensureTable(client, tables.ROWS_TABLE),
    setUpTopics(log, planTopics([], [consumer])),
  ]);
  await sendAll(
    log,
    ids.map((id) => toOutgoing(consumer.topic, {}, { bizId: id, key: keyOf(id) }, Date.now())),
  );

  let killsLeft = kills.length;
  async function drain(group: string, batchSize: number) {
    let isFresh = true;
    const trigger = new Trigger({
      log,
      subscription: { lane: 'normal', topic: name, group },
      invoke: (event) =>
        loader.invoke({ ...event, killsLeft, kill: isFresh ? kills[kills.length - killsLeft] : undefined }),
      batchSize,
      partialResponses: false,
      bootstrapServers: process.env.MILLRACE_BROKERS!,
    });
    for (;;) {
      const delivery = await trigger.deliver();
      if (delivery.kind === 'idle') return;
      isFresh = delivery.kind === 'acknowledged';
      if (delivery.kind !== 'handed-back') continue;
      if (String(delivery.error).includes('SIGKILL')) killsLeft--;
      else if (!String(delivery.error).includes('HandedBackError')) throw delivery.error;
    }
  }
  const readCalls = () => readFileSync(join(folder, 'calls'), 'utf8').trim().split(' ').map(Number);

  await drain(consumer.group, 40);
  const calls = readCalls();
  await drain(`${consumer.group}.again`, 170);
  expect({ killsLeft, letters: await pendingLetters(log, consumer) }).toEqual({ killsLeft: 0, letters: [] });
  expect(readCalls()).toEqual(calls);
  const { Items = [] } = await client.send('Scan', { TableName: tables.ROWS_TABLE });
  return { calls, rows: new Map(Items.map(({ pk, ids }) => [pk!.S, ids!.L!.map(({ S }) => Number(S))])) };
}

describeWithServices('dedup by position under SIGKILL', () => {
  it("loses none of a batch's messages, and keeps each key in order", async () => {
    const { calls } = await consumeWithKills(
      'handleBatch(messages) { for (const { bizId } of messages) note(bizId); }',
      [
        ['request', 1],
        ['response', 1],
        ['message', 1],
        ['message', 25],
        ['message', 40],
        ['request', 2],
        ['response', 2],
      ],
    );
    // A killed call is made again, so both the first and the last time of each must be in order.
    expect(byKey([...new Set(calls)])).toEqual(byKey(ids));
    expect(byKey([...new Set(calls.toReversed())].reverse())).toEqual(byKey(ids));
  });

  it('commits each transaction once, in the order of its key', async () => {
    const { rows } = await consumeWithKills(
      `async handle({ bizId }, { transact }) {
        await transact([{ Update: {
          TableName: process.env.ROWS_TABLE,
          Key: { pk: { S: 'key-' + (bizId % 30) } },
          UpdateExpression: 'SET ids = list_append(if_not_exists(ids, :none), :id)',
          ExpressionAttributeValues: { ':none': { L: [] }, ':id': { L: [{ S: bizId }] } },
        } }]);
        note(bizId);
      }`,
      [
        ['response', 1],
        ['response', 5],
        ['message', 1],
        ['request', 25],
        ['response', 40],
        ['request', 60],
        ['message', 40],
      ],
    );
    expect(rows).toEqual(byKey(ids));
  });
});
