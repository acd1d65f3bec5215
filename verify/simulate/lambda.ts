import { Logger } from '@aws-lambda-powertools/logger';
import { writeEvent } from '../../src/adapters/lambda/event.ts';
import { embeddedFunction, ProcessExit } from '../../src/local/embedded-function.ts';
import { acknowledgedBy } from '../../src/local/trigger-behaviour.ts';
import { consumerOn } from './consumer.ts';
import { Machine } from './machine.ts';
import type { Delivered, Services } from './services.ts';
import type { Stage } from './stage.ts';

/** With the skew between two clocks, this stays within the 5 s that a lease allows. */
const MAX_KILL_DELAY_MS = 900;

/** One for all processes, as it is slow to make. */
const logger = new Logger({ logLevel: 'SILENT' });

interface Container {
  readonly machine: Machine;
  readonly timeoutMs: number;
  readonly invoke: ReturnType<typeof embeddedFunction>;
}

/** Runs invocations in processes that it reuses, freezes in between, and kills at the deadline. */
export class Lambda {
  readonly #stage: Stage;
  readonly #services: Services;
  #idle: Container[] = [];

  constructor(stage: Stage, services: Services) {
    this.#stage = stage;
    this.#services = services;
  }

  /** The records that Lambda takes as acknowledged. Undefined after an error. */
  invoke(batch: readonly Delivered[]): Promise<Delivered[] | undefined> {
    const stage = this.#stage;
    const { dice, scenario, timeline } = stage;
    const container = this.#take();
    const { machine } = container;
    const invocation = (machine.invocation = stage.next('invocation'));
    stage.record({ kind: 'invoked', invocation, by: machine.name, batch: batch.map(({ stored }) => stored) });

    return new Promise((resolve) => {
      let isOver = false;
      const end = (acknowledged?: Delivered[]): void => {
        if (isOver) return;
        isOver = true;
        cancelDeadline();
        stage.record({
          kind: 'answered',
          invocation,
          acknowledged: acknowledged?.map(({ stored }) => stored) ?? [],
        });
        resolve(acknowledged);
      };
      const answer = (acknowledged?: Delivered[]): void => {
        if (isOver) return;
        end(acknowledged);
        machine.invocation = undefined;
        machine.freeze();
        this.#idle.push(container);
      };
      machine.onDeath = () => end();
      const cancelDeadline = timeline.after(container.timeoutMs + dice.between(0, MAX_KILL_DELAY_MS), () => {
        if (scenario.killsAtDeadline) return machine.die('the deadline has passed');
        machine.fault('lives on past its deadline');
        end();
      });

      machine.thaw();
      const event = writeEvent(
        batch.map(({ record }) => record),
        'simulated',
      );
      container.invoke(event).then(
        (response) => answer(this.#acknowledged(batch, response)),
        (error: unknown) => {
          if (error instanceof ProcessExit) return machine.die('exits, as a handler hangs');
          if ((error as Error).name !== 'HandedBackError') throw error;
          answer();
        },
      );
    });
  }

  /** On demand, Lambda does not look at the response. */
  #acknowledged(batch: readonly Delivered[], response: unknown): Delivered[] {
    const { mode, trigger } = this.#stage.scenario;
    const records = batch.map(({ record }) => record);
    const taken = mode === 'provisioned' ? acknowledgedBy(response, records, trigger) : records;
    return batch.filter(({ record }) => taken.includes(record));
  }

  #take(): Container {
    const stage = this.#stage;
    this.#idle = this.#idle.filter(({ machine }) => machine.isAlive);
    if (this.#idle.length > 0 && !stage.dice.chance(stage.scenario.coldShare))
      return this.#idle.splice(stage.dice.between(0, this.#idle.length - 1), 1)[0]!;

    const machine = new Machine(stage, 'function');
    const consumer = consumerOn(stage, machine);
    const invoke = embeddedFunction(consumer, {
      claims: this.#services.claimsOf(machine),
      inbox: stage.scenario.hasInbox ? this.#services.database.inboxOf(machine) : undefined,
      waiting: this.#services.waitingOf(machine),
      log: this.#services.logOf(machine),
      ...(stage.scenario.watchesTransactions && { aborts: this.#services.abortsOf(machine) }),
      outbox: stage.scenario.hasOutbox ? this.#services.outboxOf(machine) : undefined,
      quotas: this.#services.quotasOf(machine),
      clock: machine.clock,
      partialResponses: stage.scenario.mode === 'provisioned',
      logger,
      onBatch() {},
    });
    return { machine, invoke, timeoutMs: consumer.definition.functionTimeoutMs };
  }
}
