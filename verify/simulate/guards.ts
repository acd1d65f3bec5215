import {
  after,
  always,
  becomes,
  dropped,
  answers,
  returns,
  lastArgument,
  movedDown,
  never,
  presumed,
  unawaited,
  without,
  type Removal,
} from './removal.ts';

/**
 * How each guard is removed, by the name in its `// guard:` comment. DynamoDB's conditions are removed from the
 * in-memory stores, which the contract tests hold to the real ones.
 */
export const GUARDS: Readonly<Record<string, Removal>> = {
  // Claims and receipts
  'live-lease': never,
  'lease-margin': without('LEASE_MARGIN_MS'),
  seal: never,
  'rising-seq': becomes('receipts.get(receipt.run)?.seq === Infinity'),
  'receipt-before-ack': answers(true),
  'uncertain-insert': becomes("result === 'refused'"),
  'take-over-same-holder': becomes('claims.get(seen.key)?.done !== seen.done'),
  'take-over-not-done': becomes('!isAsSeen({ ...seen, done: !!claims.get(seen.key)?.done })'),
  'commit-once': becomes('!isAsSeen({ ...held, done: !!claims.get(held.key)?.done })'),
  'done-overrides-slot': never,
  fingerprint: never,
  expiry: without('expiresAt'),
  forgotten: never,
  'late-copy': becomes('isSettled && stamp > seen.stamp && seen.forgetAt <= now'),
  'ran-as-conflict': answers(false),
  'resent-conflict': never,

  // One invocation
  'exit-when-hung': never,
  'hung-slot-stays-open': always,
  alone: never,
  'crash-limit': always,
  patience: never,
  'patience-ends': always,
  'key-order': never,
  'unsettled-blocks-key': becomes("turn !== 'settled' && turn !== 'unsettled'"),

  // Whichever way Lambda behaves
  'throw-on-demand': without('partialResponses'),
  'throw-if-ordered': without('ordering'),
  'pause-before-hand-back': never,
  'gap-counts-little': becomes('before ? before.forMs + now - before.lastAt : 0'),
  'skip-aborted': dropped,
  'await-open-transaction': dropped,
  'unchecked-waits': dropped,
  'unknown-topic-is-read': never,
  'transactions-asked-again': becomes('!belief'),

  // Lines
  'wait-in-line': dropped,
  ticket: never,
  'waiting-claim-kept': becomes('claim.expiresAt'),
  'list-before-open': unawaited,
  'trust-wait': dropped,
  'trust-wait-for-opener': never,
  'trust-ends': becomes('this.#readAt === -Infinity'),
  'receipt-before-line': never,
  'lines-before-ack': becomes('lines.end() || true'),
  'reread-after-take-over': lastArgument('lineOf', 'false'),
  'reread-after-skip': lastArgument('lineOf', 'false'),
  'signal-after-redelivery': never,
  'signal-for-other-line': never,
  overtaken: never,
  'stopped-line': never,
  'line-needs-claim': never,
  'line-absent': returns('true'),
  'line-same-epoch': becomes('!stored'),
  'line-same-next': never,
  'line-same-turn': always,
  'entry-same-ticket': always,

  // Dead letters
  hold: never,
  'hold-before-letter': after('letter-before-dead'),
  'hold-at-front': dropped,
  'hold-needs-claim': becomes('{}'),
  'release-before-removal': movedDown,
  'held-entries-stay': lastArgument('filter', '() => true'),
  'duplicate-keeps-hold': never,
  'died-elsewhere': always,
  'letter-before-dead': presumed,
  'hold-passes-to-replay': never,
  'replay-waits': never,
  'replay-is-newer': becomes('stamp'),
  'replay-before-mark': unawaited,
  'discard-count': without('replays'),
  'discard-origin': without('origin'),
  'discard-before-mark': unawaited,

  // Operators' commands for keys
  'retry-one-wait': becomes("action === 'retry' || first === front.first"),
  'give-up-one-record': becomes("action !== 'retry' || turn === front.turn"),
  'pending-letter-holds': becomes('hold.isBusy'),

  // Batch handlers
  'batch-key-stops': never,
  'follower-in-line': never,
  'follower-cleared-again': dropped,

  // Dedup by position
  'own-claim-overrules-pack': never,
  'unpack-before-letter': never,
  'unpack-before-commit': always,
  'merge-same-block': never,
  'recreated-topic': never,

  // The inbox
  inbox: becomes('wanted.map(() => undefined)'),
  'store-unsent': never,
  'send-unsent': never,
  'rows-outlive-lines': becomes('now + LEASE_MARGIN_MS'),
  'conflict-stops-key': never,
  'database-outage': always,
  'failure-rolls-back': always,
  'failure-after-rerun': becomes('new Set(jobs)'),

  // Publishing
  'receipt-before-commit': never,
  'publish-before-done': unawaited,
  'publish-on-success': (statement) => [
    {
      node: statement,
      text: `if (failure) await send(run, Promise.all(effects?.published ?? []));\n${statement.getText()}`,
    },
  ],
  'publish-in-transaction': becomes('[]'),
  'send-before-remove': unawaited,
  'fallback-before-deferred': unawaited,
  'follow-fallback': without('mustFollow'),
  'announce-fallback': unawaited,
};
