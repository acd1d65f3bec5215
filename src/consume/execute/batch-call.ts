import type { BatchContext, BatchMessage } from '../../define/batch.ts';
import type { Topic } from '../../define/topic.ts';
import type { Unsent } from '../../ports/commit.ts';
import { freshMessage, idempotencyKeyOf, type Job } from '../job.ts';
import type { Run } from '../run.ts';
import { Effects, send, tooLate, type Thrown } from './effects.ts';
import { failureOf, isTimeOut, readable, slowDown } from './failure.ts';
import { withSignal } from './lazy-property.ts';
import { OUTAGE, type RunInbox } from './run-inbox.ts';
import { TimedCall } from './timed-call.ts';

type Failures = ReadonlyMap<Job, unknown>;

export type BatchEnding =
  /** The records that are neither done nor failed came after a failed one of their key. */
  | { readonly kind: 'returned'; readonly done: readonly Job[]; readonly failures: Failures }
  /** The same in a transaction, where the `others` would have been done and must now run again. */
  | { readonly kind: 'rolled-back'; readonly others: readonly Job[]; readonly failures: Failures }
  | { readonly kind: 'threw'; readonly thrown: unknown }
  | { readonly kind: 'unavailable' };

/** One call of `handleBatch`, for records whose claims this run holds. */
export async function callBatch(run: Run, jobs: readonly Job[]): Promise<BatchEnding> {
  const { runtime, inbox } = run;
  const call = new TimedCall(run, jobs);
  const ending = await (inbox ? callInTransaction(run, inbox, jobs, call) : callAndSend(run, jobs, call));
  if (ending.kind === 'unavailable') return ending;
  if (ending.kind !== 'threw') {
    runtime.flow.succeeded(call.round);
    // A throttle pauses the rerun of the others, so a call of the same size would be rolled back for ever.
    const isTooLarge =
      ending.kind === 'rolled-back' &&
      [...ending.failures.values()].some((thrown) => failureOf(thrown).kind === 'backpressure');
    runtime.flow.calledWith(jobs.length, isTooLarge);
    for (const [job, thrown] of ending.failures) slowDown(run, job, thrown, call);
    return ending;
  }
  const thrown = call.causeOf(ending.thrown);
  if (call.timeout || isTimeOut(thrown)) runtime.flow.calledWith(jobs.length, true);
  // Once for each partition.
  for (const job of new Map(jobs.map((each) => [each.record.partition, each])).values())
    slowDown(run, job, thrown, call);
  return { kind: 'threw', thrown };
}

async function callAndSend(run: Run, jobs: readonly Job[], call: TimedCall): Promise<BatchEnding> {
  const { failure, failures, published } = await callHandler(run, jobs, call, undefined);
  call.end();
  if (failure) return { kind: 'threw', ...failure };
  const done = doneOf(jobs, failures);
  const unsent =
    published.size > 0 && (await send(run, Promise.all(done.flatMap((job) => published.get(job) ?? []))));
  return unsent ? { kind: 'threw', ...unsent } : { kind: 'returned', done, failures };
}

/** A failed message's writes cannot be told from the others', so one failure rolls back the whole call. */
async function callInTransaction(
  run: Run,
  inbox: RunInbox,
  jobs: readonly Job[],
  call: TimedCall,
): Promise<BatchEnding> {
  const rollBack = new Error('The handler has failed some of its messages.');
  let failures = new Map<Job, unknown>();
  const failure = await inbox.commit(run, jobs, call, async (fresh, transaction) => {
    const handled = await callHandler(run, fresh, call, transaction.tx);
    if (handled.failure) throw handled.failure.thrown;
    // guard: failure-rolls-back
    if (handled.failures.size === 0) return handled.published;
    failures = handled.failures;
    // After one failed statement all later ones fail, so the handler may have blamed healthy messages.
    await transaction.read([]).catch(() => Promise.reject(failures.values().next().value));
    throw rollBack;
  });
  if (failure === OUTAGE) return { kind: 'unavailable' };
  if (!failure) return { kind: 'returned', done: jobs, failures };
  if (failure.thrown !== rollBack) return { kind: 'threw', ...failure };
  return { kind: 'rolled-back', others: doneOf(jobs, failures), failures };
}

interface Handled {
  readonly failure: Thrown | undefined;
  readonly failures: Map<Job, unknown>;
  readonly published: ReadonlyMap<Job, readonly Promise<Unsent>[]>;
}

async function callHandler(run: Run, jobs: readonly Job[], call: TimedCall, tx: unknown): Promise<Handled> {
  const { consumer, runtime } = run;
  const byMessage = new Map<BatchMessage<object>, Job>();
  const failures = new Map<Job, unknown>();
  const effects = new Map<Job, Effects>();
  let ended = false;
  const jobOf = (name: string, message: BatchMessage<object>): Job => {
    if (ended) throw tooLate(`context.${name}`);
    const job = byMessage.get(message);
    if (job) return job;
    throw new TypeError(`context.${name} takes one of the call's own messages first, and not a copy of it.`);
  };
  const fields: Omit<BatchContext, 'signal'> & { tx: unknown } = {
    tx,
    logger: runtime.logger,
    fail: (message, error) => void failures.set(jobOf('fail', message), readable(error)),
    publish(message, topic, payload, options) {
      const job = jobOf('publish', message);
      const own = effects.get(job) ?? new Effects(run, job, job.claim!);
      effects.set(job, own);
      return own.publish(topic as Topic, payload, options);
    },
  };
  const context = withSignal(fields, () => call.signal);

  let failure: Thrown | undefined;
  try {
    for (const job of jobs) {
      const message = job.calls++ === 0 ? job.message! : await freshMessage(consumer, job);
      byMessage.set(Object.assign(message, { idempotencyKey: idempotencyKeyOf(job) }), job);
    }
    await consumer.handleBatch!([...byMessage.keys()] as BatchMessage[], context);
  } catch (thrown) {
    failure = { thrown };
  }
  ended = true;
  for (const [job, own] of effects) {
    await own.end();
    if (own.failure && !failures.has(job)) failures.set(job, own.failure.thrown);
  }
  return { failure, failures, published: new Map(Array.from(effects, ([job, own]) => [job, own.published])) };
}

/** The records before each key's first failure. It drops the key's later failures, which the first may have caused. */
function doneOf(jobs: readonly Job[], failures: Map<Job, unknown>): readonly Job[] {
  if (failures.size === 0) return jobs;
  const stopped = new Set<string>();
  return jobs.filter((job) => {
    // guard: batch-key-stops
    const isBehind = job.queues.some((queue) => stopped.has(queue));
    if (!isBehind && !failures.has(job)) return true;
    if (isBehind) failures.delete(job);
    for (const queue of job.queues) stopped.add(queue);
    return false;
  });
}
