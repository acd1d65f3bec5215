// Chooses the records for one call of `handleBatch`: the next record of each key, and the later ones that can follow
// it.
import pLimit from 'p-limit';
import { REQUESTS_AT_ONCE } from '../claims/run-claims.ts';
import { isSamePayload } from '../formats/fingerprint.ts';
import type { Claim } from '../ports/claim-store.ts';
import type { Together } from './admission/scheduler.ts';
import { Halving } from './execute/halving.ts';
import { keyLineOf, type Job } from './job.ts';
import { isSettled } from './outcomes.ts';
import type { Run } from './run.ts';
import { isLastChance } from './turn.ts';

/**
 * A later record's claim if it can join the call. `passed`: it is a duplicate. `stops`: it and those behind it must
 * wait.
 */
type FollowerClaim = Claim | 'passed' | 'stops';

/** Makes a follower's requests in their turn, and gives their result. False if their turn came too late. */
type InTime = (requests: () => Promise<boolean>) => Promise<boolean>;

const LEAST_FOLLOWERS = 100;

/** `jobs` are all of the batch. */
export function gathering(run: Run, jobs: readonly Job[]): Together<Job> {
  let maxFollowers = Infinity;
  return {
    gatherUntil: () => run.budget.gatherUntil(),
    async handle(gathered, until) {
      const called = await callTogether(run, jobs, gathered, maxFollowers, until);
      // Otherwise each failure of a busy key would pass all its later records to the handler once more.
      maxFollowers = Math.max(LEAST_FOLLOWERS, 2 * called.filter(isSettled).length);
    },
  };
}

/** Gives the records of the call. Each that is not done afterwards learns what to do in its own next turn. */
async function callTogether(
  run: Run,
  jobs: readonly Job[],
  gathered: readonly Job[],
  maxFollowers: number,
  until: number,
): Promise<Job[]> {
  const firsts = new Set(gathered);
  const open = jobs.filter(({ outcome }) => outcome === 'handed-back');
  // Any other has had a turn, and is waiting or handed back.
  const isUntouched = (job: Job): boolean => job.reason === 'order' && !job.ending;
  // Without ordering, a handler expects no message to depend on another. Records that have waited still take turns.
  const mayFollow = (job: Job): boolean => run.consumer.ordering !== 'none' && isUntouched(job);
  const followers = inReach(open, (job) => firsts.has(job) || mayFollow(job))
    .filter((job) => !firsts.has(job))
    .slice(0, maxFollowers);

  const fingerprints = new Map(gathered.map(({ claim }) => [claim!.key, claim!.fingerprint]));
  const limit = pLimit(REQUESTS_AT_ONCE);
  const inTime: InTime = (requests) => limit(() => run.runtime.clock.now() <= until && requests());
  const claimed = new Map<Job, FollowerClaim>();
  await Promise.all(
    followers.map(async (job) => {
      const { claimant } = job;
      const twin = claimant && fingerprints.get(claimant.key);
      if (claimant && twin === undefined) fingerprints.set(claimant.key, claimant.fingerprint);
      const isCopy = twin !== undefined && !job.from && isSamePayload(twin, claimant!.fingerprint);
      claimed.set(
        job,
        twin === undefined ? await claimFollower(run, job, inTime) : isCopy ? 'passed' : 'stops',
      );
    }),
  );

  const reached = inReach(open, (job) => firsts.has(job) || (claimed.get(job) ?? 'stops') !== 'stops');
  const together = reached.filter((job) => claimed.get(job) !== 'passed');
  for (const job of together) {
    if (firsts.has(job)) continue;
    job.claim = claimed.get(job) as Claim;
    job.leads = job.from?.line;
  }
  await new Halving(run, together, (job) => isLastChance(run, job)).run();
  // A record that the call did not reach is cleared again in its own turn, as the one ahead may be deferred by then.
  // guard: follower-cleared-again
  for (const job of together)
    if (!firsts.has(job) && !job.ending && !isSettled(job)) job.claim = job.leads = undefined;
  return together;
}

/** The records that pass the test, as do all before them in their queues. */
function inReach(jobs: readonly Job[], test: (job: Job) => boolean): Job[] {
  const stopped = new Set<string>();
  return jobs.filter((job) => {
    if (test(job) && (stopped.size === 0 || !job.queues.some((queue) => stopped.has(queue)))) return true;
    for (const queue of job.queues) stopped.add(queue);
    return false;
  });
}

/** Wins the claim of a record that has nothing to do but run. Anything else is left to its own turn. */
async function claimFollower(run: Run, job: Job, inTime: InTime): Promise<FollowerClaim> {
  const { consumer, claims, lines } = run;
  const { claimant, from } = job;
  if (
    !claimant ||
    !job.message ||
    (job.original.replays > 0 && !from) ||
    job.original.wasConflict ||
    from?.line.isStopped
  )
    return 'stops';
  try {
    const decision = await claims.decide(claimant);
    if (decision.kind === 'skip' && decision.state === 'done' && !from) return 'passed';
    if (decision.kind !== 'mine' && decision.kind !== 'take-over') return 'stops';
    const seen = decision.kind === 'take-over' ? decision.seen : undefined;
    // The record ahead may fail and hold the key, so a queued record's claim keeps its long expiry.
    const claim =
      from && seen
        ? { ...decision.claim, expiresAt: Math.max(decision.claim.expiresAt, seen.expiresAt) }
        : decision.claim;
    if (claim.crashes > 0 || claim.deferral) return 'stops';
    if (decision.kind === 'mine' && lines.isEmpty) return claim;

    const lineId = from?.line.id ?? keyLineOf(consumer, job);
    if (seen && !isSamePayload(seen.fingerprint, claim.fingerprint)) return 'stops';
    const win = async (): Promise<boolean> => {
      if (seen && !(await claims.replace(seen, claim))) return false;
      // As in its own turn, a line is read again after another run has had the record.
      if (lineId) await lines.handle(lineId).reread();
      return true;
    };
    if ((seen || from) && !(await inTime(win))) return 'stops';
    // guard: follower-in-line
    const mustWait = from ? from.line.isOvertaken || from.line.hold : lineId && lines.known(lineId)?.line;
    return mustWait ? 'stops' : claim;
  } catch (error) {
    run.log.unavailable('DynamoDB', error);
    job.ending = { kind: 'refused', reason: 'unavailable' };
    return 'stops';
  }
}
