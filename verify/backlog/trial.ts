import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { promisify } from 'node:util';
import type { Consumer } from 'millrace';
import type { Server } from '../../bench/server.ts';
import { dynamoClient } from '../../src/adapters/dynamodb/client.ts';
import { ensureOutboxTable, ensureTable } from '../../src/adapters/dynamodb/table.ts';
import { dynamoWaiting } from '../../src/adapters/dynamodb/waiting.ts';
import { bundle, siblingModule } from '../../src/build/bundle.ts';
import { chunks } from '../../src/collections.ts';
import { retryTopic, subscriptionsOf } from '../../src/define/names.ts';
import { planTopics } from '../../src/define/plan.ts';
import { describeError } from '../../src/errors.ts';
import { ProcessFunction } from '../../src/local/process-function.ts';
import { scratchFolder } from '../../src/local/scratch.ts';
import { Trigger } from '../../src/local/trigger.ts';
import { pendingLetters } from '../../src/operate/letters/pending.ts';
import { setUpTopics } from '../../src/operate/setup.ts';
import type { Log } from '../../src/ports/log.ts';
import type { Line } from '../../src/ports/waiting.ts';
import { encode } from '../../src/publish/outgoing.ts';
import { allLines } from '../../src/waiting/directory.ts';
import type { Defer } from '../support/bounded.ts';
import { consumerOf } from './app.ts';
import type { Usage } from './growth.ts';
import { Order, type Payment } from './order.ts';
import type { ProcessUsage } from './probe.ts';

const APPEND_BATCH = 2_000;
/** A batch that opens a line waits a second, so default batches would take 100 s to hold 10,000 keys. */
const HOLD_BATCH = 1_000;

const sibling = (name: string): string => siblingModule(import.meta.url, name);
const built = (name: string): string => bundle(sibling(name), scratchFolder()).file;
const BUNDLES = { worker: built('../../src/local/worker'), probe: built('probe'), app: built('app') };

export interface Site {
  readonly log: Log;
  readonly server: Server;
  readonly defer: Defer;
}

/** One backlog, on topics and tables of its own. Call its steps in their order here. A step rejects on any fault. */
export class Trial {
  readonly #site: Site;
  readonly #keys: number;
  readonly #records: number;
  readonly #name = `backlog-${randomUUID()}`;
  readonly #outbox = `${this.#name}-outbox`;
  readonly #env = { BACKLOG_TOPIC: this.#name, MILLRACE_TABLE: this.#name, MILLRACE_OUTBOX: this.#outbox };
  readonly #consumer: Consumer['definition'] = consumerOf(this.#name).definition;
  readonly #client = dynamoClient({ timeoutMs: 60_000 });
  readonly #store = dynamoWaiting(this.#client, this.#name);
  readonly #order = new Order();
  #lines: Line[] = [];

  constructor(site: Site, keys: number, records: number) {
    this.#site = site;
    this.#keys = keys;
    this.#records = records;
  }

