import { readableBizId } from '../../claims/run-claims.ts';
import { LEASE_MARGIN_MS } from '../../define/timing.ts';
import { isSamePayload, isSameType } from '../../formats/fingerprint.ts';
import { isBackpressure, isUnavailable } from '../../errors.ts';
import { readInbox, withInbox } from '../../inbox/access.ts';
import { enter } from '../../inbox/enter.ts';
import { LostConnectionError } from '../../inbox/suspects.ts';
import type { Inbox, InboxRow, InboxTransaction, Unsent } from '../../ports/commit.ts';
import { originOf } from '../../define/message.ts';
import { RefusalError } from '../../ports/log.ts';
import { sentAt } from '../../publish/relay.ts';
import type { Job } from '../job.ts';
import type { Run } from '../run.ts';
import { send, type Thrown } from './effects.ts';
import type { TimedCall } from './timed-call.ts';

const REMOVE_EXPIRED_EVERY_MS = 60_000;
/** In one step. A larger batch removes twice its own size, so that removal keeps up. */
const MIN_REMOVED_ROWS = 1_000;

/** Calls the handler for the records that are new, and gives what it published for each. Throwing rolls back. */
export type Work = (
  jobs: readonly Job[],
  transaction: InboxTransaction,
) => Promise<ReadonlyMap<Job, readonly Promise<Unsent>[]>>;

type Phase = 'begin' | 'handler' | 'commit';

/** The database or Kafka is down: the records must be handed back, and nothing counts against them. */
export const OUTAGE: Thrown = { thrown: undefined };

/** One invocation's transactions in the user's database. */
export class RunInbox {
  readonly #inbox: Inbox;
  /** If its messages could not be sent, such a record meets its own row in its next attempt. */
  readonly #committed = new Set<Job>();
  /** The rows whose messages Kafka has taken. */
  readonly #sent = new Set<string>();
  /** The server may still be running such a record's last statement, and so keeps its row locked. */
  readonly #timedOut = new Set<Job>();
  readonly #invocation = Symbol('invocation');
  #calls = 0;

  constructor(inbox: Inbox) {
    this.#inbox = inbox;
  }

