import { nextInTurn, treatmentOf } from '../../src/local/trigger-behaviour.ts';
import type { Lambda } from './lambda.ts';
import type { Delivered } from './services.ts';
import type { Stage } from './stage.ts';

/** More invocations at once would find nothing new, and make a run long. */
const MAX_REBALANCING = 3;

/** Lambda's pollers for one topic. Each partition has one at a time, but a former one's batch can still run. */
export class Mapping {
  onCaughtUp: () => void = () => {};
  readonly #stage: Stage;
  readonly #lambda: Lambda;
  readonly #partitions: readonly (readonly Delivered[])[];
  /** By partition: the index of the record at which a poller starts, and how far back a stale commit can move that. */
  readonly #committed: number[];
  #floors: number[];
  /** By partition: the batch whose poller has it. */
  readonly #owners: (object | undefined)[] = [];
  /** Acknowledged, behind a record that is not. */
  readonly #passed = new Set<Delivered>();
  /** By partition: the records that the last response listed. */
  readonly #listed: ReadonlySet<Delivered>[];
  #underWay = 0;

  constructor(stage: Stage, lambda: Lambda, partitions: readonly (readonly Delivered[])[]) {
    this.#stage = stage;
    this.#lambda = lambda;
    this.#partitions = partitions;
    this.#committed = partitions.map(() => 0);
    this.#floors = [...this.#committed];
    this.#listed = partitions.map(() => new Set());
  }

  get isCaughtUp(): boolean {
    return this.#partitions.every(({ length }, partition) => this.#committed[partition] === length);
  }

  /** By partition. They are offsets if the topic has no transactions. */
  get committed(): readonly number[] {
    return this.#committed;
  }

  /** No record is redelivered from before the claims' expiry. */
  forgetThePast(): void {
    this.#floors = [...this.#committed];
  }

  /** For a topic that has been recreated. */
  startAgain(): void {
    this.#committed.fill(0);
    this.forgetThePast();
  }

  /** Starts a poller for each partition that has records and no poller. Some share a batch. */
  poll(): void {
    const { dice } = this.#stage;
    this.#commit([]);
    const waiting = dice.shuffled(
      [...this.#partitions.keys()].filter(
        (partition) => !this.#owners[partition] && this.#pending(partition).length > 0,
      ),
    );
    while (waiting.length > 0) void this.#deliver(waiting.splice(0, dice.between(1, waiting.length)));
  }

  async #deliver(partitions: readonly number[]): Promise<void> {
    const stage = this.#stage;
    const { dice, scenario, timeline } = stage;
    const owner = {};
    const release = (): void => {
      for (const partition of partitions)
        if (this.#owners[partition] === owner) this.#owners[partition] = undefined;
      this.poll();
    };
    for (const partition of partitions) this.#owners[partition] = owner;
    await timeline.sleep(dice.between(1, dice.pick(scenario.pollsMs)));

    const batch = partitions.flatMap((partition) => {
      const size = dice.pick([scenario.batchSize, dice.between(1, scenario.batchSize)]);
      return nextInTurn(this.#pending(partition), this.#listed[partition]!, scenario.trigger).slice(0, size);
    });
    if (batch.length === 0) return release();
    if (++this.#underWay <= MAX_REBALANCING && stage.strikes('rebalance')) {
      this.#fault('a rebalance is coming');
      timeline.after(dice.between(0, dice.pick([50, 1_000, 10_000])), release);
      if (dice.chance(0.3)) await timeline.sleep(dice.between(0, 20_000));
    }

    const acknowledged = await this.#lambda.invoke(batch);
    this.#underWay--;
    const listed = new Set(acknowledged && batch.filter((each) => !acknowledged.includes(each)));
    for (const partition of partitions) this.#listed[partition] = listed;
    if (acknowledged?.length && stage.strikes('lost-commit')) this.#fault('a commit is lost');
    else this.#commit(acknowledged ?? []);
    if (stage.strikes('rewind')) this.#rewind(dice.pick(partitions));
    if (this.isCaughtUp) this.onCaughtUp();
    const { backOffMs } = scenario.trigger;
    if (!acknowledged && backOffMs) await timeline.sleep(dice.pick([backOffMs, dice.between(0, backOffMs)]));
    release();
  }

  #treatmentOf({ transaction }: Delivered): ReturnType<typeof treatmentOf> {
    const state = transaction?.state ?? 'committed';
    return treatmentOf(state === 'open' ? 'undecided' : state, this.#stage.scenario.trigger);
  }

  #pending(partition: number): Delivered[] {
    const rest = this.#partitions[partition]!.slice(this.#committed[partition]);
    const firstOpen = rest.findIndex((each) => this.#treatmentOf(each) === 'wait');
    return (firstOpen < 0 ? rest : rest.slice(0, firstOpen)).filter(
      (each) => !this.#passed.has(each) && this.#treatmentOf(each) === 'deliver',
    );
  }

  #commit(acknowledged: readonly Delivered[]): void {
    for (const each of acknowledged) this.#passed.add(each);
    const isOver = (each?: Delivered): boolean =>
      each !== undefined && (this.#passed.delete(each) || this.#treatmentOf(each) === 'skip');
    for (const [partition, records] of this.#partitions.entries())
      while (isOver(records[this.#committed[partition]!])) this.#committed[partition]!++;
    // Only a poller that overtakes remembers more than an offset.
    if (!this.#stage.scenario.trigger.overtakes) this.#passed.clear();
  }

  #rewind(partition: number): void {
    const index = this.#stage.dice.between(this.#floors[partition]!, this.#committed[partition]!);
    this.#committed[partition] = index;
    this.#fault(`a stale commit moves partition ${partition} to its record ${index}`);
  }

  #fault(what: string): void {
    this.#stage.record({ kind: 'fault', by: 'poller', what });
  }
}
