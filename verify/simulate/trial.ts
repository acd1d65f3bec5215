import { inspect } from 'node:util';
import { check } from './checker/index.ts';
import { printHistory, type Stored } from './history.ts';
import { simulate } from './simulation.ts';

export interface Failure {
  readonly seed: number;
  readonly promise: string;
  readonly what: string;
  /** The scenario, and the history up to the violation. */
  readonly account: string;
}

/** How often each kind of thing happened, which shows that the runs did something. */
export type Tally = Record<string, number>;

/** Undefined if the seed's run keeps every promise. */
export async function trial(seed: number, tally: Tally = {}): Promise<Failure | undefined> {
  const { scenario, functionTimeoutMs, histories } = await simulate(seed);
  const count = (name: string): number => (tally[name] = (tally[name] ?? 0) + 1);
  count(
    `run: ${scenario.handler}, ${scenario.hasTypes ? 'types, ' : ''}by ${scenario.hasInbox ? 'inbox' : scenario.dedupBy}`,
  );
  const { overtakes, backOffMs, delivers } = scenario.trigger;
  if (overtakes && scenario.mode === 'provisioned') count('trigger: newer records overtake');
  if (backOffMs) count('trigger: backs off for minutes');
  if (scenario.abortedMessages.length > 0) count(`trigger: transactions, ${delivers} delivered`);
  if (scenario.rateLimit) count('with a rate limit');
  if (scenario.hasMiddleware) count('with middleware');
  for (const entry of histories.flat()) {
    count(entry.kind === 'stored' ? nameOf(entry.record) : entry.kind);
    if (entry.kind === 'ended' && entry.excuse) count(`${entry.excuse} failure`);
  }
  const isBroken = histories.some((history) => check(scenario, functionTimeoutMs, history));
  return isBroken ? explain(seed) : undefined;
}

function nameOf({ stream, reason, isGivenUp, signal }: Stored): string {
  if (isGivenUp) return 'given-up letter';
  return signal ? `${signal} signal` : reason ? `${reason} letter` : `stored in ${stream}`;
}

/** Runs the seed again, this time noting every request. */
async function explain(seed: number): Promise<Failure> {
  const { scenario, functionTimeoutMs, histories } = await simulate(seed, true);
  for (const [epoch, history] of histories.entries()) {
    const violation = check(scenario, functionTimeoutMs, history);
    if (!violation) continue;
    const account = [
      inspect({ ...scenario, messages: scenario.messages.length }, { depth: 4, breakLength: 110 }),
      ...(epoch > 0
        ? ['The same messages were handled before an expiry, or before the topic was recreated.']
        : []),
      printHistory(history.slice(0, violation.index + 1)),
    ];
    return { seed, promise: violation.promise, what: violation.what, account: account.join('\n\n') };
  }
  throw new Error(`Seed ${seed} failed once and then passed: something in the run does not follow the seed.`);
}
