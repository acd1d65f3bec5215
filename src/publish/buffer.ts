import { BufferTimeoutError, type OutgoingRecord } from '../ports/log.ts';

const CAPACITY_BYTES = 32 * 1024 * 1024;
const MAX_STALL_MS = 3_000;
const CHECK_EVERY_MS = 100;
/** The memory of the objects around a record, which is more than a small record's own bytes. */
const RECORD_OVERHEAD_BYTES = 256;

export function footprint(records: readonly OutgoingRecord[]): number {
  let bytes = 0;
  for (const { key, value, headers } of records) {
    bytes += RECORD_OVERHEAD_BYTES + (key?.length ?? 0) + (value?.length ?? 0);
    for (const header of headers) bytes += header.name.length + (header.value?.length ?? 0);
  }
  return bytes;
}

interface Reservation {
  readonly bytes: number;
  readonly decide: (refusal?: BufferTimeoutError) => void;
  state: 'waiting' | 'admitted' | 'gone';
  next?: Reservation;
}

/** Bounds the memory of unconfirmed sends. Sends that wait for room are admitted in the order of their calls. */
export class SendBuffer {
  readonly #isThrottled: () => boolean;
  /** The queue of waiting sends, as a linked list. A cancelled one stays until it reaches the front. */
  #first: Reservation | undefined;
  #last: Reservation | undefined;
  #usedBytes = 0;
  #watch: NodeJS.Timeout | undefined;
  #stalledChecks = 0;

  /** Time during which `isThrottled` is true does not count as a stall: the broker has asked for that pause. */
  constructor(isThrottled: () => boolean = () => false) {
    this.#isThrottled = isThrottled;
  }

  /** Takes room if there is some now, and no send waits for it. Then call `free` once. */
  take(bytes: number): boolean {
    if (this.#first || !this.#fits(bytes)) return false;
    this.#usedBytes += bytes;
    return true;
  }

  free(bytes: number, isConfirmed: boolean): void {
    if (isConfirmed) this.#stalledChecks = 0;
    this.#usedBytes -= bytes;
    if (this.#first) this.#admit();
  }

  /**
   * Calls `decide` when there is room, which may be at once. It passes an error if no send has been confirmed for
   * 3 s. Call the returned function once, to free the room or cancel the wait.
   */
  reserve(bytes: number, decide: Reservation['decide']): (isConfirmed: boolean) => void {
    const reservation: Reservation = { bytes, decide, state: 'waiting' };
    if (this.#first) this.#last!.next = reservation;
    else this.#first = reservation;
    this.#last = reservation;
    this.#admit();
    return (isConfirmed) => {
      const taken = reservation.state === 'admitted' ? bytes : 0;
      reservation.state = 'gone';
      this.free(taken, isConfirmed);
    };
  }

  /** A send larger than the whole buffer fits once the buffer is empty. */
  #fits(bytes: number): boolean {
    return this.#usedBytes === 0 || this.#usedBytes + bytes <= CAPACITY_BYTES;
  }

  #admit(): void {
    for (let reservation = this.#first; reservation; reservation = this.#first) {
      const isWaiting = reservation.state === 'waiting';
      if (isWaiting && !this.#fits(reservation.bytes)) {
        this.#watch ??= setInterval(() => this.#check(), CHECK_EVERY_MS);
        return;
      }
      this.#first = reservation.next;
      if (!isWaiting) continue;
      reservation.state = 'admitted';
      this.#usedBytes += reservation.bytes;
      reservation.decide();
    }
    clearInterval(this.#watch);
    this.#watch = this.#last = undefined;
    this.#stalledChecks = 0;
  }

  /**
   * Counts timer ticks and not elapsed time. A blocked event loop could not read Kafka's answers, so that time is
   * no stall.
   */
  #check(): void {
    this.#stalledChecks = this.#isThrottled() ? 0 : this.#stalledChecks + 1;
    if (this.#stalledChecks * CHECK_EVERY_MS < MAX_STALL_MS) return;
    const refusal = new BufferTimeoutError(
      `32 MB of earlier sends were waiting, and none was confirmed for ${MAX_STALL_MS} ms, so this one was not ` +
        'started. Try again later.',
    );
    let reservation = this.#first;
    this.#first = undefined;
    this.#admit();
    for (; reservation; reservation = reservation.next)
      if (reservation.state === 'waiting') reservation.decide(refusal);
  }
}
