import { RECEIPT_RESERVE_MS, START_RESERVE_MS } from '../../define/timing.ts';
import type { Clock } from '../../ports/clock.ts';
import type { Position } from '../../ports/log.ts';
import type { HandBackReason } from '../../ports/reporter.ts';
import type { Flow } from './flow.ts';

/** For the write, the line's signal, and the wait until every process knows of the line. */
const STORE_RESERVE_MS = 2_000;

/** An invocation's time, and whether an attempt may still start in it. */
export class Budget {
  /** The last time at which an attempt may start. */
  readonly lastStart: number;
  /** What it had at its start, and so the longest that another invocation can last. */
  readonly wholeMs: number;
  readonly #clock: Clock;
  readonly #endOfWork: number;
  #stopped: HandBackReason | undefined;

  constructor(clock: Clock, deadline: number, timeoutMs: number) {
    this.#clock = clock;
    this.wholeMs = deadline - clock.now();
    this.lastStart = deadline - timeoutMs - START_RESERVE_MS;
    this.#endOfWork = deadline - RECEIPT_RESERVE_MS;
  }

  /** What is left before the time kept for the final receipt. */
  get remainingMs(): number {
    return this.#endOfWork - this.#clock.now();
  }

  /**
   * When to stop collecting records for a call of `handleBatch`: halfway to the last start. If DynamoDB is slow, winning
   * every claim first would leave no time for the call, in this delivery and in each later one.
   */
  gatherUntil(): number {
    return (this.#clock.now() + this.lastStart) / 2;
  }

  /** Why no attempt may start now, if none may. */
  obstacle(): HandBackReason | undefined {
    return this.#stopped ?? (this.#clock.now() > this.lastStart ? 'deadline' : undefined);
  }

  /** The same for one record, whose partition may be paused. */
  obstacleTo(record: Position, flow: Flow): HandBackReason | undefined {
    return flow.pausedUntil(record) > this.lastStart ? 'backpressure' : this.obstacle();
  }

  /** Whether there is time to store a record in a line. */
  get mayStore(): boolean {
    return this.remainingMs > STORE_RESERVE_MS;
  }

  /** Rejects if `work` has not ended in time. */
  within<Result>(work: Promise<Result>): Promise<Result> {
    return new Promise((resolve, reject) => {
      const cancel = this.#clock.after(this.remainingMs, () => reject(new Error('No answer came in time.')));
      work.finally(cancel).then(resolve, reject);
    });
  }

  stop(reason: HandBackReason): void {
    this.#stopped ??= reason;
  }

  /**
   * Waits for `work` while any time remains; nothing starts afterwards. A handler that ignores its abort gets
   * all of that time, as its rerun would repeat whatever it finishes.
   */
  spendOn(work: Promise<void>): Promise<void> {
    return new Promise<void>((resolve, reject) => {
      const cancel = this.#clock.after(this.remainingMs, resolve);
      work.finally(cancel).then(resolve, reject);
    }).finally(() => this.stop('deadline'));
  }
}
