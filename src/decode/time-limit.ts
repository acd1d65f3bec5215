import { realTimer, type Cancel, type Clock } from '../ports/clock.ts';
import { util } from '../builtins.ts';
import type { Topic } from '../define/topic.ts';
import { DECODE_TIMEOUT_MS } from '../define/timing.ts';
import { isUnavailable, UnavailableError } from '../errors.ts';
import type { LogRecord } from '../ports/log.ts';
import { Rejection } from '../rejection.ts';
import { isPromise } from '../formats/validate.ts';

/** A call is stuck if it has run this long while no earlier call finished. Its record is dead-lettered. */
const STUCK_MS = 7_000;
/**
 * Limits concurrency, since calls that outlast the time limit keep running, and compete with handlers for
 * connections.
 */
const SCHEMA_CALLS_AT_ONCE = 64;
/** Queued calls start only in the first half of the time limit, which leaves them the second half to finish. */
const LAST_START_MS = DECODE_TIMEOUT_MS / 2;
const KEPT = { batches: 4, ms: 5 * 60_000 };

type Timer = Pick<Clock, 'now' | 'limit'>;

const realTime: Timer = {
  now: () => Date.now(),
  limit: realTimer,
};

export type Step = 'type' | 'keyCodec' | 'codec' | 'schema as sent' | 'schema';

/** One asynchronous call of a codec or schema. */
interface Call {
  readonly topic: Topic;
  readonly record: LogRecord;
  readonly step: Step;
  readonly serial: number;
  result: Promise<unknown>;
  /** It failed with an outage, so a redelivery must call again and not reuse the result. */
  wasUnavailable?: boolean;
}

interface KeptBatch {
  readonly calls: ReadonlyMap<string, Call>;
  readonly until: number;
}

/** The batches that ran out of time in this process, oldest first. */
const keptBatches = new Set<KeptBatch>();
/**
 * The serial numbers of this process's unfinished calls. A call may be queued behind any earlier one, as in a
 * connection pool.
 */
const unfinished = new Set<number>();
let nextSerial = 0;

export class OutOfTimeError extends UnavailableError {}

/**
 * A time limit on a batch's asynchronous codec and schema calls. It starts with the first such call, so most
 * batches set no timer.
 *
 * When time is up, the records that still wait are handed back. Only a stuck call's record is dead-lettered.
 * Lambda then redelivers the whole batch, which would time out at the same point if every call started again. So
 * the calls are kept in memory, and the next delivery reuses their results.
 */
export class DecodeTimeLimit {
  /** The batch's limits on decompression. Each step has its own, as finding a value's type inflates the value too. */
  readonly budgets = { type: { spentBytes: 0 }, keyCodec: { spentBytes: 0 }, codec: { spentBytes: 0 } };
  readonly #clock: Timer;
  readonly #kept: Set<KeptBatch>;
  readonly #resumed = new Set<KeptBatch>();
  readonly #calls = new Set<Call>();
  /** For each unfinished call, the function that rejects its waiter. */
  readonly #waits = new Map<Call, (error: Error) => void>();
  readonly #queue = new Set<() => void>();
  readonly #firstSerial = nextSerial;
  #timers: Cancel[] | undefined;
  #lastStart = Infinity;
  #schemaCalls = 0;
  #hasExpired = false;
  #isCutShort = false;

  constructor(clock: Timer = realTime, kept: Set<KeptBatch> = keptBatches) {
    this.#clock = clock;
    this.#kept = kept;
  }

  /** For one record outside a batch. It reuses no earlier calls, and keeps none. */
  static alone(): DecodeTimeLimit {
    return new DecodeTimeLimit(realTime, new Set());
  }

