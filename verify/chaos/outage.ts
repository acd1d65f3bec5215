import { setTimeout as sleep } from 'node:timers/promises';
import { Command } from 'commander';
import { parseCount, parseDuration } from '../../src/cli/arguments.ts';
import type { Consumer } from '../../src/index.ts';
import { handler } from './app/dependent.ts';
import { startCluster } from './cluster.ts';
import { report } from './report.ts';
import { setUpServices } from './resources.ts';
import { narrate, secondsSince, supervise, until } from './supervise.ts';
import { Trial } from './trial.ts';

/** Of traffic, before the outage and after it. */
const CALM_MS = 20_000;
/** To start, drain and audit. */
const SPARE_MS = 600_000;

const { patienceMs } = (handler as Consumer).definition;

const command = new Command('outage')
  .description("Takes a default consumer's downstream away under steady traffic. Exits 1 on any dead letter.")
  .option('--length <time>', 'of the outage (default: 5m)', parseDuration)
  .option('--rate <count>', 'messages a second', parseCount, 50)
  .option('--json', 'print the result as JSON')
  .parse();
const options = command.opts<{ length?: number; rate: number; json?: boolean }>();
const { length: lengthMs = 300_000, rate } = options;
if (lengthMs >= patienceMs)
  command.error(`A record is given up after ${patienceMs / 60_000}m. Choose a shorter --length.`);

await supervise(2 * lengthMs + SPARE_MS, async () => {
  narrate('Starting three brokers and MiniStack.');
  const cluster = await startCluster();
  await setUpServices(cluster);
  // It has a poller for each partition. That is the worst case, as each must notice the outage by itself.
  const trial = await Trial.start(cluster, { name: 'dependent' });
  const { resources, traffic, workers } = trial;
  const messages = Math.ceil((rate * (lengthMs + 2 * CALM_MS)) / 1000);
  const sending = traffic.run({ messages, rate, kindOf: () => 'plain', allowance: () => messages });
  const tellState = async (): Promise<void> =>
    narrate(`backlog ${await resources.lag()}, dead letters ${(await resources.letters()).length}`);
  const progress = setInterval(() => void tellState(), 15_000);

  await sleep(CALM_MS);
  const sentBefore = traffic.sent;
  const cure = trial.afflict('down');
  narrate('The downstream is down.');
  await sleep(lengthMs);
  const [backlog, waiting] = [await resources.lag(), await resources.waiting()];
  cure();
  const [mendedAt, sentByThen] = [Date.now(), traffic.sent];
  narrate('The downstream is back.');
  await until(async () => (await resources.lag()) + (await resources.waiting()).records <= rate, 500);
  const catchUpSeconds = secondsSince(mendedAt);
  await sending;
  await until(() => resources.isDrained(), 500);
  clearInterval(progress);
  workers.stop();

  const figures = {
    'seconds of outage': lengthMs / 1000,
    'sent during the outage': sentByThen - sentBefore,
    'backlog in Kafka at its end': backlog,
    'deferred at its end': waiting.records,
    'seconds to catch up': catchUpSeconds,
  };
  return report([{ name: trial.name, ...(await trial.judge([])), figures }], options.json);
});
