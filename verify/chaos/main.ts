import { setTimeout as sleep } from 'node:timers/promises';
import { Command } from 'commander';
import { parseCount, parseDuration, parseWhole } from '../../src/cli/arguments.ts';
import { scratchPostgres } from '../support/postgres.ts';
import { startCluster } from './cluster.ts';
import { Faults } from './faults.ts';
import type { Kind } from './history.ts';
import { startDiscarding } from './operator.ts';
import { report, type Findings } from './report.ts';
import { setUpServices } from './resources.ts';
import { FAULT_KINDS, schedule, type FaultKind } from './schedule.ts';
import { atEnd, narrate, supervise, until } from './supervise.ts';
import { Trial } from './trial.ts';

const CONSUMERS = ['by-biz-id', 'by-position', 'in-batches', 'on-postgres'];
/** For each consumer: one in each of Lambda's modes. */
const POLLERS = 2;
/** For each consumer. Sending waits for the handlers, or it would be over, and the faults with it, long before they are. */
const MAX_BACKLOG = 25_000;
/** Fewer would leave a fault no traffic to meet. */
const MIN_MESSAGES_A_FAULT = 200;
/** If no new message reaches a handler for this long, the run is judged as it stands. */
const STALL_MS = 120_000;

const command = new Command('chaos')
  .description(
    'Runs four kinds of consumer on three real brokers under faults. Exits 1 on a violation, or if it cannot finish.',
  )
  .option('--seed <number>', 'decides the faults, but not how they fall among the messages', parseWhole, 1)
  .option('--messages <count>', 'shared equally among the consumers', parseCount, 200_000)
  .option('--faults <count>', 'they begin with one of each kind', parseWhole, 30)
  .option('--rate <count>', 'messages a second in all, at most', parseCount, 4_000)
  .option('--add-partitions', `a fault more, which moves the keys of ${CONSUMERS[0]} and so may reorder them`)
  .option('--longest-fault <time>', 'how long a fault may last (default: 8s)', parseDuration)
  .option('--function-timeout <time>', 'shorter makes leases shorter (default: 12s)', parseDuration)
  .option('--time-limit <time>', 'for the whole run (default: 30m)', parseDuration)
  .option('--json', 'print the result as JSON')
  .parse();
const options = command.opts<
  Record<'seed' | 'messages' | 'faults' | 'rate', number> &
    Partial<Record<'longestFault' | 'functionTimeout' | 'timeLimit', number>> &
    Partial<Record<'addPartitions' | 'json', boolean>>
>();
const { seed, longestFault = 8_000, timeLimit = 1_800_000 } = options;
const { functionTimeout: functionTimeoutMs = 12_000 } = options;
if (options.messages < MIN_MESSAGES_A_FAULT * options.faults)
  command.error(`${options.faults} faults need --messages ${MIN_MESSAGES_A_FAULT * options.faults} or more.`);

/** For each consumer. */
const messages = Math.ceil(options.messages / CONSUMERS.length);
const rate = options.rate / CONSUMERS.length;
const kinds = FAULT_KINDS.filter((kind) => options.addPartitions || kind !== 'add-partition');

/** The periods share no factor with a burst's length, so each kind comes at every place in a burst. */
function kindOf({ consumer }: Trial, index: number): Kind {
  if (index % 1_999 === 250) return 'poison';
  if (consumer.hasInbox) return 'transactional';
  return consumer.handle && index % 53 === 0 ? 'transactional' : 'plain';
}

await supervise(timeLimit, async () => {
  narrate(`Seed ${seed}. Starting three brokers, MiniStack and PostgreSQL.`);
  const [cluster, database] = await Promise.all([startCluster(), scratchPostgres(atEnd)]);
  process.env.DATABASE_URL = database.url;
  await setUpServices(cluster);
  const trials = await Promise.all(
    CONSUMERS.map((name) => Trial.start(cluster, { name, pollers: POLLERS, functionTimeoutMs })),
  );
  const stops = trials.map(startDiscarding);
  const faults = new Faults(cluster, trials);
  const progress = setInterval(() => {
    const counts = trials.map(({ effects, traffic }) => `${effects.reached()}/${traffic.sent}`);
    narrate(`Reached a handler, of those sent: ${counts.join(' ')}`);
  }, 15_000);

  const hasDrained = await Promise.race([sendAndDrain(trials, faults), stall(trials)]);
  clearInterval(progress);
  for (const { workers } of trials) workers.stop();
  await Promise.all(stops.map((stop) => stop()));

  narrate(`${hasDrained ? 'Drained' : 'Stalled'}. Judging, and running millrace audit.`);
  const findings = await Promise.all(trials.map((trial) => findingsOf(trial, faults)));
  narrate('Judged.');
  return [...report(findings, options.json), ...(hasDrained ? [] : ['The run stalled.'])];
});

async function sendAndDrain(trials: readonly Trial[], faults: Faults): Promise<true> {
  let released = 0;
  const sending = trials.map((trial) =>
    trial.traffic.run({
      messages,
      rate,
      kindOf: (index) => kindOf(trial, index),
      allowance: () => Math.min(released, trial.effects.reached() + MAX_BACKLOG),
    }),
  );
  // Each fault has a share of the messages, and strikes while that is being sent.
  const share = Math.floor(messages / (options.faults + 1));
  for (const fault of schedule(seed, options.faults, longestFault, kinds)) {
    await faults.readyFor(fault);
    released += share;
    await until(() =>
      trials.every(({ traffic, effects }) => traffic.sent >= released - share / 2 && effects.reached() > 0),
    );
    faults.start(fault);
  }
  released = messages;
  await Promise.all([...sending, faults.allOver()]);
  narrate('The faults are over, and all is sent.');
  for (const { resources } of trials) await until(() => resources.isDrained(), 500);
  return true;
}

async function stall(trials: readonly Trial[]): Promise<false> {
  const reached = (): number => trials.reduce((sum, { effects }) => sum + effects.reached(), 0);
  for (let before = -1; reached() > before; await sleep(STALL_MS)) before = reached();
  return false;
}

async function findingsOf(trial: Trial, faults: Faults): Promise<Findings> {
  const outcome = await trial.judge(faults.dynamoFaults);
  const { history, verdict } = outcome;
  const { acknowledged, invocations } = history;
  const hits = (kind: FaultKind): number => faults.hits(trial, kind);
  const figures = {
    transactional: acknowledged.filter(({ kind }) => kind === 'transactional').length,
    poison: acknowledged.filter(({ kind }) => kind === 'poison').length,
    'sent through the outbox': acknowledged.filter(({ fellBack }) => fellBack).length,
    'sent again by the application': trial.traffic.resends,
    'second copies in Kafka': history.stored.length - acknowledged.length,
    ...Object.fromEntries(kinds.map((kind) => [kind, hits(kind)])),
    invocations: invocations.length,
    'failed invocations': invocations.filter(({ ending }) => ending === 'failed').length,
    'plain repeats after kills': verdict.plainRepeats.afterKills,
    'plain repeats after DynamoDB faults': verdict.plainRepeats.afterDynamoFaults,
    ...(options.addPartitions && { 'overtaken after their key moved': verdict.overtakenAfterMove }),
  };
  const missed = kinds.slice(0, options.faults).filter((kind) => kind !== 'add-partition' && !hits(kind));
  return { name: trial.name, ...outcome, figures, checks: { 'kinds of fault that never hit': missed } };
}
