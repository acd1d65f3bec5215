import { admit, type Refusal } from '../admission/admit.ts';
import type { Turn } from '../admission/scheduler.ts';
import type { Job } from '../job.ts';
import { isSettled, succeed } from '../outcomes.ts';
import type { Run } from '../run.ts';
import { callBatch } from './batch-call.ts';
import { failed, failureOf } from './failure.ts';

/** If this many records in a row fail in calls of their own, the downstream is taken to be down. */
const PROBES = 3;

function halves(jobs: readonly Job[]): Job[][] {
  const half = Math.ceil(jobs.length / 2);
  return [jobs.slice(0, half), jobs.slice(half)];
}

/**
 * Calls `handleBatch` until each record is done, has an `ending`, or is behind one that has. If a call throws, it finds
 * the guilty records by halving, unless single records show that everything fails.
 */
export class Halving {
  readonly #run: Run;
  readonly #jobs: readonly Job[];
  readonly #isLastChance: (job: Job) => boolean;
  /** The queues of the records that have failed, and of those behind them. */
  readonly #stopped = new Set<string>();
  #hasEnded = false;
  /** Failed calls of one record since the last success. Until the first, any failure may be an outage. */
  #suspicion = PROBES;

  /** `jobs` are in the batch's order. `isLastChance` says if one more failure would make a dead letter. */
  constructor(run: Run, jobs: readonly Job[], isLastChance: (job: Job) => boolean) {
    this.#run = run;
    this.#jobs = jobs;
    this.#isLastChance = isLastChance;
  }

  async run(): Promise<void> {
    for (let start = 0; start < this.#jobs.length && !this.#hasEnded;) {
      const some = this.#jobs.slice(start, start + this.#run.runtime.flow.callSize);
      start += some.length;
      await this.#settle(some);
    }
  }

  /** `isRerun`: they were rolled back for the failure of another. */
  async #settle(some: readonly Job[], isRerun: boolean = false): Promise<void> {
    const jobs = this.#unsettled(some);
    const failure = await this.#call(jobs, isRerun);
    if (!failure) return;
    if (this.#suspicion >= PROBES && failureOf(failure.thrown).kind !== 'permanent' && !(await this.#probe()))
      return this.#failAll(failure.thrown);
    for (const half of halves(this.#unsettled(jobs))) await this.#settle(half);
  }

  /** Whether any of a few records succeeds alone. By chance, so that the same bad ones are not tried each time. */
  async #probe(): Promise<boolean> {
    for (let count = 0; count < PROBES && this.#suspicion > 0; count++) {
      const firsts = this.#firsts();
      if (firsts.length === 0) break;
      await this.#call([firsts[Math.floor(Math.random() * firsts.length)]!]);
    }
    return this.#suspicion === 0;
  }

  async #failAll(thrown: unknown): Promise<void> {
    // A record on its last try gets a call of its own, so that it is not dead-lettered for another record's fault.
    for (const job of this.#firsts()) {
      if (this.#isLastChance(job)) await this.#call([job]);
      else if (!this.#hasEnded) this.#fail(job, thrown);
    }
    this.#hasEnded = true;
  }

  /** Gives what a call of several records threw, for the caller to halve them. Any other result is dealt with here. */
  async #call(jobs: readonly Job[], isRerun: boolean = false): Promise<{ thrown: unknown } | undefined> {
    const [first] = jobs;
    if (!first || this.#hasEnded) return undefined;
    const refusal = await admit(this.#run, first.record);
    if (refusal) return this.#refuseAll(refusal);

    const ending = await callBatch(this.#run, jobs);
    if (ending.kind === 'unavailable') return this.#refuseAll('unavailable');
    if (ending.kind === 'returned') {
      if (ending.done.some(({ repeat }) => !repeat)) this.#suspicion = 0;
      for (const job of ending.done) {
        // A conflict ahead of it could not be dead-lettered. Settling this one would move their line past both.
        // guard: conflict-stops-key
        if (this.#run.inbox && job.queues.some((queue) => this.#stopped.has(queue))) this.#stop(job);
        else {
          const turn = succeed(this.#run, job, job.claim!, false);
          if (turn !== 'settled') await this.#stopUnlessSettled(job, turn);
        }
      }
      for (const [job, thrown] of ending.failures) this.#fail(job, thrown);
      return undefined;
    }
    if (ending.kind === 'rolled-back') {
      // If each call fails new messages, as by chance, whole reruns would go on until nearly all had failed.
      for (const some of isRerun ? halves(ending.others) : [ending.others]) await this.#settle(some, true);
      // Drop the failure if an earlier record of the key failed in the second call. It would be deferred or
      // dead-lettered ahead of that record.
      // guard: failure-after-rerun
      const firsts = new Set(this.#hasEnded ? [] : this.#firsts(jobs));
      for (const [job, thrown] of ending.failures) if (firsts.has(job)) this.#fail(job, thrown);
      // A failed record may have succeeded as a probe meanwhile. Those that were behind it must not be overtaken.
      for (const job of jobs) if (!isSettled(job)) this.#stop(job);
      return undefined;
    }
    const { thrown } = ending;
    const { kind } = failureOf(thrown);
    // The partitions are paused, and the records are gathered again afterwards.
    if (kind === 'backpressure') this.#hasEnded = true;
    if (kind === 'backpressure') return undefined;
    if (jobs.length > 1) return { thrown };
    this.#fail(first, thrown);
    if (kind !== 'permanent') this.#suspicion++;
    return undefined;
  }

  #refuseAll(refusal: Refusal): undefined {
    if (typeof refusal === 'string')
      for (const job of this.#firsts()) job.ending = { kind: 'refused', reason: refusal };
    this.#hasEnded = true;
  }

  async #stopUnlessSettled(job: Job, ending: Turn | Promise<Turn>): Promise<void> {
    const turn = await Promise.resolve(ending).catch((error: unknown) => {
      this.#run.log.unavailable('DynamoDB', error);
    });
    if (turn === 'settled') return;
    job.ending = { kind: 'refused', reason: turn ? 'held' : 'unavailable' };
    this.#stop(job);
  }

  #fail(job: Job, thrown: unknown): void {
    job.ending = failed(job, thrown);
    this.#stop(job);
  }

  #stop({ queues }: Job): void {
    for (const queue of queues) this.#stopped.add(queue);
  }

  /** Those that may still be called for. */
  #unsettled(jobs: readonly Job[]): Job[] {
    const stopped = new Set<string>();
    return jobs.filter((job) => {
      if (isSettled(job) || job.ending) return false;
      if (
        this.#stopped.size === 0 ||
        !job.queues.some((queue) => this.#stopped.has(queue) || stopped.has(queue))
      )
        return true;
      for (const queue of job.queues) stopped.add(queue);
      return false;
    });
  }

  /** Of those, the ones that wait for no other. */
  #firsts(jobs: readonly Job[] = this.#jobs): Job[] {
    const seen = new Set<string>();
    return this.#unsettled(jobs).filter(({ queues }) => {
      const isFirst = !queues.some((queue) => seen.has(queue));
      for (const queue of queues) seen.add(queue);
      return isFirst;
    });
  }
}
