import type { Delivery } from './delivery.ts';

/** A long list is checked for time-outs less often, since each check reads all of it. */
const DELIVERIES_FOR_EACH_MS = 1_000;

/**
 * A topic's unsettled deliveries, in the order of the calls, and the one timer that expires them. It is no `Set`:
 * V8 chains a busy one's discarded tables together, which keeps every entry alive until a full collection.
 */
export class Deliveries {
  size = 0;
  /** Settled ones stay until they are half of it. */
  #all: Delivery[] = [];
  #timer: NodeJS.Timeout | undefined;
  #checksAt = Infinity;

  unsettled(): Delivery[] {
    return this.#all.filter(({ settled }) => !settled);
  }

  add(delivery: Delivery): void {
    this.#all.push(delivery);
    this.size++;
  }

  startClock(delivery: Delivery): void {
    const now = Date.now();
    this.#checkBy(delivery.startClock(now), now);
  }

  /** Call it once for each delivery that has settled. */
  countSettled(): void {
    if (2 * --this.size < this.#all.length) this.#all = this.unsettled();
    if (this.size > 0) return;
    clearTimeout(this.#timer);
    this.#checksAt = Infinity;
  }

  #checkBy(deadline: number, now: number): void {
    if (deadline >= this.#checksAt) return;
    clearTimeout(this.#timer);
    this.#checksAt = deadline;
    this.#timer = setTimeout(
      () => this.#check(),
      Math.max(deadline - now, this.size / DELIVERIES_FOR_EACH_MS),
    );
  }

  #check(): void {
    // The timer counts, even if the clock says that it is early.
    const now = Math.max(Date.now(), this.#checksAt);
    this.#checksAt = Infinity;
    for (const delivery of this.unsettled()) delivery.isWanted(now);
    this.#checkBy(earliestDeadline(this.#all), now);
  }
}

export function earliestDeadline(deliveries: readonly Delivery[]): number {
  let deadline = Infinity;
  for (const delivery of deliveries) if (!delivery.settled) deadline = Math.min(deadline, delivery.deadline);
  return deadline;
}
