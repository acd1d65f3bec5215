import { execFile } from 'node:child_process';
import { appendFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { dynamoClient } from '../../src/adapters/dynamodb/client.ts';
import { dynamoControls } from '../../src/adapters/dynamodb/controls.ts';
import { dynamoWaiting } from '../../src/adapters/dynamodb/waiting.ts';
import { subscriptionsOf, type Subscription } from '../../src/define/names.ts';
import { planTopics } from '../../src/define/plan.ts';
import { describeError } from '../../src/errors.ts';
import { siblingModule } from '../../src/build/bundle.ts';
import type { Catalog } from '../../src/build/catalog.ts';
import { Deployment } from '../../src/local/deployment.ts';
import { startLocalRelay } from '../../src/local/relay.ts';
import { runKafkaTool, servicesEnvironment } from '../../src/local/services/index.ts';
import type { Log } from '../../src/ports/log.ts';
import { allLines } from '../../src/waiting/directory.ts';
import type { Defer } from '../support/bounded.ts';
import type { DynamoGate } from '../support/dynamo-gate.ts';
import type { SideName } from './count.ts';

export const HANDLERS = siblingModule(import.meta.url, 'app/shop');
const GROUPS_TOOL = 'org.apache.kafka.tools.consumer.group.ConsumerGroupCommand';
const CLI = siblingModule(import.meta.url, '../../src/cli/main');

/** What a Region has, whichever application runs in it. */
export interface Region {
  readonly name: SideName;
  readonly brokers: string;
  readonly log: Log;
  /** The way to DynamoDB for its functions and its relay. Operators go around it. */
  readonly gate: DynamoGate;
}

export interface Application {
  readonly name: string;
  readonly folder: string;
  readonly catalog: Catalog;
}

/** One application's stack in one Region, and the commands that an operator runs against it. */
export class Side {
  readonly region: Region;
  readonly topics: readonly string[];
  readonly subscriptions: readonly Subscription[];
  readonly #application: Application;
  readonly #table: string;
  readonly #outbox: string;
  readonly #client = dynamoClient();

  constructor(region: Region, application: Application) {
    const consumers = application.catalog.handlers.map(({ consumer }) => consumer.definition);
    this.region = region;
    this.topics = planTopics(application.catalog.topics, consumers).map(({ name }) => name);
    this.subscriptions = consumers.flatMap(subscriptionsOf);
    this.#application = application;
    this.#table = `${application.name}-${region.name}`;
    this.#outbox = `${this.#table}-outbox`;
  }

  /** Runs the real command with `--json`, and gives its lines. `okCode` is an exit code that is an answer too. */
  async millrace<Line>(args: readonly string[], okCode?: number): Promise<Line[]> {
    const target = ['--brokers', this.region.brokers, '--table', this.#table, '--outbox', this.#outbox];
    const command = ['--import', 'tsx', CLI, ...args, '--handlers', HANDLERS, ...target, '--json'];
    const options = { env: this.#environment(), maxBuffer: Infinity };
    const { stdout } = await promisify(execFile)(process.execPath, command, options).catch(
      (error: { code?: number; stdout: string }) =>
        okCode && error.code === okCode ? error : Promise.reject(error),
    );
    return stdout.split('\n').flatMap((line) => (line ? [JSON.parse(line) as Line] : []));
  }

  /** Stands in for a deploy that changes `active`. */
  async turn(command: 'pause' | 'resume'): Promise<void> {
    await Promise.all(['charge', 'mail'].map((consumer) => this.millrace([command, consumer, '--yes'])));
  }

  /** Whether `millrace keys list` would show any. */
  async hasWaitingKeys(): Promise<boolean> {
    const store = dynamoWaiting(this.#client, this.#table);
    for (const { consumer } of this.#application.catalog.handlers)
      for await (const lines of allLines(store, consumer.definition.group)) if (lines.length > 0) return true;
    return false;
  }

  /** `kafka-consumer-groups.sh`, for each trigger's group. */
  async moveGroupsToTheEnd(): Promise<void> {
    for (const { group, topic } of this.subscriptions) {
      const which = ['--bootstrap-server', this.region.brokers, '--group', group, '--topic', topic];
      const { stdout } = await runKafkaTool(GROUPS_TOOL, [
        ...which,
        '--reset-offsets',
        '--to-latest',
        '--execute',
      ]);
      // It exits 0 whatever happened.
      if (!stdout.includes('NEW-OFFSET') || stdout.includes('Error')) throw new Error(stdout);
    }
  }

  /** Makes every topic start at `offset`, so that no offset means the same record on the other side. */
  async shiftOffsets(offset: number): Promise<void> {
    const { log, brokers } = this.region;
    const filler = { key: null, value: Buffer.from('-'), headers: [], timestamp: Date.now() };
    const partitions = [];
    for (const topic of this.topics) {
      for (const { partition } of await log.ranges(topic)) {
        const records = Array.from({ length: offset }, () => ({ ...filler, partition }));
        await log.append(topic, records);
        partitions.push({ topic, partition, offset });
      }
    }
    const file = join(this.#application.folder, 'shift.json');
    writeFileSync(file, JSON.stringify({ version: 1, partitions }));
    const args = ['--bootstrap-server', brokers, '--offset-json-file', file];
    await runKafkaTool('org.apache.kafka.tools.DeleteRecordsCommand', args);
  }

  /** Starts the triggers and the relay. Gives their stop, which may be called twice. */
  run(defer: Defer): () => Promise<unknown> {
    const { name, log, gate, brokers } = this.region;
    const { catalog, folder } = this.#application;
    const note = (line: string): void => appendFileSync(join(folder, `${name}.log`), `${line}\n`);
    const deployment = new Deployment({
      handlers: catalog.handlers,
      log,
      env: {
        ...this.#environment(),
        ...servicesEnvironment({ brokers: [brokers], endpoint: gate.endpoint }),
        MILLRACE_TABLE: this.#table,
        MILLRACE_OUTBOX: this.#outbox,
      },
      controls: dynamoControls(this.#client, this.#table),
      onLine: (_group, line) => note(line),
      onError: (_group, error) => note(describeError(error)),
    });
    const stopRelay = startLocalRelay({
      client: dynamoClient({ endpoint: gate.endpoint }),
      table: this.#outbox,
      log,
      onParked: ({ id }, error) => note(`Parked ${id}: ${error}`),
      onFailure: (error) => note(describeError(error)),
    });
    const stop = (): Promise<unknown> => Promise.all([deployment.stop(), stopRelay()]);
    defer(stop);
    deployment.start();
    return stop;
  }

  #environment(): NodeJS.ProcessEnv {
    const { name, folder } = this.#application;
    return { ...process.env, DRILL_NAME: name, DRILL_FOLDER: folder, DRILL_SIDE: this.region.name };
  }
}