  /**
   * Runs `work` in a transaction with the records' rows, ends the call, and sends what was published. Gives the
   * failure, if there is one. Otherwise each record is done, or has learnt that it is a `repeat`.
   */
  async commit(run: Run, jobs: readonly Job[], call: TimedCall, work: Work): Promise<Thrown | undefined> {
    const { consumer, runtime } = run;
    const repeats = new Map<Job, Job['repeat']>();
    const unsent = new Map<string, readonly Unsent[]>();
    let phase = 'begin' as Phase;
    /** Those for which the handler is called. */
    let freshKeys: readonly string[] = [];
    const number = ++this.#calls;
    const beganAlone = run.running.size === jobs.length;

    const inTransaction = async (transaction: InboxTransaction): Promise<void> => {
      const handledAt = runtime.clock.now();
      const rows = jobs.map((job) => rowOf(run, job, handledAt));
      const holders = await enter(transaction, rows, consumer.ttlMs);
      for (const [index, holder] of holders.entries()) {
        if (!holder) continue;
        const repeat = repeatOf(run, holder, rows[index]!);
        repeats.set(jobs[index]!, repeat);
        // The copy that ran may have died between its commit and its send.
        // guard: send-unsent
        if (repeat === 'duplicate' && holder.unsent.length > 0 && !this.#sent.has(holder.key))
          unsent.set(holder.key, holder.unsent);
      }
      const fresh = jobs.filter((job) => !repeats.has(job));
      if (fresh.length === 0) return;

      // The server may have ended the transaction, and another copy may have committed.
      call.throwIfTimedOut();
      phase = 'handler';
      freshKeys = fresh.map(({ inboxId }) => inboxId!.key);
      runtime.suspects.check(freshKeys, this.#invocation);
      const published = new Map<string, readonly Unsent[]>();
      for (const [job, messages] of await work(fresh, transaction))
        if (messages.length > 0) published.set(job.inboxId!.key, await Promise.all(messages));
      call.signal.throwIfAborted();
      await transaction.takeBack();
      phase = 'commit';
      // guard: store-unsent
      if (published.size > 0) await transaction.setUnsent(published);
      for (const [key, messages] of published) unsent.set(key, messages);
    };

    const failure = await new Promise<Thrown | undefined>((resolve) => {
      const { signal } = call;
      // Only a handler is worth waiting for past the time-out. A silent database must not pass for a hung one.
      signal.addEventListener('abort', () => phase === 'handler' || resolve({ thrown: signal.reason }));
      this.#inbox.transaction({ signal, timeoutMs: consumer.timeoutMs }, inTransaction).then(
        () => resolve(undefined),
        (thrown: unknown) => resolve({ thrown }),
      );
    });
    call.end();
    // Beside other calls, it may have been their victim. Each outage lowers the concurrency, so it soon runs alone.
    if (failure?.thrown instanceof LostConnectionError && beganAlone && number === this.#calls)
      runtime.suspects.add(freshKeys, failure.thrown);
    if (failure) return this.#judge(run, jobs, failure, phase, call);

    for (const job of jobs) {
      runtime.suspects.clear(job.inboxId!.key);
      job.repeat = this.#committed.has(job) ? undefined : repeats.get(job);
      if (!job.repeat) this.#committed.add(job);
    }
    if (unsent.size === 0) return undefined;
    const now = runtime.clock.now();
    const unsendable = await send(
      run,
      jobs.flatMap(({ inboxId }) => take(unsent, inboxId!.key, now)),
    );
    if (unsendable) return afterFailedSend(run, unsendable);
    for (const key of unsent.keys()) this.#sent.add(key);
    return undefined;
  }

  /** Drops the messages that were sent, and some expired rows. It only saves space, so a failure changes nothing. */
  async tidy({ consumer, runtime, budget, log }: Run, batchSize: number): Promise<void> {
    const now = runtime.clock.now();
    const removes = now >= runtime.removeExpiredAt;
    if ((this.#sent.size === 0 && !removes) || budget.obstacle() === 'unavailable') return;
    const limit = Math.max(MIN_REMOVED_ROWS, 2 * batchSize);
    // A duplicate that waits in a line has not met its row yet, and can wait there for longer than the row is kept.
    // guard: rows-outlive-lines
    const oldestLineAt = removes ? await runtime.directory.oldestLineAt().catch(() => 0) : 0;
    const expiredBy = Math.min(now, oldestLineAt - LEASE_MARGIN_MS);
    await withInbox(this.#inbox, runtime.clock, async (transaction) => {
      if (this.#sent.size > 0) await transaction.setUnsent(new Map([...this.#sent].map((key) => [key, []])));
      if (removes && (await transaction.removeExpired(consumer.group, expiredBy, limit)) < limit)
        runtime.removeExpiredAt = now + REMOVE_EXPIRED_EVERY_MS;
    }).catch((error: unknown) => log.unavailable('PostgreSQL', error));
  }

  /** Tells the database's failure from the handler's. */
  async #judge(
    run: Run,
    jobs: readonly Job[],
    failure: Thrown,
    phase: Phase,
    call: TimedCall,
  ): Promise<Thrown> {
    const { runtime, budget, log } = run;
    const { thrown } = failure;
    if (isBackpressure(thrown)) return failure;
    // Not for a call of several records, of which all but one may be healthy.
    if (call.timeout && phase === 'handler' && jobs.length === 1) this.#timedOut.add(jobs[0]!);
    const waitedForItself = call.timeout && jobs.some((job) => this.#timedOut.has(job));
    const isKnown =
      isUnavailable(thrown) ||
      (phase === 'begin' && !waitedForItself) ||
      (phase === 'commit' && call.timeout);
    const isUp = async (): Promise<boolean> =>
      readInbox(this.#inbox, runtime.clock, []).then(
        () => true,
        () => false,
      );
    // A handler may hide the database's error behind its own, and a silent database looks like a slow query.
    // guard: database-outage
    if (!isKnown && (await isUp())) return failure;
    // It may have run out of connections.
    runtime.flow.cut(call.round);
    budget.stop('unavailable');
    log.unavailable('PostgreSQL', thrown);
    return OUTAGE;
  }
}

/** A committed record waits out any outage: an operator could take its dead letter for work that is still to do. */
function afterFailedSend({ budget, log }: Run, { thrown }: Thrown): Thrown {
  if (thrown instanceof RefusalError) {
    const fault =
      'The transaction has committed, but Kafka refuses its messages. A retry or replay sends them.';
    return { thrown: new Error(fault, { cause: thrown }) };
  }
  budget.stop('unavailable');
  log.unavailable('DynamoDB or Kafka', thrown);
  return OUTAGE;
}

function rowOf({ consumer }: Run, { inboxId, claimant, original }: Job, now: number): InboxRow {
  return {
    key: inboxId!.key,
    group: consumer.group,
    bizId: readableBizId(claimant!.bizId),
    fingerprint: inboxId!.fingerprint,
    origin: originOf(original.record),
    stamp: claimant!.stamp,
    handledAt: now,
    expiresAt: now + consumer.keepMs,
    unsent: [],
  };
}

function repeatOf({ consumer }: Run, holder: InboxRow, { fingerprint }: InboxRow): Job['repeat'] {
  if (isSamePayload(holder.fingerprint, fingerprint)) return 'duplicate';
  // A message of another type is no repeat, whatever `onConflict` says.
  const isSkipped = consumer.onConflict === 'skip' && isSameType(holder.fingerprint, fingerprint);
  return isSkipped ? 'skipped-conflict' : 'conflict';
}

/** Gives a row's messages once. */
function take(unsent: Map<string, readonly Unsent[]>, key: string, now: number): Unsent[] {
  const messages = unsent.get(key);
  if (!messages) return [];
  unsent.set(key, []);
  return messages.map((message) => ({
    ...message,
    record: sentAt(message.record, now),
  }));
}
