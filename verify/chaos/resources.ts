import pg from 'pg';
import { dynamoClient, type DynamoClient } from '../../src/adapters/dynamodb/client.ts';
import { scanSignals } from '../../src/adapters/dynamodb/outbox-signals.ts';
import { scan } from '../../src/adapters/dynamodb/scan.ts';
import { ensureOutboxTable, ensureTable } from '../../src/adapters/dynamodb/table.ts';
import { dynamoWaiting } from '../../src/adapters/dynamodb/waiting.ts';
import { kafkaLog } from '../../src/adapters/kafka/log.ts';
import { kafkaSettings } from '../../src/adapters/kafka/settings.ts';
import { readLetter } from '../../src/dead-letters/format.ts';
import type { ConsumerDefinition } from '../../src/define/consumer.ts';
import { deadLetterTopic, subscriptionsOf } from '../../src/define/names.ts';
import { planTopics } from '../../src/define/plan.ts';
import { startLocalRelay } from '../../src/local/relay.ts';
import { setUpTopics } from '../../src/operate/setup.ts';
import type { Log, LogRecord } from '../../src/ports/log.ts';
import { schema } from '../../src/postgres/schema.ts';
import { allLines } from '../../src/waiting/directory.ts';
import { COMMITS_TABLE } from './app/entries.ts';
import type { Cluster } from './cluster.ts';
import type { Copy } from './history.ts';
import { narrate } from './supervise.ts';

/** It has no unique key, so that a second commit would show. */
const COMMITS_SQL = 'CREATE TABLE commits (id text, partition int, "offset" int, line serial)';

/** Points this process's producers and AWS clients at the proxies, makes the tables, and starts the relay. */
export async function setUpServices(cluster: Cluster): Promise<void> {
  Object.assign(process.env, cluster.proxied, { MILLRACE_KAFKA_SECRET: '', MILLRACE_KAFKA_CA_SECRET: '' });
  const client = dynamoClient({ timeoutMs: 30_000 });
  const outbox = cluster.direct.MILLRACE_OUTBOX!;
  await Promise.all([
    ensureTable(client, cluster.direct.MILLRACE_TABLE!),
    ensureTable(client, COMMITS_TABLE),
    ensureOutboxTable(client, outbox),
  ]);
  startLocalRelay({
    client: dynamoClient(),
    table: outbox,
    log: kafkaLog(kafkaSettings(process.env)),
    onParked: ({ id }, error) => narrate(`The relay parked ${id}: ${error}`),
    onFailure() {},
  });
}

/** A consumer's topics and tables. Kafka is reached around the proxies; DynamoDB is read only between faults. */
export class Resources {
  readonly consumer: ConsumerDefinition;
  readonly log: Log;
  readonly client: DynamoClient;
  readonly table: string;
  readonly outbox: string;

  private constructor(cluster: Cluster, consumer: ConsumerDefinition) {
    this.consumer = consumer;
    this.log = kafkaLog(kafkaSettings(cluster.direct));
    this.client = dynamoClient({ timeoutMs: 30_000 });
    this.table = cluster.direct.MILLRACE_TABLE!;
    this.outbox = cluster.direct.MILLRACE_OUTBOX!;
  }

  static async setUp(cluster: Cluster, consumer: ConsumerDefinition): Promise<Resources> {
    const resources = new Resources(cluster, consumer);
    await setUpTopics(resources.log, planTopics([], [consumer]));
    if (consumer.hasInbox) await query(schema + COMMITS_SQL);
    if (!(await resources.isReplicated(1))) throw new Error('The topic does not have three replicas.');
    return resources;
  }

  async partitions(): Promise<number> {
    return (await this.log.replicas(this.consumer.topic.name)).length;
  }

  /** Whether each partition has three replicas, with so many in sync. */
  async isReplicated(wanted = 3): Promise<boolean> {
    const partitions = await this.log.replicas(this.consumer.topic.name);
    return partitions.every(({ replicas, inSync }) => replicas === 3 && inSync >= wanted);
  }

  async lag(): Promise<number> {
    let lag = 0;
    for (const { group, topic } of subscriptionsOf(this.consumer)) {
      const committed = await this.log.committed(group, topic);
      for (const { partition, end } of await this.log.ranges(topic))
        lag += end - (committed.get(partition) ?? 0);
    }
    return lag;
  }

  /** The lines, and the records that wait in them. */
  async waiting(): Promise<{ lines: number; records: number }> {
    const total = { lines: 0, records: 0 };
    for await (const lines of allLines(dynamoWaiting(this.client, this.table), this.consumer.group)) {
      total.lines += lines.length;
      for (const { next, front } of lines) total.records += next - front.first;
    }
    return total;
  }

  async isDrained(): Promise<boolean> {
    const unsent = await scanSignals(this.client, this.outbox);
    return (
      unsent.length === 0 &&
      (await this.lag()) === 0 &&
      (await this.waiting()).lines === 0 &&
      (await this.lag()) === 0
    );
  }

  async commits(): Promise<Copy[]> {
    if (this.consumer.hasInbox) return query('SELECT id, partition, "offset" FROM commits ORDER BY line');
    const commits: Copy[] = [];
    for await (const item of scan(this.client, { TableName: COMMITS_TABLE })) {
      const [topic, id = '', partition, offset] = item.pk!.S!.split(' ');
      if (topic !== this.consumer.topic.name) continue;
      const copy = { id, partition: Number(partition), offset: Number(offset) };
      commits.push(...Array<Copy>(Number(item.commits!.N)).fill(copy));
    }
    return commits;
  }

  stored(): Promise<Copy[]> {
    return this.#copiesIn(this.consumer.topic.name, (record) => record);
  }

  letters(): Promise<Copy[]> {
    return this.#copiesIn(deadLetterTopic(this.consumer.group), (letter) => readLetter(letter).record);
  }

  async #copiesIn(topic: string, originalOf: (record: LogRecord) => LogRecord): Promise<Copy[]> {
    const copies: Copy[] = [];
    for (const range of await this.log.ranges(topic)) {
      for (let next = 0; next < range.end;) {
        const page = await this.log.read({ topic, partition: range.partition, offset: next });
        for (const { value, partition, offset } of page.records.map(originalOf))
          copies.push({ id: (JSON.parse(String(value)) as { bizId: string }).bizId, partition, offset });
        next = page.next;
      }
    }
    return copies;
  }
}

async function query(sql: string): Promise<Copy[]> {
  const client = new pg.Client(process.env.DATABASE_URL);
  await client.connect();
  const { rows } = await client.query<Copy>(sql).finally(() => client.end());
  return rows;
}
