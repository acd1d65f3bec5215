// Keeps the records of aborted and open Kafka transactions from their claims and handlers.
import { retryTopic } from '../define/names.ts';
import type { LogRecord } from '../ports/log.ts';
import type { Job } from './job.ts';
import type { Run } from './run.ts';

/** The records that may not run, and why. */
type Withheld = Map<LogRecord, 'aborted' | 'transaction' | 'unavailable'>;

export async function findWithheld(run: Run, delivered: readonly LogRecord[]): Promise<Withheld> {
  const { consumer, runtime, budget, log } = run;
  const withheld: Withheld = new Map();
  if (!runtime.abortFilter) return withheld;
  // Only millrace writes there, and never in a transaction.
  const retries = retryTopic(consumer.group);
  const records = delivered.filter(({ topic }) => !topic.endsWith(retries));
  // Half of the spare time, so that the records before an open transaction still run.
  const maxWaitMs = (budget.lastStart - runtime.clock.now()) / 2;
  try {
    const { aborted, undecided } = await budget.within(runtime.abortFilter.check(records, maxWaitMs));
    // guard: skip-aborted
    for (const record of aborted) withheld.set(record, 'aborted');
    // guard: await-open-transaction
    for (const record of undecided) withheld.set(record, 'transaction');
  } catch (error) {
    log.unavailable('DynamoDB or Kafka', error);
    // guard: unchecked-waits
    for (const record of records) withheld.set(record, 'unavailable');
  }
  return withheld;
}

/** Ends the jobs of the withheld records, and gives those that still need a turn. */
export function toRun(jobs: readonly Job[], withheld: Withheld): Job[] {
  return jobs.filter((job) => {
    const why = withheld.size > 0 ? withheld.get(job.record) : undefined;
    if (why === 'aborted') [job.outcome, job.reason] = ['aborted', undefined];
    else if (why && job.outcome !== 'ignored') job.reason = why;
    return !why && job.outcome !== 'ignored';
  });
}
