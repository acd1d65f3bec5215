import { AsyncLocalStorage } from 'node:async_hooks';
import type { LogLevel } from '@aws-lambda-powertools/logger/types';
import { defineConsumer, defineTopic } from 'millrace';
import type { BatchOptions, BatchReport, Consumer, ConsumerOptions, Priority } from 'millrace';
import { writeEvent } from '../../src/adapters/lambda/event.ts';
import type { BatchResponse } from '../../src/adapters/lambda/response.ts';
import { memoryClaims } from '../../src/adapters/memory/claims.ts';
import { VirtualClock } from '../../src/adapters/memory/clock.ts';
import { memoryControls } from '../../src/adapters/memory/controls.ts';
import { memoryLog } from '../../src/adapters/memory/log.ts';
import { memoryOutbox } from '../../src/adapters/memory/outbox.ts';
import { memoryWaiting } from '../../src/adapters/memory/waiting.ts';
import { deadLetterTopic, resolvedTopic, retryTopic } from '../../src/define/names.ts';
import { LEASE_MARGIN_MS } from '../../src/define/timing.ts';
import { embeddedFunction, ProcessExit } from '../../src/local/embedded-function.ts';
import type { Invoke } from '../../src/local/trigger.ts';
import { pendingLetters, replayPending, type ReplayOptions } from '../../src/operate/letters/pending.ts';
import type { ClaimStore } from '../../src/ports/claim-store.ts';
import { sleep, type Clock } from '../../src/ports/clock.ts';
import type { LogRecord, LogWriter } from '../../src/ports/log.ts';
import { OUTBOX_SHARDS, type Outbox } from '../../src/ports/outbox.ts';
import type { WaitingStore } from '../../src/ports/waiting.ts';
import { drainShard } from '../../src/publish/relay.ts';
import { readAll } from './records.ts';

export const payments = defineTopic({ name: 'payments' });

export const never = () => new Promise<never>(() => {});

/** A promise that the test resolves. */
export function gate() {
  let open = () => {};
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { open, opened };
}

/** One invocation, as Lambda sees it. */
export interface Delivery {
  readonly end: 'acknowledged' | 'partial' | 'threw' | 'exited' | 'died';
  readonly response?: BatchResponse | undefined;
  readonly error?: unknown;
  readonly report: BatchReport | undefined;
  /** `outcome` or `outcome:reason` for each record; none if the process died first. */
  readonly outcomes: string[];
  readonly tookMs: number;
}

interface WorldOptions extends Partial<ConsumerOptions> {
  /** In place of `handle`. Its calls are not recorded. */
  readonly handleBatch?: BatchOptions['handleBatch'];
  readonly mode?: 'on-demand' | 'provisioned';
  readonly logLevel?: LogLevel;
  readonly outbox?: false;
  readonly busyMs?: () => number;
  /** Lambda's Managed Instances do not kill a function at its deadline. */
  readonly outlivesDeadline?: boolean;
}

interface RecordOptions {
  readonly key?: string;
  readonly partition?: number;
  readonly payload?: unknown;
  readonly priority?: Priority;
  readonly timestamp?: number;
  /** Replaces the whole Envelope. */
  readonly value?: string | null;
}

interface Process {
  alive: boolean;
  busy: boolean;
  invoke: Invoke;
  report?: BatchReport | undefined;
  onDeath?: () => void;
}

type Calls = Omit<ClaimStore & WaitingStore, 'requests' | 'removesExpired'> &
  Pick<LogWriter, 'append'> &
  Pick<Outbox, 'put'>;

/** Stands between a process and a service. `proceed` performs the call, at any time or never. */
type Fault<Name extends keyof Calls> = (
  proceed: () => ReturnType<Calls[Name]>,
  ...request: Parameters<Calls[Name]>
) => ReturnType<Calls[Name]>;

const currentProcess = new AsyncLocalStorage<Process>();

/**
 * One consumer on a simulated Lambda, in virtual time. Processes are reused, are killed at the deadline, and
 * do nothing more once dead, though a request that they have sent can still land.
 */
