import { randomUUID } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { defineConsumer, defineTopic } from 'millrace';
import { dynamoClient } from '../../src/adapters/dynamodb/client.ts';
import { dynamoOutbox } from '../../src/adapters/dynamodb/outbox.ts';
import { ensureOutboxTable, ensureTable } from '../../src/adapters/dynamodb/table.ts';
import { kafkaLog } from '../../src/adapters/kafka/log.ts';
import { kafkaSettings } from '../../src/adapters/kafka/settings.ts';
import { planTopics } from '../../src/define/plan.ts';
import type { Topic } from '../../src/define/topic.ts';
import { bundle } from '../../src/build/bundle.ts';
import { scratchFolder } from '../../src/local/scratch.ts';
import { setUpTopics } from '../../src/operate/setup.ts';
import type { Log } from '../../src/ports/log.ts';
import type { Outbox } from '../../src/ports/outbox.ts';
import type { Setting } from './case.ts';
import { measure, root, type Run } from './measure.ts';

export const APP = 'bench/scale/app.ts';
export const FUNCTION_MB = 256;
/** Lambda's bootstrap gives a tenth of the memory to the new space, which is two semi-spaces, and the rest to the old. */
const NEW_SPACE_MB = Math.floor(FUNCTION_MB / 10);
const HEAP = [
  `--max-semi-space-size=${Math.floor(NEW_SPACE_MB / 2)}`,
  `--max-old-space-size=${FUNCTION_MB - NEW_SPACE_MB}`,
];

export interface Fixture {
  readonly env: NodeJS.ProcessEnv;
  readonly topic: Topic;
  readonly group: string;
  readonly log: Log;
  readonly outbox: Outbox;
  /** A cold start and one invocation of the file's bundle. */
  invoke(file: string, event: object, env?: NodeJS.ProcessEnv): Promise<Run>;
  /** How many records a topic holds. */
  count(topic: string): Promise<number>;
}

const bundles = new Map<string, string>();

/** New topics and tables for `app.ts`, which are deleted afterwards. */
export async function withFixture<T>(
  { folder, lambdaNode }: Setting,
  action: (fixture: Fixture) => Promise<T>,
): Promise<T> {
  const name = `scale-${randomUUID()}`;
  const env = { SCALE_TOPIC: name, MILLRACE_TABLE: name, MILLRACE_OUTBOX: `${name}-outbox` };
  const topic = defineTopic({ name, partitions: 4 });
  const { definition } = defineConsumer({ app: 'bench', scene: 'scale', topic, handle() {} });
  const planned = planTopics([topic], [definition]);
  const log = kafkaLog(kafkaSettings(process.env));
  const client = dynamoClient();
  await setUpTopics(log, planned);
  await ensureTable(client, env.MILLRACE_TABLE);
  await ensureOutboxTable(client, env.MILLRACE_OUTBOX);
  try {
    return await action({
      env,
      topic,
      group: definition.group,
      log,
      outbox: dynamoOutbox(client, env.MILLRACE_OUTBOX),
      async invoke(file, event, extra) {
        if (!bundles.has(file)) bundles.set(file, bundle(join(root, file), scratchFolder()).file);
        const eventFile = join(folder, 'event.json');
        await writeFile(eventFile, JSON.stringify(event));
        const args = [...HEAP, 'bench/scale/invoke.mjs', bundles.get(file)!, eventFile];
        return measure(args, { node: lambdaNode, env: { ...env, ...extra } });
      },
      count: async (which) => (await log.ranges(which)).reduce((sum, { start, end }) => sum + end - start, 0),
    });
  } finally {
    for (const each of planned) await log.deleteTopic(each.name);
    for (const TableName of [env.MILLRACE_TABLE, env.MILLRACE_OUTBOX])
      await client.send('DeleteTable', { TableName });
    await log.close();
    client.destroy();
  }
}