  /** What `work` returns. A promise fails with an `OutOfTimeError`, or with a `Rejection` if it never ends. */
  call(topic: Topic, record: LogRecord, step: Step, work: () => unknown): unknown {
    const earlier = this.#kept.size > 0 ? this.#find(topic, record, step) : undefined;
    if (earlier) return this.#wait(earlier).then(copyOf);
    if (!isSchema(step) || this.#schemaCalls < SCHEMA_CALLS_AT_ONCE)
      return this.#start(topic, record, step, work);
    return new Promise((resolve, reject) => {
      this.#queue.add(() => {
        try {
          if (this.#clock.now() > this.#lastStart) throw this.#outOfTime();
          resolve(this.#start(topic, record, step, work));
        } catch (error) {
          reject(error as Error);
        }
      });
    });
  }

  /**
   * Stops the timers. Call it before any handler gets a payload, so that kept results are copied before they can
   * change.
   */
  end(): void {
    for (const cancel of this.#timers ?? []) cancel();
    for (const batch of this.#resumed) this.#kept.delete(batch);
    if (!this.#isCutShort) return;
    const calls = new Map<string, Call>();
    for (const call of this.#calls) {
      // Keep a copy: a handler may change its payload and then fail, and the redelivery needs the original.
      call.result = call.result.then(copyOf);
      call.result.catch(() => {});
      calls.set(callKey(call.record, call.step), call);
    }
    this.#kept.add({ calls, until: this.#clock.now() + KEPT.ms });
    for (const batch of [...this.#kept].slice(0, -KEPT.batches)) this.#kept.delete(batch);
  }

  #find(topic: Topic, record: LogRecord, step: Step): Call | undefined {
    for (const batch of this.#kept) {
      if (batch.until < this.#clock.now()) this.#kept.delete(batch);
      else {
        const call = batch.calls.get(callKey(record, step));
        // Compare the whole record, because a corrected replay has the same position as its original.
        if (call?.topic !== topic || call.wasUnavailable || !util().isDeepStrictEqual(call.record, record))
          continue;
        this.#resumed.add(batch);
        return call;
      }
    }
    return undefined;
  }

  #start(topic: Topic, record: LogRecord, step: Step, work: () => unknown): unknown {
    const result = work();
    if (!isPromise(result)) return result;
    const call: Call = { topic, record, step, serial: nextSerial++, result: Promise.resolve(result) };
    unfinished.add(call.serial);
    call.result.then(
      () => unfinished.delete(call.serial),
      (error: unknown) => {
        unfinished.delete(call.serial);
        call.wasUnavailable = isUnavailable(error);
      },
    );
    return this.#wait(call);
  }

  #wait(call: Call): Promise<unknown> {
    this.#timers ??= this.#startTimers();
    this.#calls.add(call);
    if (this.#hasExpired) return Promise.reject(this.#outOfTime());
    const slots = isSchema(call.step) ? 1 : 0;
    this.#schemaCalls += slots;
    const earlier = this.#waits.get(call);
    return new Promise((resolve, reject) => {
      // Two copies of one replay in a batch share a call, so the time-out must reject both waiters.
      this.#waits.set(call, earlier ? (error) => (earlier(error), reject(error)) : reject);
      call.result.then(resolve, reject);
    }).finally(() => {
      this.#waits.delete(call);
      this.#schemaCalls -= slots;
      for (const start of this.#queue) {
        if (this.#schemaCalls >= SCHEMA_CALLS_AT_ONCE) break;
        this.#queue.delete(start);
        start();
      }
    });
  }

  #startTimers(): Cancel[] {
    this.#lastStart = this.#clock.now() + LAST_START_MS;
    let oldest: Call | undefined;
    let ahead = 0;
    let finished = 0;
    const watch = (): void => {
      for (const call of this.#waits.keys()) if (!oldest || call.serial < oldest.serial) oldest = call;
      if (oldest) ahead = countAhead(oldest);
      finished = nextSerial - unfinished.size;
    };
    const expire = (): void => {
      this.#hasExpired = true;
      // If no call at all has finished, the dependency may be hung. Drop these calls, so that the redelivery
      // makes new ones.
      if (finished === nextSerial - unfinished.size)
        for (const call of this.#waits.keys()) this.#calls.delete(call);
      if (oldest && this.#waits.has(oldest) && countAhead(oldest) === ahead) this.#giveUpOn(oldest);
      for (const stop of this.#waits.values()) stop(this.#outOfTime());
    };
    return [
      this.#clock.limit(DECODE_TIMEOUT_MS - STUCK_MS, watch),
      this.#clock.limit(DECODE_TIMEOUT_MS, expire),
    ];
  }

  #giveUpOn(stuck: Call): void {
    unfinished.delete(stuck.serial);
    this.#calls.delete(stuck);
    // A call from an earlier delivery may hang only because its connection died while Lambda froze the process.
    // The record is not to blame.
    if (stuck.serial < this.#firstSerial) return;
    const rejection = new Rejection('undecodable', `The topic's codec or schema took over ${STUCK_MS} ms.`);
    this.#waits.get(stuck)?.(rejection);
    this.#waits.delete(stuck);
    stuck.result = Promise.reject(rejection);
    stuck.result.catch(() => {});
    this.#calls.add(stuck);
  }

  #outOfTime(): OutOfTimeError {
    this.#isCutShort = true;
    return new OutOfTimeError(
      `The topic's codec or schema needs more than ${DECODE_TIMEOUT_MS} ms for the batch.`,
    );
  }
}

const isSchema = (step: Step): boolean => step.startsWith('schema');

const callKey = ({ topic, partition, offset }: LogRecord, step: Step): string =>
  `${topic}/${partition}/${offset}/${step}`;

const countAhead = ({ serial }: Call): number => [...unfinished].filter((other) => other < serial).length;

/** What cannot be copied exactly, such as an instance of a class, is shared. */
function copyOf(value: unknown): unknown {
  try {
    const copy = structuredClone(value);
    return util().isDeepStrictEqual(copy, value) ? copy : value;
  } catch {
    return value;
  }
}
