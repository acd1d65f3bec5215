import { openSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { KafkaEvent } from '../../src/adapters/lambda/event.ts';
import { kafkaLog } from '../../src/adapters/kafka/log.ts';
import { kafkaSettings } from '../../src/adapters/kafka/settings.ts';
import type { ConsumerDefinition } from '../../src/define/consumer.ts';
import { subscriptionsOf, type Subscription } from '../../src/define/names.ts';
import { bundle, siblingModule } from '../../src/build/bundle.ts';
import { describeError } from '../../src/errors.ts';
import { ProcessFunction } from '../../src/local/process-function.ts';
import { scratchFolder } from '../../src/local/scratch.ts';
import { Trigger } from '../../src/local/trigger.ts';
import type { Invocation } from './history.ts';
import { atEnd } from './supervise.ts';

/** After any delivery but a full batch that was acknowledged. It stands in for Lambda's batching window. */
const PAUSE_MS = 500;
/** One in each of Lambda's modes. */
const RETRY_POLLERS = 2;

export interface WorkersOptions {
  readonly file: string;
  readonly consumer: ConsumerDefinition;
  /** Of the topic's own pollers. */
  readonly count: number;
  readonly functionTimeoutMs: number;
  readonly env: NodeJS.ProcessEnv;
  /** For the functions' output. */
  readonly folder: string;
}

interface Poller {
  readonly subscription: Subscription;
  /** It has every `count`th partition, from this one. */
  readonly index: number;
  readonly count: number;
}

let worker: string | undefined;

const isProvisioned = (poller: number): boolean => poller % 2 === 1;

/** A consumer's bundle on several pollers, each with its share of the partitions and a process of its own. */
export class Workers {
  readonly invocations: Invocation[] = [];
  readonly #running = new Map<number, ProcessFunction>();
  readonly #options: WorkersOptions;
  #isStopped = false;

  constructor(options: WorkersOptions) {
    this.#options = options;
    worker ??= bundle(siblingModule(import.meta.url, '../../src/local/worker'), scratchFolder()).file;
    const built = bundle(options.file, scratchFolder()).file;
    const NODE_COMPILE_CACHE = scratchFolder();
    const output = openSync(join(options.folder, 'functions.log'), 'a');
    const pollers = subscriptionsOf(options.consumer).flatMap((subscription) => {
      const count = subscription.lane === 'retry' ? RETRY_POLLERS : options.count;
      return Array.from({ length: count }, (_, index) => ({ subscription, index, count }));
    });
    for (const poller of pollers) {
      const process = new ProcessFunction({
        name: options.consumer.group,
        worker,
        bundle: built,
        exportName: 'handler',
        timeoutMs: options.functionTimeoutMs,
        env: {
          ...options.env,
          NODE_COMPILE_CACHE,
          MILLRACE_PARTIAL_RESPONSES: String(isProvisioned(poller.index)),
        },
        onLine: (line) => writeSync(output, `${poller.subscription.lane}/${poller.index} ${line}\n`),
      });
      atEnd(() => process.stop());
      void this.#poll(poller, process);
    }
    atEnd(() => this.stop());
  }

  /** Starts no more invocations. */
  stop(): void {
    this.#isStopped = true;
  }

  /** Sends SIGKILL to an invocation's process. False if the invocation is over. */
  async kill(number: number): Promise<boolean> {
    const process = this.#running.get(number);
    if (!process) return false;
    this.invocations[number]!.ending = 'killed';
    await process.stop();
    return true;
  }

  async #poll({ subscription, index, count }: Poller, process: ProcessFunction): Promise<void> {
    const { consumer, env } = this.#options;
    const log = kafkaLog(kafkaSettings(env));
    let delivered = 0;
    const trigger = new Trigger({
      log: {
        ...log,
        ranges: async (topic) =>
          (await log.ranges(topic)).filter(({ partition }) => partition % count === index),
      },
      subscription,
      invoke: (event) => {
        delivered = Object.values(event.records).flat().length;
        return this.#invoke(process, event);
      },
      batchSize: consumer.batchSize,
      partialResponses: isProvisioned(index),
      bootstrapServers: env.MILLRACE_BROKERS!,
    });
    while (!this.#isStopped) {
      // It rejects when Kafka fails, and is then simply asked again.
      const delivery = await trigger.deliver().catch(() => undefined);
      if (delivery?.kind !== 'acknowledged' || delivered < consumer.batchSize) await sleep(PAUSE_MS);
    }
  }

  async #invoke(process: ProcessFunction, event: KafkaEvent): Promise<unknown> {
    if (this.#isStopped) throw new Error('The workers have been stopped.');
    const invocation: Invocation = { from: Date.now(), to: Infinity };
    const number = this.invocations.push(invocation) - 1;
    this.#running.set(number, process);
    try {
      const response = await process.invoke({ ...event, invocation: number });
      // Even if a kill was on its way: what was answered may never repeat.
      invocation.ending = 'answered';
      return response;
    } catch (error) {
      invocation.error = describeError(error);
      throw error;
    } finally {
      invocation.ending ??= 'failed';
      invocation.to = Date.now();
      this.#running.delete(number);
    }
  }
}