export class World {
  readonly clock = new VirtualClock(Date.UTC(2030, 0, 1));
  readonly stores = { log: memoryLog(), outbox: memoryOutbox() };
  readonly controls = memoryControls();
  /** The bizId of each transaction that committed. */
  readonly commits: string[] = [];
  readonly store = memoryClaims({
    outbox: this.stores.outbox,
    onWrites: (_, { bizId }) => this.commits.push(bizId),
  });
  readonly waiting = memoryWaiting(this.store);
  /** The bizId of each handler call, as it starts. */
  readonly calls: string[] = [];
  /** The bizId of each handler call that returned. */
  readonly effects: string[] = [];
  consumer!: Consumer;
  readonly #options: WorldOptions;
  readonly #faults = new Map<keyof Calls, unknown>();
  readonly #nextOffsets = new Map<number, number>();
  readonly #running = new Set<{ bizId: string; process: Process | undefined }>();
  #processes: Process[] = [];
  #retriesTaken = 0;

  constructor(options: WorldOptions = {}) {
    this.#options = options;
    this.deploy();
    for (const name of [
      this.deadLetterTopic,
      this.retryTopic,
      resolvedTopic(this.consumer.definition.group),
    ]) {
      void this.stores.log.createTopic({ name, partitions: 1, config: {} });
    }
  }

  get deadLetterTopic() {
    return deadLetterTopic(this.consumer.definition.group);
  }

  get retryTopic() {
    return retryTopic(this.consumer.definition.group);
  }

  /** From the start of an invocation to the end of its claims' lease. */
  get leaseMs() {
    return this.consumer.definition.functionTimeoutMs + LEASE_MARGIN_MS;
  }

