import { messageOf, SIGNAL, type Label } from '../history.ts';
import { Broken, sharesKey, type Call, type Ledger, type Rule } from './ledger.ts';

const DONE = 1;
const LAST_MOMENT_MS = 200;

const isSameMessage = (a: Call, b: Call): boolean =>
  a.label === b.label || a.idempotencyKey === b.idempotencyKey;

/** A transaction that timed out may have landed, and only the refusal of the next attempt's can tell. */
function retriesTransaction(
  ledger: Ledger,
  { label, invocation }: Pick<Call, 'label' | 'invocation'>,
): boolean {
  const { calls } = ledger.invocations.get(invocation)!;
  return (
    ledger.deedOf(label).endsWith('transact') &&
    calls.some((call) => call.label === label && call.end?.failure)
  );
}

/** A call that ignores its time-out can return just as the invocation ends, too late for its messages to be sent. */
function mayBeUnsent(ledger: Ledger, { label, time, end }: Call, answeredAt: number): boolean {
  const hasOverrun = end!.time - time > ledger.scenario.timeout;
  return ledger.deedOf(label) !== 'plain' && hasOverrun && answeredAt - end!.time < LAST_MOMENT_MS;
}

export const noOverlap: Rule = (ledger) => (entry) => {
  if (entry.kind !== 'started') return;
  const own = ledger.source.get(entry.origin)!;
  for (const other of ledger.running) {
    // Another copy may start once the transaction has been rolled back, which a handler may not notice at once.
    const mayBeRolledBack = ledger.scenario.hasInbox && other.origin !== entry.origin;
    if (isSameMessage(other, entry) && !mayBeRolledBack)
      throw new Broken('no overlap', `${entry.label} starts while run ${other.invocation} is handling it`);
    // A commit has finished its record, though the handler may not have heard of it, and may try again.
    if (ledger.transacts(other.label) && ledger.isDone(other.label)) continue;
    // A bulk request has a key's messages in order.
    if (other.bulk !== undefined && other.bulk === entry.bulk) continue;
    // Replays too.
    if (ledger.scenario.ordering !== 'none' && sharesKey(own, ledger.source.get(other.origin)!))
      throw new Broken('one at a time', `${entry.label} starts beside ${other.label}, of the same key`);
  }
};

export const noRepeat: Rule = (ledger) => {
  /** By label and by idempotencyKey: why it may never run again. */
  const final = new Map<string, string>();
  const finish = ({ label, idempotencyKey }: Call, why: string): unknown =>
    final.set(label, why).set(idempotencyKey, why);

  return (entry) => {
    if (entry.kind === 'started') {
      const { label } = entry;
      const why = final.get(label) ?? final.get(entry.idempotencyKey);
      if (!why || ledger.renewed.has(messageOf(label))) return;
      if (!retriesTransaction(ledger, entry)) throw new Broken('no repeat', `${label} starts though ${why}`);
    } else if (entry.kind === 'committed' && ledger.scenario.hasInbox) {
      finish(ledger.calls.get(entry.call)!, 'its transaction has committed');
    } else if (entry.kind === 'receipt-confirmed') {
      const calls = ledger.invocations.get(entry.invocation)?.calls ?? [];
      for (const { key, slot } of entry.claims) {
        // By its documented format: two bits a record, lowest first.
        const state = ((entry.slots[slot >> 2] ?? 0) >> (2 * (slot % 4))) % 4;
        const call = state === DONE && calls.findLast(({ idempotencyKey }) => idempotencyKey === key);
        if (call) finish(call, `run ${entry.invocation} has recorded its success`);
      }
    } else if (entry.kind === 'answered') {
      for (const { label } of entry.acknowledged) {
        if (label !== SIGNAL && !ledger.isLettered(label) && !ledger.lined.has(label))
          final.set(label, `run ${entry.invocation} has acknowledged it as done`);
      }
      const { calls, isDisturbed, culprits } = ledger.invocations.get(entry.invocation)!;
      if (isDisturbed || culprits || ledger.scenario.hasInbox) return;
      for (const call of calls) {
        if (call.end && !call.end.failure && !mayBeUnsent(ledger, call, entry.time))
          finish(call, `it succeeded in run ${entry.invocation}, which no fault touched`);
      }
    }
  };
};

/** Only a replay or a later copy runs a record again that was acknowledged as dead-lettered. */
export const staysDead: Rule = (ledger) => {
  const acknowledged = new Set<Label>();
  return (entry) => {
    if (entry.kind === 'answered') {
      for (const { label } of entry.acknowledged) if (!ledger.lined.has(label)) acknowledged.add(label);
    } else if (entry.kind === 'started' && acknowledged.has(entry.label)) {
      const { label } = entry;
      if (ledger.isDone(label) && retriesTransaction(ledger, entry)) return;
      if (!ledger.inKafka.has(`retry ${label}`) && ledger.copiesOf(label).length === 1)
        throw new Broken('no repeat', `${label} starts again without a replay`);
    }
  };
};

/** A refused transaction repeats its handler, so only a fault may cause one. */
export const noIdleRefusal: Rule = (ledger) => (entry) => {
  if (entry.kind !== 'ended' || !entry.failure?.includes('transaction was refused')) return;
  if (!ledger.invocations.get(entry.invocation)!.isDisturbed)
    throw new Broken(
      'no repeat',
      `the transaction of ${entry.label} is refused in a run that no fault touched`,
    );
};

export const transactions: Rule = (ledger) => (entry) => {
  if (entry.kind !== 'committed' || ledger.renewed.has(messageOf(entry.label))) return;
  const own = ledger.calls.get(entry.call)!;
  if ([...ledger.calls.values()].some((call) => call.isCommitted && isSameMessage(call, own)))
    throw new Broken('transactions', `${entry.label} committed twice`);
};

/** A message has one of its own, and each of its payloads that is replayed as a conflict has one more. */
export const idempotencyKeys: Rule = (ledger) => {
  const usual = new Map<string, string>();
  const owners = new Map<string, string>();
  const ofConflicts = new Map<Label, Set<string>>();

  return (entry) => {
    if (entry.kind !== 'started') return;
    const { label, idempotencyKey } = entry;
    const owner = owners.get(idempotencyKey) ?? messageOf(label);
    if (owner !== messageOf(label))
      throw new Broken('no loss', `${label} has the idempotencyKey of ${owner}`);
    owners.set(idempotencyKey, owner);
    const isConflict = ledger.scenario.replaysConflicts && ledger.isLettered(label, 'conflict');
    if (!isConflict && !usual.has(messageOf(label))) usual.set(messageOf(label), idempotencyKey);
    if (usual.get(messageOf(label)) === idempotencyKey) return;
    const keys = ofConflicts.get(label) ?? new Set();
    ofConflicts.set(label, keys.add(idempotencyKey));
    // The usual one may not have been seen yet.
    if (
      !isConflict ||
      keys.size > 2 ||
      (keys.size > 1 && !keys.has(usual.get(messageOf(label)) ?? idempotencyKey))
    )
      throw new Broken('no repeat', `${label} has another idempotencyKey than before`);
  };
};
