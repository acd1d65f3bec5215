import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, it, onTestFinished } from 'vitest';
import { dynamoClient } from '../../src/adapters/dynamodb/client.ts';
import { dynamoOutbox } from '../../src/adapters/dynamodb/outbox.ts';
import { ensureOutboxTable, ensureTable } from '../../src/adapters/dynamodb/table.ts';
import { kafkaLog } from '../../src/adapters/kafka/log.ts';
import { kafkaSettings } from '../../src/adapters/kafka/settings.ts';
import { deadLetterTopic } from '../../src/define/names.ts';
import { planTopics } from '../../src/define/plan.ts';
import { bundle } from '../../src/build/bundle.ts';
import { loadCatalog } from '../../src/build/catalog.ts';
import { ProcessFunction } from '../../src/local/process-function.ts';
import { Trigger } from '../../src/local/trigger.ts';
import { setUpTopics } from '../../src/operate/setup.ts';
import { OUTBOX_SHARDS } from '../../src/ports/outbox.ts';
import { toOutgoing } from '../../src/publish/outgoing.ts';
import { drainShard } from '../../src/publish/relay.ts';
import { sendAll } from '../../demo/send-all.ts';
import { root, writeFiles } from '../support/cli.ts';
import { readAll } from '../support/records.ts';
import { describeWithServices, uniqueName } from '../support/services.ts';

const KILLS = 50;
const OPENING_CENTS = 1_000;
const ACCOUNTS = ['ann', 'bob', 'cai', 'dee', 'eli', 'fay'];

const transfers = fc
  .sample(fc.noBias(fc.tuple(fc.nat(5), fc.integer({ min: 1, max: 5 }), fc.integer({ min: 1, max: 600 }))), {
    seed: 1,
    numRuns: 1_000,
  })
  .map(([from, step, cents], index) => ({
    id: `t${index}`,
    from: ACCOUNTS[from]!,
    to: ACCOUNTS[(from + step) % 6]!,
    cents,
  }));
type Transfer = (typeof transfers)[number];

/** Each process dies at its nth request to DynamoDB: as it leaves, or as the answer comes. */
const kills = fc.sample(
  fc.noBias(fc.tuple(fc.integer({ min: 1, max: 30 }), fc.constantFrom('request', 'response'))),
  {
    seed: 2,
    numRuns: KILLS,
  },
);

const DOOMED_HANDLER = `
  import { subscribe } from 'node:diagnostics_channel';
  import { handler as transfer } from './transfer.ts';
  const now = Date.now;
  let requests = 0;
  export const handler = transfer.before(({ event: { life, kill }, context }) => {
    // Each new process starts two minutes further on, so that the test need not sit out the leases.
    // The last reaches the present, as Kafka refuses a timestamp from the future.
    Date.now = () => now() + (life - ${KILLS}) * 120_000;
    context.getRemainingTimeInMillis = () => 60_000;
    if (!kill || requests > 0) return;
    subscribe('http.client.request.start', ({ request }) => {
      if (++requests < kill[0]) return;
      const die = () => process.kill(process.pid, 'SIGKILL');
      if (kill[1] === 'response') request.prependListener('response', die);
      else setImmediate(die);
    });
  });`;