  /** The bizIds whose handlers are running in a live process. */
  get running() {
    return [...this.#running].filter(({ process }) => process?.alive).map(({ bizId }) => bizId);
  }

  /** Replaces the function, and with it every process. */
  deploy(changes: Partial<ConsumerOptions> = {}) {
    const {
      mode: _mode,
      logLevel: _level,
      outlivesDeadline: _outlives,
      outbox: _outbox,
      busyMs: _busyMs,
      ...first
    } = this.#options;
    const options = { app: 'shop', scene: 'charge', topic: payments, ...first, ...changes };
    this.#processes = [];
    if (options.handleBatch) {
      this.consumer = defineConsumer(options as Parameters<typeof defineConsumer>[0]);
      return;
    }
    this.consumer = defineConsumer({
      ...options,
      handle: async (message, context) => {
        const call = { bizId: message.bizId, process: currentProcess.getStore() };
        if (!call.process?.alive) return never();
        this.calls.push(call.bizId);
        this.#running.add(call);
        try {
          const result = await options.handle?.(message, context);
          if (call.process.alive) this.effects.push(call.bizId);
          return result;
        } finally {
          this.#running.delete(call);
        }
      },
    });
  }

  /** The partition's next record. */
  record(bizId: string, options: RecordOptions = {}): LogRecord {
    const { key, partition = 0, payload = { amount: 10 }, priority, timestamp = this.clock.now() } = options;
    const { value = JSON.stringify({ bizId, priority, payload }) } = options;
    const offset = this.#nextOffsets.get(partition) ?? 0;
    this.#nextOffsets.set(partition, offset + 1);
    return {
      topic: payments.name,
      partition,
      offset,
      timestamp,
      key: key === undefined ? null : Buffer.from(key),
      value: value === null ? null : Buffer.from(value),
      headers: [],
    };
  }

  /** A record for each of the space-separated bizIds, or `count` numbered ones. */
  records(bizIds: string | number, options?: RecordOptions): LogRecord[] {
    const ids = typeof bizIds === 'string' ? bizIds.split(' ') : [...Array(bizIds).keys()].map(String);
    return ids.map((bizId) => this.record(bizId, options));
  }

  /** Gives the function that ends the fault. */
  fault<Name extends keyof Calls>(name: Name, fault: Fault<Name>): () => void {
    this.#faults.set(name, fault);
    return () => void this.#faults.delete(name);
  }

  faultOnce<Name extends keyof Calls>(name: Name, fault: Fault<Name>): void {
    this.#faults.set(name, (...call: unknown[]): unknown => {
      this.#faults.delete(name);
      return Reflect.apply(fault, undefined, call);
    });
  }

  /** For a handler or a fault: waits in virtual time, and for ever if its process dies meanwhile. */
  sleep(ms: number, signal?: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      void sleep(this.#clockOf(currentProcess.getStore()), ms).then(resolve);
      signal?.addEventListener('abort', () => reject(new DOMException('Aborted', 'AbortError')));
    });
  }

  /** For a handler or a fault: kills the process that it runs in. */
  crash(): Promise<never> {
    kill(currentProcess.getStore());
    return never();
  }

  /** Starts an invocation. Time passes only as the test lets it. */
  async start(records: readonly LogRecord[]): Promise<Delivery> {
    const process = this.#processes.find(({ alive, busy }) => alive && !busy) ?? this.#spawn();
    Object.assign(process, { busy: true, report: undefined });
    const started = this.clock.now();
    const cancel = this.clock.after(this.consumer.definition.functionTimeoutMs, () => {
      if (!this.#options.outlivesDeadline) kill(process);
    });
    const ending = await new Promise<Pick<Delivery, 'end' | 'response' | 'error'>>((resolve) => {
      process.onDeath = () => resolve({ end: 'died' });
      currentProcess.run(process, process.invoke, writeEvent(records, 'embedded')).then(
        (answer) => {
          const response = answer as BatchResponse | undefined;
          resolve({ end: response?.batchItemFailures?.length ? 'partial' : 'acknowledged', response });
        },
        (error: unknown) => resolve({ end: error instanceof ProcessExit ? 'exited' : 'threw', error }),
      );
    });
    cancel();
    if (ending.end === 'exited') kill(process);
    process.busy = false;
    const { report } = process;
    const outcomes = report?.records.map(({ outcome, reason }) =>
      reason ? `${outcome}:${reason}` : outcome,
    );
    return { ...ending, report, outcomes: outcomes ?? [], tookMs: this.clock.now() - started };
  }

  deliver(records: readonly LogRecord[]): Promise<Delivery> {
    return this.clock.run(this.start(records));
  }

  /** Redelivers until Lambda would move on. It waits out the lease after an abrupt ending, to save turns. */
  async settle(records: readonly LogRecord[], limit = 20): Promise<Delivery[]> {
    const deliveries: Delivery[] = [];
    while (deliveries.at(-1)?.end !== 'acknowledged') {
      if (deliveries.length === limit) throw new Error(`Not acknowledged after ${limit} deliveries.`);
      const delivery = await this.deliver(records);
      deliveries.push(delivery);
      if (delivery.end === 'died' || delivery.end === 'exited') await this.clock.advance(this.leaseMs);
    }
    return deliveries;
  }

  /** The letters that have not been replayed. */
  letters() {
    return pendingLetters(this.stores.log, this.consumer.definition);
  }

  /** `bizId:reason` for each of them. */
  async dead() {
    return (await this.letters()).map(({ bizId, reason }) => `${bizId}:${reason}`);
  }

  /** Replays, and gives the records that this adds to the retry topic. */
  async replay(options?: ReplayOptions): Promise<LogRecord[]> {
    const before = await readAll(this.stores.log, this.retryTopic);
    await replayPending(this.stores.log, this.consumer.definition, this.clock.now(), options);
    return (await readAll(this.stores.log, this.retryTopic)).slice(before.length);
  }

  /** Lets time pass, runs the relay, and gives the records that this adds to the retry topic. */
  async relay(afterMs = 0): Promise<LogRecord[]> {
    await this.clock.advance(afterMs);
    const before = await readAll(this.stores.log, this.retryTopic);
    const relay = { ...this.stores, clock: this.clock };
    for (let shard = 0; shard < OUTBOX_SHARDS; shard++) await drainShard(relay, shard);
    return (await readAll(this.stores.log, this.retryTopic)).slice(before.length);
  }

  /** The records of the retry topic that no earlier call has given. */
  async retries(afterMs = 0): Promise<LogRecord[]> {
    await this.relay(afterMs);
    const records = (await readAll(this.stores.log, this.retryTopic)).slice(this.#retriesTaken);
    this.#retriesTaken += records.length;
    return records;
  }

  /** Lets time pass and delivers the retry topic until nothing waits for a time. */
  async finish(): Promise<void> {
    for (let round = 0; round < 200; round++) {
      const records = await this.retries();
      const dueAt = this.stores.outbox.nextDueAt();
      if (records.length > 0) await this.settle(records, 200);
      else if (dueAt === Infinity) return;
      else await this.clock.advance(dueAt - this.clock.now());
    }
    throw new Error('The waiting records never settle.');
  }

  #spawn(): Process {
    const { store, stores, waiting } = this;
    const process = { alive: true, busy: false } as Process;
    const through = <Name extends keyof Calls>(service: Pick<Calls, Name>, name: Name) =>
      (async (...request: Parameters<Calls[Name]>) => {
        if (!process.alive) return never();
        const proceed = () => Reflect.apply(service[name], service, request) as ReturnType<Calls[Name]>;
        const fault = this.#faults.get(name) as Fault<Name> | undefined;
        const result = await (fault
          ? currentProcess.run(process, () => fault(proceed, ...request))
          : proceed());
        return process.alive ? result : never();
      }) as Calls[Name];

    process.invoke = embeddedFunction(this.consumer, {
      claims: {
        get requests() {
          return store.requests;
        },
        insert: through(store, 'insert'),
        read: through(store, 'read'),
        replace: through(store, 'replace'),
        writeReceipt: through(store, 'writeReceipt'),
        readSlots: through(store, 'readSlots'),
        seal: through(store, 'seal'),
        complete: through(store, 'complete'),
        addPack: through(store, 'addPack'),
        readBlocks: through(store, 'readBlocks'),
        replacePacks: through(store, 'replacePacks'),
        readLastPlaces: through(store, 'readLastPlaces'),
      },
      waiting: {
        get requests() {
          return waiting.requests;
        },
        readVersions: through(waiting, 'readVersions'),
        readPages: through(waiting, 'readPages'),
        list: through(waiting, 'list'),
        unlist: through(waiting, 'unlist'),
        readLines: through(waiting, 'readLines'),
        write: through(waiting, 'write'),
        readEntries: through(waiting, 'readEntries'),
        removeEntry: through(waiting, 'removeEntry'),
      },
      outbox:
        this.#options.outbox === false ? undefined : { ...stores.outbox, put: through(stores.outbox, 'put') },
      controls: this.controls,
      log: { ...stores.log, append: through(stores.log, 'append') },
      clock: this.#clockOf(process),
      partialResponses: this.#options.mode === 'provisioned',
      logLevel: this.#options.logLevel ?? 'SILENT',
      onBatch: (report) => (process.report = report),
    });
    this.#processes.push(process);
    return process;
  }

  /** Handlers wait in virtual time too, so their time limits need no real time. */
  #clockOf(process: Process | undefined): Clock {
    const after: Clock['after'] = (ms, action) =>
      this.clock.after(
        ms,
        () => process?.alive !== false && (process ? currentProcess.run(process, action) : action()),
      );
    return { now: () => this.clock.now(), after, limit: after, busyMs: this.#options.busyMs };
  }
}

function kill(process: Process | undefined) {
  if (!process) return;
  process.alive = false;
  process.onDeath?.();
}

/** A fault: the service refuses, and nothing is stored. */
export const outage = () => Promise.reject(new Error('Service unavailable'));

/** A fault: the request takes effect, and its answer is lost. */
export async function answerLost(proceed: () => Promise<unknown>, ..._request: unknown[]): Promise<never> {
  await proceed();
  throw new Error('Timed out');
}
