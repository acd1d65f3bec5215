import { groupBy } from '../collections.ts';
import type { Original } from '../dead-letters/format.ts';
import { retryTopic } from '../define/names.ts';
import type { LogRecord } from '../ports/log.ts';
import type { LineEntry, LastFailure } from '../ports/waiting.ts';
import type { LineHandle } from '../waiting/line.ts';
import type { Woken } from '../waiting/lines.ts';
import { readSignal, type Signal } from '../waiting/signal.ts';
import { originalOf } from './identity.ts';
import type { Run } from './run.ts';

/** A record to settle: one that Lambda delivered, or one that a delivered signal has brought from its line. */
export interface Arrival {
  /** As delivered. For a replay it is the copy, and for a record from a line the signal. */
  readonly record: LogRecord;
  readonly original: Original;
  readonly from?: {
    readonly line: LineHandle;
    readonly entry: LineEntry;
    readonly givenUp?: LastFailure | undefined;
  };
}

export interface Batch {
  readonly arrivals: readonly Arrival[];
  /** The signals that must be delivered again, and when their lines are due. */
  readonly unanswered: ReadonlyMap<LogRecord, number>;
}

/** Puts the records that may run in the place of each signal. */
export async function readBatch(run: Run, records: readonly LogRecord[]): Promise<Batch> {
  const { consumer, runtime, lines, budget, log } = run;
  const retries = retryTopic(consumer.group);
  const signals = new Map<LogRecord, Signal>();
  for (const record of records) {
    const signal = record.topic.endsWith(retries) && readSignal(record);
    if (signal) signals.set(record, signal);
  }
  let woken: Map<string, Woken> | undefined;
  if (signals.size > 0 && !budget.obstacle()) {
    const waking = lines.wake(
      groupBy(signals.values(), ({ line }) => line),
      consumer.batchSize,
    );
    try {
      woken = await budget.within(waking);
    } catch (error) {
      log.unavailable('DynamoDB', error);
    }
  }

  const arrivals: Arrival[] = [];
  const unanswered = new Map<LogRecord, number>();
  for (const record of records) {
    const signal = signals.size > 0 ? signals.get(record) : undefined;
    if (!signal) arrivals.push({ record, original: originalOf(consumer.group, record) });
    else if (!woken) unanswered.set(record, runtime.clock.now());
    else if (woken.has(signal.line)) {
      const { line, records: waiting, againAt, givenUp } = woken.get(signal.line)!;
      for (const { entry, original } of waiting)
        arrivals.push({ record, original, from: { line, entry, givenUp } });
      if (againAt !== undefined) unanswered.set(record, againAt);
      // Of several signals for a line, the first stands for all.
      woken.delete(signal.line);
    }
  }
  return { arrivals, unanswered };
}
