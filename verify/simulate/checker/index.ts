// Judges a history by the promises in docs/guarantees.md. This folder imports nothing of millrace's.
import type { Entry } from '../history.ts';
import type { Scenario } from '../scenario.ts';
import { blame, onlyStrandedKeys, patience } from './dead-letters.ts';
import { ignoredTypes } from './ignored.ts';
import { Broken, Ledger, type Rule } from './ledger.ts';
import { noLoss } from './loss.ts';
import { lastPassInOrder, startsInOrder } from './order.ts';
import { noBusyLoop, withinRateLimit } from './pace.ts';
import { progress } from './progress.ts';
import { handlersPublish, producersPublish, relaySends } from './publishing.ts';
import { idempotencyKeys, noIdleRefusal, noOverlap, noRepeat, staysDead, transactions } from './repeats.ts';

export interface Violation {
  readonly promise: string;
  readonly what: string;
  /** The entry at which it became plain. */
  readonly index: number;
}

const ALWAYS: readonly Rule[] = [
  ignoredTypes,
  noLoss,
  transactions,
  idempotencyKeys,
  handlersPublish,
  producersPublish,
  relaySends,
  patience,
  blame,
  onlyStrandedKeys,
  progress,
  noBusyLoop,
  withinRateLimit,
];
/** These rest on Lambda's killing a function at its deadline. */
const IF_KILLED: readonly Rule[] = [
  noOverlap,
  noRepeat,
  staysDead,
  noIdleRefusal,
  startsInOrder,
  lastPassInOrder,
];

export function check(
  scenario: Scenario,
  functionTimeoutMs: number,
  history: readonly Entry[],
): Violation | undefined {
  const ledger = new Ledger(scenario, functionTimeoutMs);
  const judges = [...ALWAYS, ...(scenario.killsAtDeadline ? IF_KILLED : [])].map((rule) => rule(ledger));
  for (const [index, entry] of history.entries()) {
    try {
      for (const judge of judges) judge(entry);
    } catch (error) {
      if (error instanceof Broken) return { promise: error.promise, what: error.message, index };
      throw error;
    }
    ledger.note(entry);
  }
  return undefined;
}
