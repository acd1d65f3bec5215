import { RunClaims, type Claimant } from '../claims/run-claims.ts';
import type { ConsumerDefinition } from '../define/consumer.ts';
import { retryTopic } from '../define/names.ts';
import type { LogRecord } from '../ports/log.ts';
import type { BatchReport } from '../ports/reporter.ts';
import { telemetry } from '../telemetry.ts';
import { LineMovedError, Lines } from '../waiting/lines.ts';
import { LegacyRetries } from '../waiting/legacy-retries.ts';
import { findWithheld, toRun } from './aborted.ts';
import { Budget } from './admission/budget.ts';
import { Scheduler } from './admission/scheduler.ts';
import { readBatch, type Batch } from './batch.ts';
import { RunInbox } from './execute/run-inbox.ts';
import { gathering } from './gather.ts';
import { keyLineOf, toJobs, type Job } from './job.ts';
import { BatchLog } from './report/batch-log.ts';
import { Spans } from './report/spans.ts';
import type { Run } from './run.ts';
import type { Runtime } from './runtime.ts';
import { takeTurn } from './turn.ts';

export interface BatchResult {
  readonly report: BatchReport;
  /** The delivered records that must come again. */
  readonly unsettled: ReadonlySet<LogRecord>;
  /** False if the receipt or a line was not confirmed, in which case nothing may be acknowledged. */
  readonly confirmed: boolean;
  /** A handler is still running. The process must end, or the handler could overlap its own rerun. */
  readonly mustExit: boolean;
  readonly firstTrouble: string | undefined;
  /** When the first unsettled record may run again. An earlier redelivery would only be handed back. */
  readonly againAt: number | undefined;
}

/**
 * One invocation: decode, claim, handle, settle. To follow a record that fails, read on in turn.ts (its attempts),
 * policy.ts (retry, defer or give up) and outcomes.ts (what is stored).
 */
export async function consume(
  consumer: ConsumerDefinition,
  runtime: Runtime,
  records: readonly LogRecord[],
  deadline: number,
): Promise<BatchResult> {
  const run = begin(consumer, runtime, deadline);
  const settings = runtime.settings.current();
  const checking = findWithheld(run, records);

  const batch = await readBatch(run, records);
  const [all, withheld] = await Promise.all([toJobs(run, batch.arrivals), checking]);
  const jobs = toRun(all, withheld);
  if (run.budget.obstacle()) {
    for (const job of jobs) job.reason = 'deadline';
    run.log.noTimeToStart();
    return settle(run, records, batch, all);
  }

  const scheduler = new Scheduler(jobs, runtime.clock);
  const mayBeKnown = runtime.expectsRedelivery || jobs.some(({ from }) => from);
  run.claims.claimAhead(firstOccurrences(scheduler.byUrgency()), all.length, mayBeKnown);

  const handle = async (): Promise<void> => {
    const [live, knowsLines] = await Promise.all([settings, lookUpLines(run, jobs)]);
    if (!live || !knowsLines) return jobs.forEach((job) => (job.reason = 'unavailable'));
    // No handler's time-out runs while it waits for a connection.
    runtime.flow.configure(
      Math.min(live.concurrency ?? consumer.concurrency, runtime.inbox?.concurrency ?? Infinity),
    );
    runtime.rateLimit.perSecond = live.rate ?? consumer.rate;
    const together = consumer.handleBatch && gathering(run, jobs);
    await scheduler.run(runtime.flow, (job, alone) => takeTurn(run, job, alone), together);
    if (!run.lines.isEmpty) await finishLines(run);
    if (run.inbox) await run.inbox.tidy(run, jobs.length);
  };
  await run.budget.spendOn(handle());
  return settle(run, records, batch, all);
}