describeWithServices('the bank example', () => {
  it(`keeps its total exact while its process is killed ${KILLS} times`, async () => {
    // The topics have other names, as the broker outlives a run. A transfer that is killed often enough becomes a
    // dead letter, and must not hold its account: nobody is here to replay it.
    const prefix = uniqueName('bank');
    const example = (name: string) => readFileSync(join(root, 'examples/bank', name), 'utf8');
    const folder = writeFiles({
      'topics.ts': example('topics.ts').replaceAll("name: '", `partitions: 2, name: '${prefix}-`),
      'transfer.ts': example('transfer.ts').replace("app: 'bank',", "$& onDeadLetter: 'continue',"),
      'doomed.ts': DOOMED_HANDLER,
    });
    const consumer = (await loadCatalog(join(folder, 'transfer.ts'))).handlers[0]!.consumer.definition;
    const log = kafkaLog(kafkaSettings(process.env));
    const client = dynamoClient();
    const tables = {
      MILLRACE_TABLE: `${prefix}-claims`,
      MILLRACE_OUTBOX: `${prefix}-outbox`,
      ACCOUNTS_TABLE: prefix,
    };
    const bank = new ProcessFunction({
      name: consumer.group,
      worker: bundle(join(root, 'src/local/worker.ts'), join(folder, 'worker')).file,
      bundle: bundle(join(folder, 'doomed.ts'), join(folder, 'bundle')).file,
      exportName: 'handler',
      timeoutMs: consumer.functionTimeoutMs,
      env: { ...process.env, ...tables, NODE_COMPILE_CACHE: join(folder, 'cache') },
      onLine() {},
    });
    const topics = planTopics(consumer.publishes!, [consumer]);
    onTestFinished(async () => {
      await bank.stop();
      for (const TableName of Object.values(tables)) await client.send('DeleteTable', { TableName });
      await log.close();
    });
    await Promise.all([
      ensureTable(client, tables.MILLRACE_TABLE),
      ensureOutboxTable(client, tables.MILLRACE_OUTBOX),
      ensureTable(client, tables.ACCOUNTS_TABLE),
      setUpTopics(log, topics),
    ]);
    for (const account of ACCOUNTS) {
      const Item = { pk: { S: account }, balance: { N: String(OPENING_CENTS) } };
      await client.send('PutItem', { TableName: tables.ACCOUNTS_TABLE, Item });
    }
    const requested: Transfer[] = [];
    async function requestMore() {
      const some = transfers.slice(requested.length, requested.length + 20);
      requested.push(...some);
      const withCopies = [...some, some[3]!, some[17]!];
      await sendAll(
        log,
        withCopies.map((transfer) =>
          toOutgoing(consumer.topic, transfer, { bizId: transfer.id, key: transfer.from }, Date.now()),
        ),
      );
    }

    let life = 0;
    const trigger = new Trigger({
      log,
      subscription: { lane: 'normal', topic: consumer.topic.name, group: consumer.group },
      invoke: (event) => bank.invoke({ ...event, life, kill: kills[life] }),
      batchSize: 12,
      partialResponses: false,
      bootstrapServers: process.env.MILLRACE_BROKERS!,
    });
    for (;;) {
      const delivery = await trigger.deliver();
      if (delivery.kind === 'idle' && life === KILLS) break;
      if (delivery.kind === 'idle') await requestMore();
      if (delivery.kind !== 'handed-back') continue;
      if (String(delivery.error).includes('SIGKILL')) life++;
      else if (!String(delivery.error).includes('HandedBackError')) throw delivery.error;
    }
    const outbox = dynamoOutbox(client, tables.MILLRACE_OUTBOX);
    await Promise.all(
      Array.from({ length: OUTBOX_SHARDS }, (_, shard) => drainShard({ outbox, log, clock: Date }, shard)),
    );

    const transfersIn = async (topic: string) =>
      (await readAll(log, topic)).map(({ value }) => JSON.parse(String(value)).payload as Transfer);
    const made = await transfersIn(`${prefix}-transfer-made`);
    const declined = await transfersIn(`${prefix}-transfer-declined`);
    const dead = new Set((await transfersIn(deadLetterTopic(consumer.group))).map(({ id }) => id));
    const { Items = [] } = await client.send('Scan', { TableName: tables.ACCOUNTS_TABLE });
    const balances = new Map(Items.map(({ pk, balance }) => [pk!.S!, Number(balance!.N)]));
    console.info(
      `${life} kills: ${made.length} transfers made, ${declined.length} declined, ${dead.size} dead-lettered`,
    );

    expect([...balances.values()].reduce((sum, cents) => sum + cents)).toBe(ACCOUNTS.length * OPENING_CENTS);
    expect(Math.min(...balances.values())).toBeGreaterThanOrEqual(0);

    const announced = new Map([...made, ...declined].map((transfer) => [transfer.id, transfer]));
    expect(announced.size).toBe(made.length + declined.length);
    expect(announced).toEqual(
      new Map(
        requested
          .filter(({ id }) => announced.has(id) || !dead.has(id))
          .map((transfer) => [transfer.id, transfer]),
      ),
    );
    expect(Math.min(made.length, declined.length)).toBeGreaterThan(dead.size);

    const expected = new Map(ACCOUNTS.map((account) => [account, OPENING_CENTS]));
    for (const { from, to, cents } of made) {
      expected.set(from, expected.get(from)! - cents).set(to, expected.get(to)! + cents);
    }
    expect(balances).toEqual(expected);
  });
});
