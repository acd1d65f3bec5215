import fc from 'fast-check';

export const FAULT_KINDS = [
  'kill-worker',
  'kill-leader',
  'downstream-down',
  'cut-dynamodb',
  'black-hole-dynamodb',
  'cut-kafka',
  'black-hole-kafka',
  'downstream-slow',
  'add-partition',
] as const;
export type FaultKind = (typeof FAULT_KINDS)[number];

export interface Fault {
  readonly kind: FaultKind;
  /** How long the damage lasts, or the broker stays down. */
  readonly holdMs: number;
  /** Chooses among partitions or brokers. */
  readonly pick: number;
}

/** It begins with one of each kind, those with a long aftermath first. Shuffled rounds follow, each with three kills of workers. */
export function schedule(
  seed: number,
  count: number,
  longestMs: number,
  wanted: readonly FaultKind[],
): Fault[] {
  const round: FaultKind[] = [...wanted, 'kill-worker', 'kill-worker'];
  const sample = <Value>(arbitrary: fc.Arbitrary<Value>): Value[] =>
    fc.sample(fc.noBias(arbitrary), { seed, numRuns: count });
  const rounds = sample(fc.shuffledSubarray(round, { minLength: round.length }));
  const kinds = [...wanted, ...rounds.flat()];
  const holdMs = fc.integer({ min: Math.ceil(longestMs / 10), max: longestMs });
  return sample(fc.record({ holdMs, pick: fc.nat(9_999) })).map((fault, at) => ({
    ...fault,
    kind: kinds[at]!,
  }));
}
