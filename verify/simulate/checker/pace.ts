import { Broken, type Rule } from './ledger.ts';

const MIN_DELIVERY_MS = 1_000;

/** However soon Lambda redelivers, a function that hands a batch back has taken a second over it. */
export const noBusyLoop: Rule = (ledger) => {
  const began = new Map<number, number>();
  return (entry) => {
    if (entry.kind === 'invoked') began.set(entry.invocation, entry.time);
    if (entry.kind !== 'answered') return;
    const { batch, culprits } = ledger.invocations.get(entry.invocation)!;
    const tookMs = entry.time - began.get(entry.invocation)!;
    if (!culprits && entry.acknowledged.length < batch.length && tookMs < MIN_DELIVERY_MS)
      throw new Broken('no busy loop', `a batch is handed back after ${tookMs} ms`);
  };
};

/** Any stretch of time has its share of the calls, and at most that of a second and the clocks' difference more. */
export const withinRateLimit: Rule = ({ scenario: { rateLimit, handler, skewMs } }) => {
  const times: number[] = [];
  const bulks = new Set<number>();
  return (entry) => {
    // The history does not show where one such call ends and the next begins.
    if (entry.kind !== 'started' || !rateLimit || handler === 'one-by-one') return;
    if (entry.bulk && bulks.has(entry.bulk)) return;
    if (entry.bulk) bulks.add(entry.bulk);
    for (const [index, time] of times.entries()) {
      const [since, ms] = [times.length - index, entry.time - time];
      if (since > (rateLimit * (ms + 1_000 + 2 * skewMs)) / 1_000)
        throw new Broken('rate limit', `${since + 1} calls start within ${ms} ms`);
    }
    times.push(entry.time);
  };
};
