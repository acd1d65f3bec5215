import { ABORT_GRACE_MS } from '../../define/timing.ts';
import type { Cancel } from '../../ports/clock.ts';
import type { Job } from '../job.ts';
import type { Run } from '../run.ts';
import { readable } from './failure.ts';

/** The share of its time-out for which a call may find the event loop busy before fewer run at once. */
const MAX_BUSY_SHARE = 1 / 3;
const MIN_BUSY_MS = 1_000;

/** One call of a handler against its time-out, from when this is made until `end`. */
export class TimedCall {
  /** The flow's, when the call began. */
  readonly round: number;
  readonly successes: number;
  timeout: Error | undefined;
  readonly #run: Run;
  readonly #jobs: readonly Job[];
  readonly #startedAt: number;
  readonly #busyAtStart: number;
  // Made on first use: it costs more than all the rest of a record's handling.
  #controller: AbortController | undefined;
  #cancel: Cancel;

  constructor(run: Run, jobs: readonly Job[]) {
    const { clock, flow } = run.runtime;
    this.#run = run;
    this.#jobs = jobs;
    this.round = flow.round;
    this.successes = flow.successes;
    this.#startedAt = clock.now();
    this.#busyAtStart = clock.busyMs?.() ?? 0;
    this.#cancel = clock.limit(run.consumer.timeoutMs, () => this.#abort());
    for (const job of jobs) run.running.add(job);
  }

  get signal(): AbortSignal {
    return (this.#controller ??= new AbortController()).signal;
  }

  /** By the clock, as a frozen process may go on before its timers run. */
  throwIfTimedOut(): void {
    const { consumer, runtime } = this.#run;
    if (!this.timeout && runtime.clock.now() - this.#startedAt > consumer.timeoutMs) {
      this.#cancel();
      this.#abort();
    }
    if (this.timeout) throw this.timeout;
  }

  /** A library's "aborted" says less than the time-out that caused it. */
  causeOf(thrown: unknown): unknown {
    const error = readable(thrown);
    return this.timeout && (error as Error | undefined)?.name === 'AbortError' ? this.timeout : error;
  }

  /** Only once the handler has ended: nothing but the end of the process can stop one that ignores its abort. */
  end(): void {
    const { consumer, runtime, log, running } = this.#run;
    const { clock, flow } = runtime;
    this.#cancel();
    for (const job of this.#jobs) running.delete(job);
    log.handlerMs.push(clock.now() - this.#startedAt);
    const busyMs = (clock.busyMs?.() ?? 0) - this.#busyAtStart;
    if (busyMs > Math.max(consumer.timeoutMs * MAX_BUSY_SHARE, MIN_BUSY_MS)) flow.cut(this.round);
  }

  #abort(): void {
    const { consumer, runtime, budget, log } = this.#run;
    this.#cancel = runtime.clock.limit(ABORT_GRACE_MS, () => {
      budget.stop('hung');
      log.hung(this.#jobs[0]!);
    });
    runtime.flow.timedOut(this.round, this.successes);
    const message = `The handler took longer than its timeout of ${consumer.timeoutMs} ms.`;
    this.timeout = new DOMException(message, 'TimeoutError');
    (this.#controller ??= new AbortController()).abort(this.timeout);
  }
}