function begin(consumer: ConsumerDefinition, runtime: Runtime, deadline: number): Run {
  const { clock, directory, outbox } = runtime;
  const { group, ttlMs, keepMs } = consumer;
  const budget = new Budget(clock, deadline, consumer.timeoutMs);
  const log = new BatchLog(consumer, runtime, deadline);
  const claims = new RunClaims({
    store: runtime.claims,
    clock,
    group,
    ttlMs,
    keepMs,
    deadline,
    // An earlier deploy may have claimed these records one by one. Only a plain record has the same key both ways.
    olderClaimsBefore: consumer.topic.format === 'plain' ? runtime.startedAt + budget.wholeMs : -Infinity,
    onReceiptFailure(error) {
      budget.stop('unavailable');
      log.unavailable('DynamoDB', error);
    },
  });
  const lines = new Lines({
    store: runtime.waiting,
    directory,
    claims,
    clock,
    log: runtime.log,
    outbox,
    retryTopic: retryTopic(group),
  });
  runtime.outage.beginBatch(clock.now());
  const tracing = telemetry();
  const spans = tracing && new Spans(tracing, group);
  const inbox = runtime.inbox && new RunInbox(runtime.inbox);
  return { consumer, runtime, budget, claims, inbox, lines, log, spans, running: new Set() };
}

function firstOccurrences(jobs: readonly Job[]): Claimant[] {
  const first = new Map<string, Claimant>();
  for (const { claimant } of jobs)
    if (claimant && !first.has(claimant.key)) first.set(claimant.key, claimant);
  return [...first.values()];
}

/** Finds the batch's keys that have records waiting. False if DynamoDB did not say. */
async function lookUpLines(run: Run, jobs: readonly Job[]): Promise<boolean> {
  const { consumer, runtime, claims, lines, log } = run;
  if (consumer.ordering === 'none' || jobs.every(({ original }) => original.record.key === null)) return true;
  const idsOf = (some: readonly Job[]): Set<string> =>
    new Set(some.flatMap((job) => keyLineOf(consumer, job) ?? []));
  if (consumer.retryLaterMs.length > 0)
    run.legacyRetries = new LegacyRetries(runtime.claims, claims, [...idsOf(jobs)]);
  try {
    // Replays and records from lines read their lines whatever the directory says, and a release keeps changing it.
    await lines.lookUp(() => idsOf(jobs.filter(({ from, original }) => !from && original.replays === 0)));
    return true;
  } catch (error) {
    log.unavailable('DynamoDB', error);
    return false;
  }
}

async function finishLines({ lines, log }: Run): Promise<void> {
  await lines.finish().catch((error: unknown) => {
    if (!(error instanceof LineMovedError)) log.unavailable('DynamoDB or Kafka', error);
  });
}

/** Writes the final receipt, and reports only what it holds. */
async function settle(
  run: Run,
  records: readonly LogRecord[],
  batch: Batch,
  jobs: readonly Job[],
): Promise<BatchResult> {
  const { runtime, claims, lines, log, spans, running } = run;
  // A copy, because a handler that ends while the receipt is being written must not be reported as done.
  const ended = jobs.map((job): Job => ({ ...job, reason: running.has(job) ? 'hung' : job.reason }));
  const hungSlots = new Set([...running].flatMap(({ claimant }) => claimant?.slot ?? []));

  // guard: lines-before-ack
  const hasLines = lines.end();
  // guard: receipt-before-ack
  const hasReceipt = await claims.close(hungSlots);
  const confirmed = hasLines && hasReceipt;
  for (const job of ended) {
    // If only the lines failed, the batch comes again, but the receipt keeps these records from running twice.
    const isFinal = hasReceipt && (hasLines || job.outcome === 'done' || job.outcome === 'dead-lettered');
    if (isFinal || job.outcome === 'handed-back' || job.outcome === undefined) continue;
    job.outcome = 'handed-back';
    job.reason = 'unavailable';
  }
  // Before the reporter, which may flush them.
  spans?.end(jobs, ended);
  const report = await log.finish(ended);
  const back = ended.filter(({ outcome }) => outcome === 'handed-back');
  const unsettled = new Set(
    confirmed ? [...batch.unanswered.keys(), ...back.map(({ record }) => record)] : records,
  );
  runtime.expectsRedelivery = unsettled.size > 0 || report.counts.duplicate > jobs.length / 2;
  const againAt = [...batch.unanswered.values(), ...back.flatMap((job) => job.againAt ?? [])];
  return {
    report,
    unsettled,
    confirmed,
    mustExit: hungSlots.size > 0,
    firstTrouble: log.firstTrouble,
    againAt: againAt.length > 0 ? Math.min(...againAt) : undefined,
  };
}
