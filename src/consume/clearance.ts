// The first half of a record's turn: it wins its claim, and finds out whether it is next of its key.
import { isForgotten, type Decision } from '../claims/decide.ts';
import { DONE_RUN } from '../claims/packs.ts';
import type { Claimant } from '../claims/run-claims.ts';
import { LEASE_MARGIN_MS } from '../define/timing.ts';
import { isSamePayload, isSameType } from '../formats/fingerprint.ts';
import type { Claim } from '../ports/claim-store.ts';
import { TRUST_MS } from '../waiting/directory.ts';
import { holderOf, type LineHandle } from '../waiting/line.ts';
import { lineIdIn } from '../waiting/names.ts';
import type { Turn } from './admission/scheduler.ts';
import { claimKeyOf, isResent, ownKeyOf } from './identity.ts';
import { keyLineOf, type Job } from './job.ts';
import {
  claimed,
  conflict,
  deadLetter,
  defer,
  FIRST_CONFLICT,
  handBack,
  join,
  leave,
  settled,
  succeed,
} from './outcomes.ts';
import type { Run } from './run.ts';

/** If other invocations change the line this often while a record tries to join it, the record is handed back. */
const JOIN_TRIES = 3;

/** The usual case, which takes no request and no wait: the record's claim, if it is won and no line is in the way. */
export function clearedAtOnce(
  { claims, lines, legacyRetries }: Run,
  { claimant, original }: Job,
): Claim | undefined {
  return lines.isEmpty && !legacyRetries && original.replays === 0 ? claims.wonBy(claimant!) : undefined;
}

/** Sets `job.claim` if the record may run, and otherwise says how its turn ended. Rejects if DynamoDB fails. */
export async function clear(
  run: Run,
  job: Job,
  claimant: Claimant,
  alone: boolean,
): Promise<Turn | undefined> {
  const { runtime, budget, claims } = run;
  const decision = await claims.decide(claimant);
  if (decision.kind === 'held') return handBack(run, job, 'held');
  if (decision.kind === 'skip' || decision.kind === 'conflict') return pass(run, job, claimant, decision);

  const { claim } = decision;
  if (decision.kind === 'take-over') {
    // Take the claim only if the handler can start now. A crash counts against every claim that this invocation holds.
    const obstacle = budget.obstacleTo(job.record, runtime.flow);
    if (obstacle) return handBack(run, job, obstacle);
    // guard: alone
    if (claim.crashes > 0 && !alone) return 'alone';
    // guard: ran-as-conflict
    if (await ranAsConflict(run, job, claimant, decision.seen))
      return pass(run, job, claimant, { kind: 'ran' });
    if (!(await claims.replace(decision.seen, claim))) return handBack(run, job, 'held');
    // Nobody has had this entry, and this invocation has settled the one before, so nothing can have stopped the line.
    if (decision.seen.run === claimant.ticket && job.from?.line.hasReached(job.from.entry))
      return takePlace(run, job, claim, job.from.line);
  } else if (clearedAtOnce(run, job)) {
    job.claim = claim;
    return undefined;
  }
  // guard: reread-after-take-over
  return takePlace(run, job, claim, await lineOf(run, job, decision.kind === 'take-over'));
}

/**
 * `isTouched`: another invocation has had the record, and may have opened or changed its line a moment ago. The
 * line is then read after the claim, whatever the directory says.
 */
async function lineOf(
  { consumer, lines }: Run,
  job: Job,
  isTouched: boolean,
): Promise<LineHandle | undefined> {
  const mustRead = isTouched || job.from !== undefined || job.original.replays > 0;
  if (!mustRead && lines.isEmpty) return undefined;
  const id = job.from?.line.id ?? keyLineOf(consumer, job);
  if (id === undefined || !mustRead) return id === undefined ? undefined : lines.known(id);
  const line = lines.handle(id);
  await line.reread();
  return line;
}

async function takePlace(
  run: Run,
  job: Job,
  claim: Claim,
  line: LineHandle | undefined,
): Promise<Turn | undefined> {
  const { consumer, runtime, budget, legacyRetries } = run;
  const { original, from } = job;
  const isOrdered = consumer.ordering !== 'none' && !claim.deferral;
  if (from) {
    // guard: overtaken
    if (from.line.isOvertaken) return handBack(run, job, 'held');
    job.leads = from.line;
  } else if (line?.isHeldFor(original, claim.key)) {
    // This is the held record's replay. Move the hold to it first, so that discarding the old letter cannot release
    // the key while the replay runs.
    // guard: hold-passes-to-replay
    if (!(await line.holdFor(claimed(job, claim)))) return handBack(run, job, 'held');
    job.leads = line;
  } else if (line && isOrdered) {
    // guard: wait-in-line
    for (let tries = 1; line.line; tries++) {
      const turn = await join(run, job, claim, line);
      if (turn) return turn;
      await line.reread();
      if (tries === JOIN_TRIES || line.isHeldFor(original, claim.key)) return handBack(run, job, 'held');
    }
    // A replay arrives on the retry topic, so another invocation may be running a live record of its key right now. It
    // opens a line, and waits until every invocation that began without seeing that line has ended. So does one that will
    // only hold the key, as its next replay would run at once.
    // guard: replay-waits
    if (original.replays > 0 && (typeof job.work === 'function' || consumer.onDeadLetter === 'hold-key'))
      return defer(run, job, claim, { delayMs: budget.wholeMs + TRUST_MS + LEASE_MARGIN_MS });
  }

  const lineId = legacyRetries && keyLineOf(consumer, job);
  const waitMs = lineId && (await legacyRetries.waitMs(claim, lineId, runtime.clock.now()));
  if (waitMs) return defer(run, job, claim, { delayMs: waitMs });

  const resent = original.wasConflict && (await resentMeanwhile(run, job, claim));
  if (resent === 'running') return handBack(run, job, 'held');
  // The resend will run, or has a letter. The next replay of this one finds its claim in time, and shares it.
  if (resent === 'elsewhere') return deadLetter(run, job, claim, FIRST_CONFLICT, true);
  if (resent === 'done') {
    job.repeat = 'duplicate';
    return succeed(run, job, claim, false);
  }
  job.claim = claim;
  return undefined;
}

