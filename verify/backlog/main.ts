import { setTimeout as sleep } from 'node:timers/promises';
import { Command, Option } from 'commander';
import { ministack } from '../../bench/server.ts';
import { kafkaLog } from '../../src/adapters/kafka/log.ts';
import { kafkaSettings } from '../../src/adapters/kafka/settings.ts';
import { parseCount } from '../../src/cli/arguments.ts';
import { printTable, tell } from '../../src/cli/output.ts';
import { LEASE_MARGIN_MS } from '../../src/define/timing.ts';
import { servicesEnvironment, startServices, stopServices } from '../../src/local/services/index.ts';
import { TRUST_MS } from '../../src/waiting/directory.ts';
import { runBounded, type Defer } from '../support/bounded.ts';
import { MEASURES, superlinear, type Usage } from './growth.ts';
import { Trial } from './trial.ts';

const LIMIT_MS = 90 * 60_000;
/** From the small size to the large one. */
const FACTOR = 10;
/** How many keys hold so many records. */
const SHAPES = { 'many-keys': (records: number) => Math.ceil(records / 10), 'one-key': () => 1 };

const options = new Command('backlog')
  .description('queue records behind held keys, release them, and compare two sizes')
  .option('--records <n>', 'the larger size; the smaller is a tenth of it', parseCount, 100_000)
  .addOption(new Option('--shape <name>', 'run only this one').choices(Object.keys(SHAPES)))
  .parse()
  .opts<{ records: number; shape?: string }>();
const SIZES = [Math.ceil(options.records / FACTOR), options.records] as const;

const figure = (value: number): string => value.toLocaleString('en', { maximumFractionDigits: 1 });

/** Prints a phase at both sizes, and gives its faults. */
function report(phase: string, [small, large]: readonly [Usage, Usage]): string[] {
  console.log();
  printTable(
    [phase, ...MEASURES],
    [
      ...[small, large].map((usage, size) => [
        `${figure(SIZES[size]!)} records`,
        ...MEASURES.map((name) => figure(usage[name])),
      ]),
      ['growth', ...MEASURES.map((name) => `${figure(large[name] / small[name])}x`)],
    ],
  );
  return superlinear(small, large, SIZES[1] / SIZES[0]).map(
    (name) => `${phase}: "${name}" grew faster than the records.`,
  );
}

async function backlog(defer: Defer): Promise<string[]> {
  const services = await startServices({ onProgress: tell });
  if (services.started) defer(() => stopServices());
  const server = ministack(services.endpoint);
  Object.assign(process.env, servicesEnvironment(services));
  const log = kafkaLog(kafkaSettings(process.env));
  defer(() => log.close());
  console.log(`Node ${process.version}, ${server.name}`);

  const shapes = Object.entries(SHAPES)
    .filter(([shape]) => shape === (options.shape ?? shape))
    .map(([shape, keysFor]) => {
      const trial = (records: number): Trial => new Trial({ log, server, defer }, keysFor(records), records);
      return { shape, small: trial(SIZES[0]), large: trial(SIZES[1]) };
    });
  await Promise.all(shapes.flatMap(({ small, large }) => [small.hold(), large.hold()]));
  // Each batch that meets a new line waits a second, which would pad the small size's time.
  await sleep(TRUST_MS + LEASE_MARGIN_MS);

  const faults: string[] = [];
  for (const { shape, small, large } of shapes) {
    for (const phase of ['queue', 'release'] as const)
      faults.push(...report(`${shape}, ${phase}`, [await small[phase](), await large[phase]()]));
  }
  return faults;
}

await runBounded(LIMIT_MS, backlog);
