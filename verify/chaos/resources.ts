import { dynamoClient, type DynamoClient } from '../../src/adapters/dynamodb/client.ts';
import { scanSignals } from '../../src/adapters/dynamodb/outbox-signals.ts';
import { scan } from '../../src/adapters/dynamodb/scan.ts';
import { ensureOutboxTable, ensureTable } from '../../src/adapters/dynamodb/table.ts';
import { dynamoWaiting } from '../../src/adapters/dynamodb/waiting.ts';
import { kafkaLog } from '../../src/adapters/kafka/log.ts';
import { kafkaSettings } from '../../src/adapters/kafka/settings.ts';
import type { ConsumerDefinition } from '../../src/define/consumer.ts';
import { subscriptionsOf } from '../../src/define/names.ts';
import { planTopics } from '../../src/define/plan.ts';
import { startLocalRelay } from '../../src/local/relay.ts';
import { setUpTopics } from '../../src/operate/setup.ts';
import type { Log } from '../../src/ports/log.ts';
import { allLines } from '../../src/waiting/directory.ts';
import { COMMITS_TABLE } from './app/ledger.ts';
import type { Cluster } from './cluster.ts';
import { narrate } from './supervise.ts';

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

  /** Also points this process's producers and AWS clients at the proxies, and starts the relay behind them. */
  static async setUp(cluster: Cluster, consumer: ConsumerDefinition): Promise<Resources> {
    Object.assign(process.env, cluster.proxied, { MILLRACE_KAFKA_SECRET: '', MILLRACE_KAFKA_CA_SECRET: '' });
    const resources = new Resources(cluster, consumer);
    await Promise.all([
      setUpTopics(resources.log, planTopics([], [consumer])),
      ensureTable(resources.client, resources.table),
      ensureTable(resources.client, COMMITS_TABLE),
      ensureOutboxTable(resources.client, resources.outbox),
    ]);
    if (!(await resources.isReplicated(1))) throw new Error('The topic does not have three replicas.');
    startLocalRelay({
      client: dynamoClient(),
      table: resources.outbox,
      log: kafkaLog(kafkaSettings(process.env)),
      onParked: ({ id }, error) => narrate(`The relay parked ${id}: ${error}`),
      onFailure() {},
    });
    return resources;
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

  async commits(): Promise<Map<string, number>> {
    const commits = new Map<string, number>();
    for await (const item of scan(this.client, { TableName: COMMITS_TABLE }))
      commits.set(item.pk!.S!, Number(item.commits!.N));
    return commits;
  }

  letters(): Promise<string[]> {
    return this.idsIn(`${this.consumer.group}.dlq`);
  }

  /** The id in each of a topic's records. */
  async idsIn(topic: string): Promise<string[]> {
    const ids: string[] = [];
    for (const { partition, end } of await this.log.ranges(topic)) {
      for (let offset = 0; offset < end;) {
        const { records, next } = await this.log.read({ topic, partition, offset });
        for (const { value } of records) ids.push((JSON.parse(String(value)) as { bizId: string }).bizId);
        offset = next;
      }
    }
    return ids;
  }
}
