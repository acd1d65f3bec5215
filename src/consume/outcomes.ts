// The ways in which a record's turn ends. Those that change a line reject if DynamoDB fails.
import type { Claimant } from '../claims/run-claims.ts';
import type { Letter, Original } from '../dead-letters/format.ts';
import { DEAD_LETTER_TIMEOUT_MS } from '../define/timing.ts';
import type { Claim, Failures } from '../ports/claim-store.ts';
import type { HandBackReason } from '../ports/reporter.ts';
import type { Claimed, LineHandle, Wait } from '../waiting/line.ts';
import { ownLineId } from '../waiting/names.ts';
import type { Turn } from './admission/scheduler.ts';
import { ownKeyOf } from './identity.ts';
import { keyLineOf, type Fault, type Job } from './job.ts';
import { redacted } from './report/redact.ts';
import type { Run } from './run.ts';

const SAME_BIZ_ID = 'An earlier message has the same bizId and a different payload or type.';
const CONFLICT: Fault = { reason: 'conflict', error: SAME_BIZ_ID, logged: SAME_BIZ_ID, attempts: 0 };
/** For a replayed conflict that has not conflicted under its payload. Its next replay must get no narrower identity. */
export const FIRST_CONFLICT: Fault & Pick<Original, 'wasConflict'> = { ...CONFLICT, wasConflict: false };

export const claimed = ({ original, from }: Job, claim: Claim): Claimed => ({
  claim,
  original,
  entry: from?.entry,
});

export function settled(job: Job, outcome: Job['outcome'], reason?: Job['reason']): Turn {
  job.outcome = outcome;
  job.reason = reason;
  return 'settled';
}

export const isSettled = ({ outcome }: Job): boolean => outcome !== 'handed-back';

export function handBack(run: Run, job: Job, reason: HandBackReason): Turn {
  if (job.claimant) run.claims.receipt.mark(job.claimant.slot, 'released');
  if (reason === 'backpressure') job.againAt ??= run.runtime.flow.pausedUntil(job.record);
  job.reason = reason;
  return 'unsettled';
}

/** For a record whose call has not failed. The inbox may have found that it is a repeat. */
export function succeed(run: Run, job: Job, claim: Claim, isCommitted: boolean): Turn | Promise<Turn> {
  const { leads, repeat } = job;
  if (repeat === 'conflict') return deadLetter(run, job, claim, CONFLICT, true);
  if (repeat === 'skipped-conflict') run.log.skippedConflict(job);
  else if (repeat && job.original.replays > 0) run.log.skippedReplay(job, 'done');
  run.claims.receipt.mark(claim.slot, 'done', isCommitted);
  if (!repeat) run.runtime.outage.succeeded();
  const outcome = repeat ? 'duplicate' : 'done';
  if (!leads) return settled(job, outcome);
  return leave(job, leads, true).then((hasLeft) =>
    hasLeft ? settled(job, outcome) : handBack(run, job, 'held'),
  );
}

/** Lets the records behind a settled one go on. False if another invocation has changed the line. */
export async function leave(
  { from }: Job,
  line: LineHandle | undefined,
  releases: boolean,
): Promise<boolean> {
  // Only a record from the line stops it. A duplicate from the topic must not: the held record may be in this batch
  // too, with its dead letter still to be written.
  if (from && line?.hold && !releases) line.isStopped = true;
  // Release first. If the process crashed after removing the entry, nothing would ever release the key.
  // guard: release-before-removal
  if (line?.hold && releases && !(await line.release())) return false;
  from?.line.pass(from.entry);
  return true;
}

/** Stores the record behind the others of its key. Undefined if the line or the claim has changed. */
export async function join(run: Run, job: Job, claim: Claim, line: LineHandle): Promise<Turn | undefined> {
  if (!run.budget.mayStore) return handBack(run, job, 'deadline');
  if (!(await line.append(claimed(job, claim)))) return undefined;
  return settled(job, line.hold ? 'queued' : 'deferred', 'order');
}

/** Lets the record, which is next of its key, wait outside its partition. */
export async function defer(
  run: Run,
  job: Job,
  claim: Claim,
  wait: Wait,
  isStatedDelay: boolean = false,
): Promise<Turn> {
  const { budget, claims, lines } = run;
  if (!budget.mayStore) return handBack(run, job, 'deadline');
  const keyLine = orderedLineOf(run, job, claim);
  const line = job.leads ?? lines.handle(keyLine ?? ownLineId(claim.key));
  line.isStatedDelay = isStatedDelay;
  const record = claimed(job, claim);
  if (job.from) claims.receipt.mark(claim.slot, 'released');
  // A keyless record has a line of its own, which may be left from its last wait.
  else if (!job.leads && keyLine === undefined) await line.reread();

  let isStored: boolean;
  if (job.leads) isStored = await line.postpone(record, wait);
  else if (line.line) isStored = await line.append(record);
  else isStored = await line.open(record, keyLine === undefined ? null : job.original.record.key, wait);
  return isStored ? settled(job, 'deferred', wait.lastFailure?.kind ?? 'order') : handBack(run, job, 'held');
}

