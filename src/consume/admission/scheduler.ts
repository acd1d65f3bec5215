import type { Clock } from '../../ports/clock.ts';

/**
 * What became of one turn. Only `settled` lets later tasks go on. `alone` asks for a turn beside no other task, and
 * `waitMs` for another turn after that time, during which its place is free. A `gathered` task gets another turn after
 * it has been handled together with all that are.
 */
export type Turn = 'settled' | 'unsettled' | 'alone' | 'gathered' | { readonly waitMs: number };

export interface Task {
  /** 0 is urgent; 1 and 2 follow. */
  readonly rank: number;
  /** A task waits for every earlier one that is in one of its queues. */
  readonly queues: readonly string[];
}

export interface Together<T> {
  /** Asked when the first task is gathered. After that time no turn starts until they have been handled. */
  readonly gatherUntil: () => number;
  readonly handle: (gathered: T[], until: number) => Promise<void>;
}

interface Node<T> {
  readonly task: T;
  rank: number;
  waitingFor: number;
  readonly followers: Node<T>[];
}

const URGENT = 0;
const RESERVED_SHARE = 0.1;
/** Tasks that are handled together also end their waits together, to within this. */
const TOGETHER_GRAIN_MS = 100;

class Fifo<T> {
  readonly #items: T[] = [];
  #taken = 0;

  get isEmpty(): boolean {
    return this.#taken === this.#items.length;
  }

  add(item: T): void {
    this.#items.push(item);
  }

  take(): T | undefined {
    return this.isEmpty ? undefined : this.#items[this.#taken++];
  }
}

/**
 * Gives each task a turn once its predecessors have settled: urgent ones first, a bounded number at once.
 * Nothing else limits concurrency.
 */
export class Scheduler<T extends Task> {
  readonly #nodes: readonly Node<T>[];
  /** Two for each rank: the tasks that have begun, and then the new ones. */
  readonly #ready = Array.from({ length: 6 }, () => new Fifo<Node<T>>());
  readonly #clock: Clock;
  readonly #wantsAlone = new Fifo<Node<T>>();
  #active = 0;
  /** By the time at which their waits end. */
  readonly #waiting = new Map<number, Node<T>[]>();
  readonly #gathered: Node<T>[] = [];
  #gatherUntil = Infinity;
  #activeUrgent = 0;
  #unsettledUrgent = 0;
  #isAlone = false;

  constructor(tasks: readonly T[], clock: Clock) {
    this.#clock = clock;
    // Edges only ever point forward in the batch, so there is no cycle to wait in.
    const lastIn = new Map<string, Node<T>>();
    this.#nodes = tasks.map((task) => {
      const node: Node<T> = { task, rank: task.rank, waitingFor: 0, followers: [] };
      for (const queue of task.queues) {
        const previous = lastIn.get(queue);
        previous?.followers.push(node);
        if (previous) node.waitingFor++;
        lastIn.set(queue, node);
      }
      return node;
    });
    // An urgent task cannot overtake its predecessors, so it lifts them.
    for (const node of this.#nodes.toReversed()) {
      for (const follower of node.followers) node.rank = Math.min(node.rank, follower.rank);
      if (node.rank === URGENT) this.#unsettledUrgent++;
    }
    for (const node of this.#nodes) if (node.waitingFor === 0) this.#makeReady(node);
  }

  /** The tasks by their lifted rank, and in batch order within a rank. */
  byUrgency(): T[] {
    return this.#nodes.toSorted((a, b) => a.rank - b.rank).map((node) => node.task);
  }

  /** Ends when no turn is in progress and none can start, even if a turn has thrown: none is left running. */
  async run(
    places: { readonly limit: number },
    takeTurn: (task: T, alone: boolean) => Promise<Turn>,
    together?: Together<T>,
  ): Promise<void> {
    const errors: unknown[] = [];
    await new Promise<void>((resolve) => {
      const fill = (): void => {
        for (let node = this.#next(places.limit); node; node = this.#next(places.limit)) start(node);
        if (this.#active > 0) return;
        if (this.#gathered.length > 0) handleTogether(this.#gathered.splice(0));
        else if (this.#waiting.size === 0) resolve();
      };
      const resume = (nodes: readonly Node<T>[]): void => {
        for (const node of nodes) this.#makeReady(node, true);
        fill();
      };
      const handleTogether = (nodes: readonly Node<T>[]): void => {
        this.#active++;
        this.#isAlone = true;
        const end = (next: readonly Node<T>[]): void => {
          this.#active--;
          this.#isAlone = false;
          resume(next);
        };
        together!
          .handle(
            nodes.map(({ task }) => task),
            this.#gatherUntil,
          )
          .then(
            () => end(nodes),
            (error: unknown) => {
              errors.push(error);
              end([]);
            },
          );
      };
      const wait = (node: Node<T>, waitMs: number): void => {
        const now = this.#clock.now();
        const until = together
          ? Math.ceil((now + waitMs) / TOGETHER_GRAIN_MS) * TOGETHER_GRAIN_MS
          : now + waitMs;
        if (this.#waiting.get(until)?.push(node)) return;
        const nodes = [node];
        this.#waiting.set(until, nodes);
        this.#clock.after(until - now, () => {
          this.#waiting.delete(until);
          resume(nodes);
        });
      };
      const start = (node: Node<T>): void => {
        this.#active++;
        if (node.rank === URGENT) this.#activeUrgent++;
        const end = (turn: Turn): void => {
          this.#end(node, turn);
          if (turn === 'gathered' && this.#gathered.push(node) === 1)
            this.#gatherUntil = together!.gatherUntil();
          if (typeof turn !== 'string') wait(node, turn.waitMs);
          fill();
        };
        takeTurn(node.task, this.#isAlone).then(end, (error: unknown) => {
          errors.push(error);
          end('unsettled');
        });
      };
      fill();
    });
    if (errors.length > 0) throw errors[0];
  }

  #next(limit: number): Node<T> | undefined {
    if (this.#isAlone || this.#active >= limit) return undefined;
    if (this.#gathered.length > 0 && this.#clock.now() > this.#gatherUntil) return undefined;
    if (!this.#wantsAlone.isEmpty) {
      this.#isAlone = this.#active === 0;
      return this.#isAlone ? this.#wantsAlone.take() : undefined;
    }
    const first = this.#ready.findIndex((queue) => !queue.isEmpty);
    // Places are held only while urgent tasks are still to come, so an ordinary batch has them all.
    const reserved = Math.min(Math.ceil(limit * RESERVED_SHARE), limit - 1, this.#unsettledUrgent);
    const isUrgent = first >> 1 === URGENT;
    return isUrgent || this.#active + reserved - this.#activeUrgent < limit
      ? this.#ready[first]?.take()
      : undefined;
  }

  #end(node: Node<T>, turn: Turn): void {
    this.#active--;
    this.#isAlone = false;
    if (node.rank === URGENT) this.#activeUrgent--;
    if (turn === 'alone') this.#wantsAlone.add(node);
    // guard: unsettled-blocks-key
    if (turn !== 'settled') return;
    if (node.rank === URGENT) this.#unsettledUrgent--;
    for (const follower of node.followers) if (--follower.waitingFor === 0) this.#makeReady(follower);
  }

  #makeReady(node: Node<T>, hasBegun: boolean = false): void {
    this.#ready[2 * node.rank + (hasBegun ? 0 : 1)]?.add(node);
  }
}