/**
 * A conflict's replay and the producer's resend of its payload can arrive together, and each find no claim of the
 * other's. So the replay looks again once it has its own claim, just before it runs.
 */
async function resentMeanwhile(
  { consumer, runtime, claims }: Run,
  { message, claimant }: Job,
  claim: Claim,
): Promise<'done' | 'running' | 'elsewhere' | undefined> {
  const key = message && ownKeyOf(consumer.group, { bizId: message.bizId, type: claimant!.type });
  const found = key && key !== claim.key ? await claims.read(key) : undefined;
  if (!found || !isResent(found.claim, claim)) return undefined;
  const now = runtime.clock.now();
  if (isForgotten(found.claim, found.state, claim.stamp, now)) return undefined;
  if (found.state === 'done') return 'done';
  return found.state === 'none' && found.claim.run !== claim.run && now < found.claim.leaseUntil
    ? 'running'
    : 'elsewhere';
}

type Passing = Extract<Decision, { kind: 'skip' | 'conflict' }> | { readonly kind: 'ran' };

/**
 * Whether the copy that has the claim may have opened a line, or held its key. Even a done one may have, if its
 * transaction timed out and landed later.
 */
function mayHaveLeftLine({ state, seen }: Extract<Decision, { kind: 'skip' }>): boolean {
  return state !== 'done' || seen.ticket !== undefined || (seen.done && seen.run !== DONE_RUN);
}

/** For a record that does not run, as another copy has the claim. */
async function pass(run: Run, job: Job, claimant: Claimant, decision: Passing): Promise<Turn> {
  const { claims, lines, log } = run;
  const skip = decision.kind === 'skip' ? decision : undefined;
  // guard: reread-after-skip
  const line = await lineOf(run, job, skip !== undefined && mayHaveLeftLine(skip));
  if (job.from?.line.isOvertaken) return handBack(run, job, 'held');
  // This may be a redelivery, after a crash that kept the line's signal from being sent.
  // guard: signal-after-redelivery
  if (line) line.owesSignal = true;
  const waitsIn = skip?.state === 'deferred' ? lineIdIn(skip.seen.ticket) : undefined;
  // guard: signal-for-other-line
  if (waitsIn !== undefined && waitsIn !== line?.id) lines.signalAtEnd(waitsIn);

  // A message of another type is no repeat, whatever `onConflict` says.
  const isLettered =
    decision.kind === 'conflict' &&
    (run.consumer.onConflict !== 'skip' || !isSameType(decision.seen.fingerprint, claimant.fingerprint));
  if (isLettered && !(await conflict(run, job, claimant))) return 'unsettled';
  if (skip?.state === 'done') await claims.renew(skip.seen);
  // A conflict has the same bizId, and so the same claim key, as the held record. It must not release the key.
  const isHeld = line?.isHeldFor(job.original, skip && claimant.key) === true;
  // A crash between the hold and its letter leaves the held record at the front of its line, still to be lettered.
  const isAtFront = waitsIn === line?.id && line?.hold?.claimKey === claimant.key;
  const death = isHeld && !isAtFront && skip?.state === 'dead' && (await deathOf(run, line!, claimant));
  if (death === 'unknown') return handBack(run, job, 'held');
  // guard: duplicate-keeps-hold
  const staysHeld = isHeld && (isAtFront || death === 'here');
  if (!(await leave(job, line, isHeld && !staysHeld))) return handBack(run, job, 'held');

  if (isLettered) return settled(job, 'dead-lettered', 'conflict');
  if (decision.kind === 'conflict') log.skippedConflict(job);
  if (skip && job.original.replays > 0 && claimant.ticket === undefined) log.skippedReplay(job, skip.state);
  return settled(job, 'duplicate');
}

/**
 * One bizId can be sent under two keys. Say a process holds key A for it and crashes before writing the letter, and
 * the copy under key B is then dead-lettered. Key A must be released, as its letter will never come. The answer is
 * unknown while a third copy has the claim.
 */
async function deathOf(
  { claims }: Run,
  { hold }: LineHandle,
  { key }: Claimant,
): Promise<'here' | 'elsewhere' | 'unknown'> {
  if (key !== hold?.claimKey) return 'here';
  const found = await claims.read(key);
  // guard: died-elsewhere
  const isHere = found !== undefined && holderOf(found.claim) === hold.holder;
  if (isHere) return 'here';
  return found?.state === 'dead' ? 'elsewhere' : 'unknown';
}

/** Whether a payload that would take over from another has already been replayed as a conflict, under its own claim. */
async function ranAsConflict(
  { consumer, runtime, claims }: Run,
  job: Job,
  claimant: Claimant,
  seen: Claim,
): Promise<boolean> {
  if (job.from || isSamePayload(seen.fingerprint, claimant.fingerprint)) return false;
  if (claimant.key !== ownKeyOf(consumer.group, claimant)) return false;
  const key = claimKeyOf(consumer.group, { ...job.original, wasConflict: true }, claimant);
  const found = await claims.read(key);
  return found !== undefined && !isForgotten(found.claim, found.state, claimant.stamp, runtime.clock.now());
}
