import { AsyncResource } from 'node:async_hooks';
import type { Logger } from '@aws-lambda-powertools/logger';
import type { HandlerContext } from '../../define/consumer.ts';
import type { Topic } from '../../define/topic.ts';
import type { Claim } from '../../ports/claim-store.ts';
import { idempotencyKeyOf, idsOf, type Handler, type Job } from '../job.ts';
import type { Run } from '../run.ts';
import { Effects, send, tooLate, type Thrown } from './effects.ts';
import { failed, faultOf, slowDown, type Ending } from './failure.ts';
import { withLogger, withSignal } from './lazy-property.ts';
import { OUTAGE, type RunInbox } from './run-inbox.ts';
import { TimedCall } from './timed-call.ts';

const SUCCEEDED: Ending = { kind: 'succeeded' };
const COMMITTED: Ending = { kind: 'committed' };

interface Handled {
  readonly failure: Thrown | undefined;
  readonly effects?: Effects | undefined;
}

/** One call of a handler for one record. */
export async function attempt(run: Run, job: Job, claim: Claim, handle: Handler): Promise<Ending> {
  const { runtime, inbox, log } = run;
  const call = new TimedCall(run, [job]);
  let { failure, effects } = await (inbox
    ? callInTransaction(run, inbox, job, claim, handle, call)
    : callHandler(run, job, claim, handle, call, undefined));
  // A transaction has ended the call itself, before its send.
  if (!inbox) call.end();

  if (failure === OUTAGE) return { kind: 'refused', reason: 'unavailable' };
  if (effects?.refusal) return { kind: 'refused', reason: effects.refusal };
  // guard: publish-before-done, publish-on-success
  if (effects && !failure) failure = await send(run, Promise.all(effects.published));
  const isCommitted = effects?.committed === true;
  if (!failure) {
    runtime.flow.succeeded(call.round);
    return isCommitted ? COMMITTED : SUCCEEDED;
  }

  const thrown = call.causeOf(failure.thrown);
  // After a commit nothing may run again. A message that was refused is still worth a dead letter.
  if (isCommitted && !effects?.failure) {
    log.failedAfterCommit(job, faultOf(thrown, job.attempt));
    return COMMITTED;
  }
  slowDown(run, job, thrown, call);
  return failed(job, thrown, isCommitted);
}

/** The transaction stores and sends what was published, so no effects are left over. */
async function callInTransaction(
  run: Run,
  inbox: RunInbox,
  job: Job,
  claim: Claim,
  handle: Handler,
  call: TimedCall,
): Promise<Handled> {
  const failure = await inbox.commit(run, [job], call, async (_, { tx }) => {
    const handled = await callHandler(run, job, claim, handle, call, tx);
    if (handled.failure) throw handled.failure.thrown;
    return new Map([[job, handled.effects?.published ?? []]]);
  });
  return { failure };
}

async function callHandler(
  run: Run,
  job: Job,
  claim: Claim,
  handle: Handler,
  call: TimedCall,
  tx: unknown,
): Promise<Handled> {
  // Made on first use: each costs more than all the rest of a record's handling.
  let logger: Logger | undefined;
  let effects: Effects | undefined;
  let ended = false;
  const ownEffects = (): Effects => {
    if (ended) throw tooLate('context.publish or context.transact');
    return (effects ??= new Effects(run, job, claim));
  };
  const fields: Omit<HandlerContext, 'signal' | 'logger'> & { tx: unknown } = {
    tx,
    attempt: job.attempt,
    idempotencyKey: idempotencyKeyOf(job),
    publish: (topic, payload, options) => ownEffects().publish(topic as Topic, payload, options),
    transact: (items) => ownEffects().transact(items),
  };
  const context = withLogger(
    withSignal(fields, () => call.signal),
    () => (logger ??= run.runtime.logger.createChild({ persistentKeys: idsOf(job) })),
  );

  let failure: Thrown | undefined;
  try {
    // In a scope of its own, or what it gives `AsyncLocalStorage.enterWith` would reach the records that start next.
    await new AsyncResource('millrace.handler').runInAsyncScope(handle, undefined, context, job);
  } catch (thrown) {
    failure = { thrown };
  }
  ended = true;
  if (effects) await effects.end();
  return { failure: failure ?? effects?.failure, effects };
}
