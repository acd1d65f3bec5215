import { DeliveryTimeoutError, RefusalError, type OutgoingRecord } from '../../ports/log.ts';
import { footprint } from '../../publish/buffer.ts';
import { explain, type Cluster } from './cluster.ts';
import { isRefusal, KafkaError, UNKNOWN_TOPIC } from './errors.ts';
import type { PartitionQueue } from './partition-queue.ts';
import { BRIEF_ATTEMPTS } from './retry.ts';

export interface Append {
  readonly records: readonly OutgoingRecord[];
  readonly timeoutMs: number;
  readonly series?: object | undefined;
}

/** What the deliveries of one topic share. */
export interface DeliveryContext {
  readonly topic: string;
  readonly cluster: Pick<Cluster, 'delay'>;
  /** When the delivery's partition last made progress. Without this function, `timeoutMs` counts from the call. */
  readonly progressedAt: ((delivery: Delivery) => number) | undefined;
  onSettled(delivery: Delivery, isConfirmed: boolean): void;
}

/** One call of `append`, from its start until its caller has the answer. */
export class Delivery {
  readonly records: readonly OutgoingRecord[];
  readonly bytes: number;
  readonly answer: Promise<void>;
  settled = false;
  /** Set if it had to wait for room in the buffer. */
  release: ((isConfirmed: boolean) => void) | undefined;
  /** Where its records wait, once they are routed. */
  queue: PartitionQueue | undefined;
  /** The next delivery in the same series, which must not succeed if this one fails. */
  follower: Delivery | undefined;
  readonly #timeoutMs: number;
  readonly #context: DeliveryContext;
  #resolve!: () => void;
  #reject!: (failure: Error) => void;
  #startedAt = Infinity;
  #unconfirmed: number;
  #briefFailures = 0;
  #lastFailure: KafkaError | undefined;

  constructor({ records, timeoutMs }: Append, context: DeliveryContext) {
    this.records = records;
    this.bytes = footprint(records);
    this.answer = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
    this.#timeoutMs = timeoutMs;
    this.#context = context;
    this.#unconfirmed = records.length;
  }

  /** The current deadline. Progress in the partition moves it later. */
  get deadline(): number {
    return Math.max(this.#startedAt, this.#context.progressedAt?.(this) ?? -Infinity) + this.#timeoutMs;
  }

  /** Returns the earliest that its deadline can be. */
  startClock(now: number): number {
    this.#startedAt = now;
    return now + this.#timeoutMs;
  }

  /** Fails it if its deadline has passed. It compares clock times, since timers stop while Lambda freezes the process. */
  isWanted(now: number): boolean {
    if (!this.settled && now >= this.#startedAt + this.#timeoutMs && now >= this.deadline) this.#expire();
    return !this.settled;
  }

  confirm(records: number): void {
    if ((this.#unconfirmed -= records) === 0) this.#settle(undefined);
  }

  /** Records a failed attempt, and fails the delivery unless the error is retriable. */
  failAttempt(cause: unknown): void {
    if (this.settled) return;
    if (!(cause instanceof KafkaError)) return this.fail(cause as Error);
    this.#lastFailure = cause;
    if (cause.retry === 'until-deadline') return;
    if (cause.retry === 'briefly' && ++this.#briefFailures < BRIEF_ATTEMPTS) return;
    const error = explain({ action: this.#action, topic: this.#context.topic }, cause);
    const isPlainRefusal = isRefusal(cause) && cause.type !== UNKNOWN_TOPIC;
    this.fail(isPlainRefusal ? new RefusalError(error.message, { cause }) : error);
  }

  fail(error: Error): void {
    if (this.settled) return;
    this.#settle(error);
    if (error instanceof RefusalError) return;
    // Fail the rest of the series too. This message may now go through the outbox, and its successors must not
    // reach Kafka first.
    for (let next = this.follower; next; next = next.follower) next.#settle(error);
  }

  get #action(): string {
    return `write to topic "${this.#context.topic}"`;
  }

  #expire(): void {
    const cause = this.#lastFailure;
    const why = cause?.message ?? this.#context.cluster.delay();
    const message = `Could not ${this.#action}: gave up after ${this.#timeoutMs} ms`;
    this.fail(new DeliveryTimeoutError(why ? `${message}; ${why}` : message, { cause }));
  }

  #settle(failure: Error | undefined): void {
    if (this.settled) return;
    this.settled = true;
    if (failure) this.#reject(failure);
    else this.#resolve();
    this.#context.onSettled(this, !failure);
  }
}
