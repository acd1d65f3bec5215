// One turn of a record: win its claim, call the handler once, and act on what policy.ts says about a failure.
import type { Claim } from '../ports/claim-store.ts';
import { sleep } from '../ports/clock.ts';
import { admit, refusalOf, type Refusal } from './admission/admit.ts';
import type { Turn } from './admission/scheduler.ts';
import { clear, clearedAtOnce } from './clearance.ts';
import { attempt } from './execute/attempt.ts';
import { ignore } from './ignore.ts';
import type { Ending } from './execute/failure.ts';
import { Halving } from './execute/halving.ts';
import type { Fault, Handler, Job } from './job.ts';
import { deadLetter, defer, handBack, isSettled, settled, succeed, withFailures } from './outcomes.ts';
import { actionFor, type Failure, type Situation } from './policy.ts';
import { storedError } from './report/redact.ts';
import type { Run } from './run.ts';

/** Another record of the batch may have caused the first crash. The next two happen while this one runs alone. */
const MAX_CRASHES = 3;

export async function takeTurn(run: Run, job: Job, alone: boolean): Promise<Turn> {
  if (isSettled(job)) return run.spans?.around(job, async () => 'settled' as const) ?? 'settled';
  // The reason that is reported if the invocation runs out of time during this turn.
  job.reason = 'deadline';
  try {
    // The record ahead has just been deferred or dead-lettered, so this one stays in its line.
    // guard: stopped-line
    if (job.from?.line.isStopped && !job.claim) return settled(job, undefined);
    if (alone) return await takeTurnAlone(run, job);
    const turn = traced(run, job, false);
    return turn instanceof Promise ? await turn : turn;
  } catch (error) {
    run.log.unavailable('DynamoDB', error);
    return handBack(run, job, 'unavailable');
  }
}

/** After a crash, runs the record with no other handler beside it, so that a second crash can only be its fault. */
async function takeTurnAlone(run: Run, job: Job): Promise<Turn> {
  const { runtime, claims } = run;
  // Save first: if this record kills the process, the records that have finished must not run again.
  if (!(await claims.receipt.save())) return handBack(run, job, 'unavailable');
  for (;;) {
    const turn = await traced(run, job, true);
    if (typeof turn === 'string') {
      // Save again: if a later record kills the process, the crash must not count against this one.
      await claims.receipt.save();
      return turn;
    }
    await sleep(runtime.clock, turn.waitMs);
  }
}

function traced(run: Run, job: Job, alone: boolean): Turn | Promise<Turn> {
  return run.spans?.around(job, async () => proceed(run, job, alone)) ?? proceed(run, job, alone);
}

// From here to the handler, a step makes a promise only if it has to wait. Each costs a twentieth of a record's time.
function proceed(run: Run, job: Job, alone: boolean): Turn | Promise<Turn> {
  const { claimant, work } = job;
  if (job.isIgnored) return ignore(run, job, alone);
  const { ending } = job;
  job.ending = undefined;
  if (ending) return endTurn(run, job, job.claim!, ending);
  if (!claimant || !work) return handBack(run, job, 'unavailable');
  job.claim ??= clearedAtOnce(run, job);
  if (job.claim) return actOn(run, job, job.claim, work, alone);
  return clear(run, job, claimant, alone).then((ended) =>
    job.claim ? actOn(run, job, job.claim, work, alone) : ended!,
  );
}

function actOn(
  run: Run,
  job: Job,
  claim: Claim,
  work: Handler | Fault,
  alone: boolean,
): Turn | Promise<Turn> {
  if (typeof work !== 'function') return deadLetter(run, job, claim, work);
  if (job.from?.givenUp) {
    const error = `Given up by an operator after ${job.from.givenUp.error}`;
    return deadLetter(run, job, claim, { reason: 'failed', error, logged: error, attempts: 0 });
  }
  // guard: crash-limit
  if (claim.crashes < MAX_CRASHES) return handle(run, job, claim, work, alone);

  const error = `The process ended abruptly or the handler hung, on ${claim.crashes} deliveries.`;
  return deadLetter(run, job, claim, { reason: 'crashed', error, logged: error, attempts: claim.crashes });
}

/** The rate limit counts a batch's calls, and not its records. */
const isBatched = ({ consumer }: Run, job: Job): boolean =>
  consumer.handleBatch !== undefined && job.message !== undefined;

