import type { Label } from '../history.ts';
import { isBatched } from '../scenario.ts';
import { Broken, type Call, type Ledger, type Rule } from './ledger.ts';
import { MIN_DELIVERIES } from './progress.ts';

/** A call that returned has failed if what it published could not be sent. */
function mayHaveFailed(ledger: Ledger, { label, end, invocation }: Call): boolean {
  if (!end || end.excuse === 'behind') return false;
  if (end.failure) return !end.failure.startsWith('Backpressure');
  return ledger.deedOf(label) !== 'plain' && ledger.invocations.get(invocation)!.isDisturbed;
}

/** Its own: a batch's message must have failed alone, or have been passed to `context.fail`. */
function failuresOf(ledger: Ledger, label: Label): Call[] {
  return [...ledger.calls.values()].filter(
    (call) => call.label === label && !call.end?.excuse && mayHaveFailed(ledger, call),
  );
}

/** In an outage, all of a batch's messages fail with the call that threw, or whose messages could not be sent. */
function outagesOf(ledger: Ledger, label: Label): Call[] {
  if (!isBatched(ledger.scenario)) return [];
  return [...ledger.invocations.values()]
    .flatMap(({ labels, calls }) => (labels.includes(label) ? calls : []))
    .filter((call) => mayHaveFailed(ledger, call) && (call.end!.excuse || !call.end!.failure));
}

/** Nothing is dead-lettered as `failed` before its patience, or its own delays, are over, unless it is given up. */
export const patience: Rule = (ledger) => (entry) => {
  if (entry.kind !== 'stored' || entry.record.reason !== 'failed') return;
  const { label, isGivenUp } = entry.record;
  if (isGivenUp) {
    if (ledger.timesAsked('give-up', label) > 0) return;
    throw new Broken('blame', `${label} is given up, which no operator asked for`);
  }
  const { patience: patienceMs, retryLater, hasOutbox, skewMs } = ledger.scenario;
  const failures = failuresOf(ledger, label);
  if (failures.length === 0) throw new Broken('blame', `${label} is dead-lettered as failed without cause`);
  if (failures.some(({ end }) => end!.failure?.startsWith('PermanentError'))) return;
  // Each `keys retry` cuts one delay short at most, which may be the longest.
  const delaysMs = retryLater.toSorted((a, b) => b - a).slice(ledger.timesAsked('retry', label));
  // Each delay is set by one clock and ended by another.
  const dueMs =
    retryLater.length > 0 && hasOutbox
      ? delaysMs.reduce((sum, delayMs) => sum + Math.max(0, delayMs - 2 * skewMs), 0)
      : patienceMs - 2 * skewMs;
  const counted = [...failures, ...outagesOf(ledger, label)];
  const tookMs = entry.time - Math.min(...counted.map(({ end }) => end!.time));
  if (tookMs < dueMs)
    throw new Broken('patience', `${label} is dead-lettered ${tookMs} ms after it first failed`);
  // A back-off lets time pass in which the record has had no chance.
  const deliveries = new Set(counted.map(({ invocation }) => invocation)).size;
  if (patienceMs > 0 && retryLater.length === 0 && deliveries < MIN_DELIVERIES)
    throw new Broken('patience', `${label} is dead-lettered after failing in ${deliveries} deliveries`);
};

/** `keys release` leaves a key held while its letter can still be replayed. */
export const onlyStrandedKeys: Rule = (ledger) => (entry) => {
  if (entry.kind === 'releasing' && !ledger.hasExpired(entry))
    throw new Broken(
      'order',
      `the key held for ${entry.origin} is released, though its letter has not expired`,
    );
};

export const blame: Rule = (ledger) => (entry) => {
  if (entry.kind !== 'stored' || entry.record.stream !== 'dead') return;
  const { label, reason } = entry.record;
  if (reason === 'crashed') {
    const endings = [...ledger.invocations.values()].filter(
      ({ labels, culprits, isDisturbed }) =>
        labels.includes(label) && (culprits ? culprits.every((culprit) => culprit === label) : isDisturbed),
    );
    if (endings.length < 2 && ledger.scenario.killsAtDeadline)
      throw new Broken('blame', `${label} is dead-lettered as crashed, for other records' crashes`);
  } else if (
    !{ undecodable: ledger.isJunk(label), conflict: ledger.hasRival(label), failed: true }[reason!]
  ) {
    throw new Broken('blame', `${label} is dead-lettered as ${reason} without cause`);
  }
};
