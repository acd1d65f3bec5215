import { spawnSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { existsSync, realpathSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { availableParallelism, cpus, totalmem } from 'node:os';
import { join } from 'node:path';
import { Argument, Command, InvalidArgumentError, Option } from 'commander';
import { dynamoClient } from '../src/adapters/dynamodb/client.ts';
import { ensureTable } from '../src/adapters/dynamodb/table.ts';
import { kafkaLog } from '../src/adapters/kafka/log.ts';
import { kafkaSettings } from '../src/adapters/kafka/settings.ts';
import { servicesEnvironment, startServices, stopServices } from '../src/local/services/index.ts';
import { coldStartBenchmarks } from './cold-start.ts';
import {
  figure,
  type Benchmark,
  type Conditions,
  type Result,
  type Results,
  type Setting,
} from './compare.ts';
import { consumePublishBenchmark } from './consume-publish.ts';
import { consumeBenchmarks, cpuBenchmark, writeUnitsBenchmark } from './consume.ts';
import { duplicatesBenchmark } from './duplicates.ts';
import { keyParallelBenchmark, overheadBenchmark } from './pipeline.ts';
import { batchBenchmark, positionBenchmark } from './position.ts';
import { postgresBenchmarks } from './postgres.ts';
import { priorityBenchmark } from './priority.ts';
import { publishBenchmarks } from './publish.ts';
import { replayBenchmark, replayMemoryBenchmarks } from './replay.ts';
import { ministack, startDynoxide, type Server } from './server.ts';
import { TARGETS } from './targets.ts';
import { PARTITIONS, TOPIC } from './workload.ts';

const BENCHMARKS = new Map(
  [
    ...consumeBenchmarks,
    consumePublishBenchmark,
    positionBenchmark,
    batchBenchmark,
    ...postgresBenchmarks,
    duplicatesBenchmark,
    cpuBenchmark,
    writeUnitsBenchmark,
    ...coldStartBenchmarks,
    overheadBenchmark,
    keyParallelBenchmark,
    ...publishBenchmarks,
    replayBenchmark,
    priorityBenchmark,
    ...replayMemoryBenchmarks,
  ].map((benchmark) => [benchmark.id, benchmark]),
);

interface Options {
  readonly json?: string;
  readonly seed: number;
  readonly quick: boolean;
  readonly server: 'ministack' | 'dynoxide';
  readonly node?: string;
}

function wholeNumber(text: string): number {
  if (/^\d+$/.test(text)) return Number(text);
  throw new InvalidArgumentError('It must be a whole number.');
}

function existingFile(path: string): string {
  if (existsSync(path)) return path;
  throw new InvalidArgumentError('There is no such file.');
}

function ciNode(): string | undefined {
  const cache = process.env.MILLRACE_CI_CACHE;
  const path = cache && join(cache, 'node24/bin/node');
  return path && existsSync(path) ? path : undefined;
}

/** Starts again on that executable, so that every process of every benchmark runs on it. */
function moveTo(node: string): void {
  if (realpathSync(node) === realpathSync(process.execPath)) return;
  if (process.env.BENCH_MOVED) throw new Error(`${node} starts another program. Name Node's own executable.`);
  const { status, error } = spawnSync(node, ['--import', 'tsx', ...process.argv.slice(1)], {
    stdio: 'inherit',
    env: { ...process.env, BENCH_MOVED: 'true' },
  });
  if (error) throw error;
  process.exit(status ?? 1);
}

function print({ id, peerName = 'Powertools' }: Benchmark, result: Result, seconds: number): void {
  const row = (label: string, ...cells: string[]): void =>
    console.log(label.padEnd(32) + cells.map((cell) => cell.padStart(12)).join(''));
  const target = TARGETS.find((one) => one.id === id)?.ratio;
  const verdict = target ? [`${target}x ${result.ratio >= target ? 'met' : 'missed'}`] : [];
  console.log();
  row(`${id} (${Math.round(seconds)} s)`, 'millrace', peerName, 'ratio', ...(target ? ['target'] : []));
  row(
    `  ${result.unit}`,
    figure(result.ours),
    figure(result.peer),
    `${result.ratio.toFixed(2)}x`,
    ...verdict,
  );
  for (const [name, { ours, peer }] of Object.entries(result.details))
    row(`  ${name}`, figure(ours), figure(peer));
}

/** New tables each time, so that no record is a duplicate of an earlier benchmark's. */
async function withTables<T>(action: (env: Setting['env']) => Promise<T>): Promise<T> {
  const client = dynamoClient();
  const tables = { MILLRACE_TABLE: `bench-${randomUUID()}`, PEER_TABLE: `bench-${randomUUID()}` };
  for (const table of Object.values(tables)) await ensureTable(client, table);
  try {
    return await action({ ...process.env, ...tables });
  } finally {
    for (const TableName of Object.values(tables)) await client.send('DeleteTable', { TableName });
    client.destroy();
  }
}

/** The events are made up, but a consumer asks Kafka whether their topic has transactions. */
async function createTopic(): Promise<void> {
  const log = kafkaLog(kafkaSettings(process.env));
  await log.createTopic({ name: TOPIC, partitions: PARTITIONS, config: {} }).finally(() => log.close());
}

async function runAll(ids: readonly string[], server: Server, { json, seed, quick }: Options): Promise<void> {
  const conditions: Conditions = {
    hardware: `${availableParallelism()} cores of ${cpus()[0]?.model.trim()}, ${Math.round(totalmem() / 2 ** 30)} GiB`,
    node: process.versions.node,
    server: server.name,
    seed,
    quick,
  };
  console.log(`Node ${conditions.node}, ${conditions.server}, ${conditions.hardware}`);
  if (!conditions.node.startsWith('24.')) console.log('Lambda runs Node 24. To measure on it, pass --node.');

  const results: Results = {};
  for (const id of ids) {
    const benchmark = BENCHMARKS.get(id)!;
    const start = performance.now();
    const result = await withTables((env) => benchmark.run({ env, server, seed, quick }));
    print(benchmark, result, (performance.now() - start) / 1000);
    results[id] = { ...result, conditions };
    // After each, so that a failure loses no earlier figure.
    if (json) await writeFile(json, `${JSON.stringify(results, null, 2)}\n`);
  }
}

const program = new Command('bench')
  .description('compare millrace with its peers on the local services')
  .addArgument(new Argument('[id...]', 'run only these').choices([...BENCHMARKS.keys()]))
  .option('--json <file>', 'also write the results to this file')
  .option('--seed <n>', 'choose other data', wholeNumber, 1)
  .option('--quick', 'take fewer samples', false)
  .addOption(
    new Option('--server <name>', 'serve DynamoDB with this; dynoxide runs only the ids that use it')
      .choices(['ministack', 'dynoxide'])
      .default('ministack'),
  )
  .option('--node <file>', 'run on this Node (default: $MILLRACE_CI_CACHE/node24, or this one)', existingFile)
  .parse();
const options = program.opts<Options>();
moveTo(options.node ?? ciNode() ?? process.execPath);

const onDynoxide = options.server === 'dynoxide';
const byDefault = TARGETS.filter(({ usesDynamoDb }) => usesDynamoDb || !onDynoxide).map(({ id }) => id);

const ids = program.args.length > 0 ? program.args : byDefault;
const postgres = postgresBenchmarks.some(({ id }) => ids.includes(id));
const services = await startServices({ postgres, onProgress: console.error });
let server: Server | undefined;
try {
  server = onDynoxide ? await startDynoxide() : ministack(services.endpoint);
  Object.assign(process.env, servicesEnvironment(services), { AWS_ENDPOINT_URL_DYNAMODB: server.endpoint });
  await createTopic();
  await runAll(ids, server, options);
} finally {
  server?.stop();
  if (services.started) await stopServices();
}