  /** Dead-letters each key's first record. */
  async hold(): Promise<void> {
    const { log, defer } = this.#site;
    const planned = planTopics([this.#consumer.topic], [this.#consumer]);
    await setUpTopics(log, planned);
    await ensureTable(this.#client, this.#name);
    await ensureOutboxTable(this.#client, this.#outbox);
    defer(async () => {
      for (const { name } of planned) await log.deleteTopic(name);
      for (const TableName of [this.#name, this.#outbox])
        await this.#client.send('DeleteTable', { TableName });
    });
    await this.#publish(0, this.#keys);
    await this.#consume(this.#name, { batchSize: HOLD_BATCH });
  }

  /** The keys take turns, so with many keys no batch has two records of one. */
  async queue(): Promise<Usage> {
    await this.#publish(this.#keys, this.#records);
    const usage = await this.#consume(this.#name);
    this.#lines = await this.#readLines();
    const held = this.#lines.filter(({ front }) => front.hold);
    const queued = held.reduce((sum, { front, next }) => sum + next - front.first, 0);
    expectCounts({
      'held keys': [held.length, this.#keys],
      'queued records': [queued, this.#records],
      'payments that ran behind a dead letter': [this.#order.count, 0],
    });
    return usage;
  }

  async release(): Promise<Usage> {
    const { group } = this.#consumer;
    const cli = ['--import', 'tsx', sibling('../../src/cli/main'), 'dlq', 'replay', group, '--yes'];
    await promisify(execFile)(process.execPath, [...cli, '--handlers', sibling('app')], {
      env: { ...process.env, ...this.#env },
      maxBuffer: Infinity,
    });
    const usage = await this.#consume(retryTopic(group), { env: { BACKLOG_MENDED: 'true' } });
    const faults = this.#order.faults(this.#keys + this.#records);
    if (faults.length > 0) throw new Error(faults.join(' '));
    await this.#expectNothingLeft();
    return usage;
  }

  async #publish(first: number, count: number): Promise<void> {
    const payments = Array.from({ length: count }, (_, index): Payment => {
      return { account: (first + index) % this.#keys, sequence: Math.floor((first + index) / this.#keys) };
    });
    for (const some of chunks(payments, APPEND_BATCH)) {
      const messages = some.map((payment) => {
        const key = `account-${payment.account}`;
        return encode(
          this.#consumer.topic,
          payment,
          { key, bizId: `${key}/${payment.sequence}` },
          Date.now(),
        );
      });
      const records = (await Promise.all(messages)).map(({ record }) => record);
      await this.#site.log.append(this.#name, records);
    }
  }

  /** Has a new process take the topic to its end. */
  async #consume(
    topic: string,
    { batchSize = this.#consumer.batchSize, env }: { batchSize?: number; env?: NodeJS.ProcessEnv } = {},
  ): Promise<Usage> {
    const { log, server, defer } = this.#site;
    const subscription = subscriptionsOf(this.#consumer).find((each) => each.topic === topic)!;
    let requests = 0;
    const running = new ProcessFunction({
      name: subscription.group,
      worker: BUNDLES.worker,
      bundle: BUNDLES.probe,
      exportName: 'handler',
      timeoutMs: this.#consumer.functionTimeoutMs,
      env: { ...process.env, ...this.#env, ...env, BACKLOG_BUNDLE: BUNDLES.app },
      onLine: (line) => {
        this.#order.read(line);
        requests += Number(/"DynamoDBRequests":(\d+)/.exec(line)?.[1] ?? 0);
      },
    });
    defer(() => running.stop());
    const trigger = new Trigger({
      log,
      subscription,
      batchSize,
      partialResponses: false,
      bootstrapServers: process.env.MILLRACE_BROKERS ?? '',
      invoke: (event) => running.invoke(event),
    });
    const measure = (): Promise<ProcessUsage> => running.invoke('measure') as Promise<ProcessUsage>;

    const before = await measure();
    const [startedAt, serverBefore] = [performance.now(), server.cpuMs()];
    // An invocation sends its signals before it is acknowledged, so an idle trigger has nothing more to come.
    for (let delivery; (delivery = await trigger.deliver()).kind !== 'idle';)
      if ('error' in delivery) console.error(`A batch comes again: ${describeError(delivery.error)}`);
    const [tookMs, serverMs] = [performance.now() - startedAt, server.cpuMs() - serverBefore];
    const { cpuMs, peakKb, bytes } = await measure();
    await running.stop();
    return {
      seconds: tookMs / 1000,
      'CPU s': (cpuMs - before.cpuMs) / 1000,
      'server CPU s': serverMs / 1000,
      'peak MB': peakKb / 1024,
      requests,
      'MB moved': bytes / 2 ** 20,
    };
  }

  async #readLines(): Promise<Line[]> {
    const lines: Line[] = [];
    for await (const some of allLines(this.#store, this.#consumer.group)) lines.push(...some);
    return lines;
  }

  async #expectNothingLeft(): Promise<void> {
    let entries = 0;
    for (const line of this.#lines)
      entries += (await this.#store.readEntries(line, line.front.first, line.next, Infinity)).entries.length;
    const { Count = NaN } = await this.#client.send('Scan', { TableName: this.#outbox });
    expectCounts({
      'lines left': [(await this.#store.readLines(this.#lines.map(({ id }) => id))).length, 0],
      'entries left': [entries, 0],
      'signals left in the outbox': [Count, 0],
      'dead letters left': [(await pendingLetters(this.#site.log, this.#consumer)).length, 0],
    });
  }
}

function expectCounts(counts: Record<string, readonly [found: number, expected: number]>): void {
  for (const [what, [found, expected]] of Object.entries(counts))
    if (found !== expected) throw new Error(`Found ${found} ${what}, and not ${expected}.`);
}