/** Notes the failures in the claim, where the next delivery finds them. */
export async function withFailures(
  { claims }: Run,
  claim: Claim,
  failures: Failures | undefined,
): Promise<void> {
  if (failures !== claim.failures) await claims.replace(claim, { ...claim, failures });
}

/** `isDone`: a transaction has committed for its bizId, so its key has nothing to wait for. */
export async function deadLetter(
  run: Run,
  job: Job,
  claim: Claim,
  fault: Fault,
  isDone: boolean = false,
): Promise<Turn> {
  const { consumer, runtime, claims, lines } = run;
  // A claim by position cannot record a dead letter or its replays, so the record gets a claim of its own.
  // guard: unpack-before-letter
  if (!(await claims.unpack(claim))) return handBack(run, job, 'held');
  const keyLine =
    consumer.onDeadLetter === 'hold-key' && !isDone ? orderedLineOf(run, job, claim) : undefined;
  // A record that was deferred under `ordering: 'none'`, before a deploy changed that, is not in its key's line.
  const holds = keyLine !== undefined && (job.leads?.id ?? keyLine) === keyLine;
  // Hold first. Otherwise an operator could discard the letter before the hold exists, and the key would stay held.
  // guard: hold, hold-before-letter
  if (holds && !(await lines.handle(keyLine).holdFor(claimed(job, claim)))) return handBack(run, job, 'held');

  const send = (letter: Letter, timeoutMs: number): Promise<void> =>
    runtime.deadLetters.send(letter, timeoutMs);
  // guard: letter-before-dead
  if (!(await writeLetter(run, job, fault, claim.stamp, send))) return 'unsettled';
  // Only now: a crash before this line repeats the letter, whereas the other order would lose it.
  claims.receipt.mark(claim.slot, 'dead');
  const line = holds ? job.from?.line.line : undefined;
  if (line) run.log.queuedBehind(line.next - line.front.first - 1);
  if (!(await leave(job, job.leads, !holds))) return handBack(run, job, 'held');
  return settled(job, 'dead-lettered', fault.reason);
}

/** False if the record is handed back instead. */
export async function conflict(run: Run, job: Job, { key, type, stamp }: Claimant): Promise<boolean> {
  const isByBizId = key === ownKeyOf(run.consumer.group, { bizId: job.bizId ?? '', type });
  const delivered = job.from ? job.original.record : job.record;
  return writeLetter(run, job, isByBizId ? FIRST_CONFLICT : CONFLICT, stamp, (letter, timeoutMs) =>
    run.runtime.deadLetters.sendOnce(delivered, letter, timeoutMs),
  );
}

async function writeLetter(
  run: Run,
  job: Job,
  fault: Fault,
  stamp: number,
  send: (letter: Letter, timeoutMs: number) => Promise<void>,
): Promise<boolean> {
  const { consumer, runtime, budget, log } = run;
  const timeoutMs = Math.min(DEAD_LETTER_TIMEOUT_MS, budget.remainingMs);
  // A record that release 0.1.0 deferred, and that no longer decodes, leaves a claim that only its ticket opens.
  const ticket = typeof job.work === 'function' ? undefined : job.original.ticket;
  try {
    if (timeoutMs <= 0) throw new Error('No time was left to write the dead letter.');
    await send(
      {
        ...job.original,
        ...fault,
        error: redacted(consumer, fault.error),
        stamp,
        ticket,
        group: consumer.group,
        time: runtime.clock.now(),
      },
      timeoutMs,
    );
  } catch (error) {
    log.unavailable('Kafka', error);
    log.handedBack(job, fault);
    handBack(run, job, 'unavailable');
    return false;
  }
  log.deadLettered(job, fault);
  return true;
}

/** Undefined for a record that waits by itself, as does one that release 0.1.0 deferred. */
function orderedLineOf({ consumer }: Run, job: Job, claim: Claim): string | undefined {
  return consumer.ordering === 'none' || claim.deferral ? undefined : keyLineOf(consumer, job);
}