function handle(run: Run, job: Job, claim: Claim, call: Handler, alone: boolean): Turn | Promise<Turn> {
  const admission = isBatched(run, job) ? refusalOf(run, job.record) : admit(run, job.record);
  return admission instanceof Promise
    ? admission.then((refusal) => start(run, job, claim, call, alone, refusal))
    : start(run, job, claim, call, alone, admission);
}

function start(
  run: Run,
  job: Job,
  claim: Claim,
  call: Handler,
  alone: boolean,
  refusal: Refusal | undefined,
): Turn | Promise<Turn> {
  // The partition is paused. The scheduler runs other partitions' records until the pause is over.
  if (typeof refusal === 'object') return refusal;
  if (refusal && !job.fault) return handBack(run, job, refusal);
  if (refusal) return conclude(run, job, claim, { kind: 'error' }, job.fault!, false);

  if (job.fault) {
    run.log.retrying(job, job.fault);
    job.fault = undefined;
    job.attempt++;
  }
  if (!isBatched(run, job))
    return attempt(run, job, claim, call).then((ending) => endTurn(run, job, claim, ending));
  if (!alone) return 'gathered';
  return new Halving(run, [job], () => true).run().then(() => (isSettled(job) ? 'settled' : { waitMs: 0 }));
}

function endTurn(run: Run, job: Job, claim: Claim, ending: Ending): Turn | Promise<Turn> {
  if (ending.kind === 'refused') return handBack(run, job, ending.reason);
  if (ending.kind !== 'failed') return succeed(run, job, claim, ending.kind === 'committed');
  if (ending.isCommitted) return deadLetter(run, job, claim, ending.fault, true);
  return conclude(run, job, claim, ending.failure, ending.fault, true);
}

/** Does what the policy says. */
async function conclude(
  run: Run,
  job: Job,
  claim: Claim,
  failure: Failure,
  fault: Fault,
  mayRetry: boolean,
): Promise<Turn> {
  const { consumer, runtime, log } = run;
  const situation = situationOf(run, job, claim, mayRetry);
  const action = actionFor(failure, situation, consumer);
  if (action.kind === 'pause') return { waitMs: 0 };
  if (action.kind === 'retry') {
    job.fault = fault;
    // No jitter for `handleBatch`, so that the failed records are retried in one call.
    const jitter = consumer.handleBatch ? 0 : Math.random() / 2;
    return { waitMs: Math.round(action.maxDelayMs * (1 - jitter)) };
  }

  const isError = failure.kind === 'error';
  if (isError) runtime.outage.failed(situation.now, situation.failures === undefined);
  if (action.kind === 'dead-letter') return deadLetter(run, job, claim, fault);

  const { delayMs, failures, isStated } = action;
  const reason = isError ? 'failed' : 'backpressure';
  if (isError) log.failing(failures?.forMs ?? 0);
  if (action.kind === 'hand-back') {
    await withFailures(run, claim, failures);
    job.againAt = situation.now + delayMs;
    if (isError) log.handedBack(job, fault);
    return handBack(run, job, reason);
  }
  const lastFailure = { kind: reason, error: storedError(consumer, fault.logged) } as const;
  const turn = await defer(run, job, { ...claim, failures }, { delayMs, lastFailure }, isStated);
  if (turn !== 'settled') log.handedBack(job, fault);
  else if (isError) log.deferred(job, fault, situation.now + delayMs);
  return turn;
}

/** Whether one more failure would make the record a dead letter. */
export function isLastChance(run: Run, job: Job): boolean {
  return (
    actionFor({ kind: 'error' }, situationOf(run, job, job.claim!, true), run.consumer).kind === 'dead-letter'
  );
}

function situationOf(
  { consumer, runtime, budget }: Run,
  job: Job,
  claim: Claim,
  mayRetry: boolean,
): Situation {
  const now = runtime.clock.now();
  const rounds = claim.deferral?.rounds;
  // A replay or a record from a line blocks no partition, so it need not wait out an outage in Kafka.
  const hasLeft = job.from !== undefined || job.original.record !== job.record;
  return {
    now,
    attempt: job.attempt,
    failures: claim.failures ?? (rounds ? { lastAt: now, forMs: 0, rounds } : undefined),
    mayRetry: mayRetry && !budget.obstacle(),
    mayDefer:
      runtime.outbox !== undefined && budget.mayStore && (hasLeft || consumer.ordering !== 'partition'),
    outageMs: hasLeft ? undefined : runtime.outage.lastedMs,
    spreadAt: runtime.outage.spreadAt,
  };
}
