import { DefinitionError } from '../define/settings.ts';
import type { Topic } from '../define/topic.ts';
import { isPromise } from '../formats/validate.ts';
import type { Clock } from '../ports/clock.ts';
import type { FallbackMarks } from '../ports/fallback-marks.ts';
import { checkPartition, RefusalError, type PartitionedWriter } from '../ports/log.ts';
import { lineOf, type Outbox } from '../ports/outbox.ts';
import { CircuitBreaker } from './breaker.ts';
import { FallbackWatch } from './fallback-watch.ts';
import { OutboxWriter } from './outbox-writer.ts';
import { prepareAtOnce, type Outgoing, type SendOptions } from './outgoing.ts';
import type { ProducerSettings, Router } from './producer-options.ts';
import { Rounds } from './rounds.ts';

/** What `publish` resolves to, once the message is stored. */
export interface SendResult {
  /** `sent`: Kafka has the message. `deferred`: the outbox has it, and the relay will send it. */
  readonly status: 'sent' | 'deferred';
  readonly msgId: string;
  /** Undefined for a `plain` topic. */
  readonly bizId: string | undefined;
}

/** What `createProducer` returns. */
export interface Producer {
  /** Sends with one key reach Kafka in the order of the calls, whether or not each is awaited. */
  publish<Input, Key = never>(
    topic: Topic<unknown, Input, Key>,
    payload: NoInfer<Input>,
    options?: SendOptions<NoInfer<Key>>,
  ): Promise<SendResult>;
  /** Takes no more sends, waits for those in progress, and disconnects. */
  close(): Promise<void>;
}

export interface ProducerPorts {
  readonly clock: Clock;
  /** Called for the first send that is due, and again only if it fails. */
  openWriter(onRequest: (failure: Error | undefined) => void): Promise<PartitionedWriter>;
  /** Undefined if there is no outbox. */
  openOutbox(): Pick<Outbox, 'put'> | undefined;
  /** Called only if there is an outbox. */
  openMarks(): { readonly marks: FallbackMarks; readonly onFailure: (error: unknown) => void };
}

type Status = SendResult['status'];

interface Waiting {
  readonly message: Outgoing;
  readonly resolve: (status: Status | Promise<Status>) => void;
}

export function missingOutbox(topic: string): DefinitionError {
  return new DefinitionError(
    `publish to ${topic}: a delayed message waits in the outbox, and none is named. Set MILLRACE_OUTBOX, ` +
      "or createProducer's outbox option, to the outbox table.",
  );
}

/**
 * The producer. It sends to Kafka through a circuit breaker, and to the outbox if the message is delayed or Kafka
 * is failing.
 */
export class Sender implements Producer {
  readonly #settings: ProducerSettings;
  readonly #ports: ProducerPorts;
  readonly #breaker: CircuitBreaker;
  /** By topic, while sends wait for a codec, a schema or the connection: resolves once the latest is queued. */
  readonly #lastWaiting = new Map<string, Promise<void>>();
  readonly #rounds = new Rounds<Waiting>((round) => this.#sendRound(round));
  readonly #watches = new Map<string, FallbackWatch>();
  #opening: Promise<void> | undefined;
  #writer: PartitionedWriter | undefined;
  #outboxWriter: OutboxWriter | undefined;
  #inProgress = 0;
  #onIdle: (() => void) | undefined;
  #closing: Promise<void> | undefined;

  constructor(settings: ProducerSettings, ports: ProducerPorts) {
    this.#settings = settings;
    this.#ports = ports;
    this.#breaker = new CircuitBreaker(ports.clock, () => {
      // Closing the writer fails the sends that wait for Kafka, so they reach the outbox before any later send
      // does.
      if (this.#fallback) void this.#writer?.close();
    });
  }

  publish<Input>(
    topic: Topic<unknown, Input>,
    payload: NoInfer<Input>,
    options: SendOptions = {},
  ): Promise<SendResult> {
    try {
      if (this.#closing) throw new Error('The producer is closed. Create another, or close it later.');
      const prepared = this.#prepare(topic as Topic, payload, options);
      return isPromise(prepared) || this.#lastWaiting.has(topic.name)
        ? this.#deliverInTurn(topic.name, prepared)
        : this.#deliver(prepared);
    } catch (error) {
      return Promise.reject(error as Error);
    }
  }

  close(): Promise<void> {
    return (this.#closing ??= new Promise<void>((resolve) => {
      if (this.#inProgress === 0) resolve();
      else this.#onIdle = resolve;
    }).then(() => this.#writer?.close()));
  }

  get #outbox(): OutboxWriter | undefined {
    if (this.#outboxWriter) return this.#outboxWriter;
    const outbox = this.#ports.openOutbox();
    return (this.#outboxWriter = outbox && new OutboxWriter(outbox, this.#ports.clock));
  }

  get #fallback(): OutboxWriter | undefined {
    return this.#settings.fallback ? this.#outbox : undefined;
  }

  #prepare(topic: Topic, payload: unknown, options: SendOptions): Outgoing | Promise<Outgoing> {
    const { appId, router } = this.#settings;
    const named = appId === undefined ? options : { ...options, appId: options.appId ?? appId };
    const prepared = prepareAtOnce(topic, payload, named, this.#ports.clock.now());
    return this.#writer && !router ? prepared : this.#connectAndRoute(prepared, payload);
  }

  async #connectAndRoute(prepared: Outgoing | Promise<Outgoing>, payload: unknown): Promise<Outgoing> {
    const { router } = this.#settings;
    const message = await prepared;
    if (!this.#writer && (router || !message.isDelayed))
      await (this.#opening ??= this.#openWriter().finally(() => (this.#opening = undefined)));
    return router ? this.#route(router, message, payload) : message;
  }

  async #openWriter(): Promise<void> {
    this.#writer = await this.#ports.openWriter((failure) => this.#breaker.record(failure));
  }

  /** The relay has no router, so the partition is chosen here, even for a message that goes to the outbox. */
  async #route(router: Router, message: Outgoing, payload: unknown): Promise<Outgoing> {
    const { topic, record, bizId } = message;
    const writer = this.#writer!;
    const partitions =
      writer.knownPartitions(topic) ??
      (await this.#breaker.guard(() => writer.partitions(topic, this.#settings.timeoutMs)));
    const key = record.key && new Uint8Array(record.key);
    const partition = router({ topic, key, bizId, payload }, partitions);
    if (partition === undefined) return message;
    checkPartition(topic, partition, partitions);
    return { ...message, record: { ...record, partition } };
  }

  /** Waits for the topic's previous send. A message that is ready sooner would otherwise overtake it. */
  async #deliverInTurn(topic: string, prepared: Outgoing | Promise<Outgoing>): Promise<SendResult> {
    const earlier = this.#lastWaiting.get(topic);
    let letNextGo!: () => void;
    const turn = new Promise<void>((resolve) => (letNextGo = resolve));
    this.#lastWaiting.set(topic, turn);
    this.#inProgress++;
    try {
      const message = await prepared;
      await earlier;
      return this.#deliver(message);
    } catch (error) {
      await earlier;
      throw error;
    } finally {
      if (this.#lastWaiting.get(topic) === turn) this.#lastWaiting.delete(topic);
      letNextGo();
      this.#end();
    }
  }

  /** Queues the message without awaiting anything first, which keeps the order of the calls. */
  async #deliver(message: Outgoing): Promise<SendResult> {
    this.#inProgress++;
    try {
      let status: Status = 'sent';
      if (message.isDelayed) {
        if (!this.#outbox) throw missingOutbox(message.topic);
        await this.#outbox.put(message, this.#settings.timeoutMs);
        status = 'deferred';
      } else if (message.record.key && this.#fallback) {
        status = await new Promise<Status>((resolve) =>
          this.#rounds.add(lineOf(message), { message, resolve }),
        );
      } else {
        try {
          await this.#breaker.guard(() => this.#append(message));
        } catch (error) {
          status = await this.#fallBack(message, error);
        }
      }
      return { status, msgId: message.id, bizId: message.bizId };
    } finally {
      this.#end();
    }
  }

  #end(): void {
    if (--this.#inProgress === 0) this.#onIdle?.();
  }

  /**
   * Sends one key's waiting messages. The key's next round starts only when Kafka or the outbox has each of
   * these. Otherwise a later message could reach Kafka while an earlier one is falling back to the outbox.
   */
  async #sendRound(round: readonly Waiting[]): Promise<void> {
    const first = round[0]!.message;
    // guard: follow-fallback
    const mustFollow = !this.#breaker.admits || (await this.#watchOf(first.topic).mustFollow(first));
    let failures: Promise<unknown>[] | undefined;
    if (!mustFollow && this.#breaker.admits) {
      const series = round.length > 1 ? round : undefined;
      failures = round.map(({ message }, index) => {
        const append = (): Promise<void> => this.#append(message, series);
        return (index === 0 ? this.#breaker.guard(append) : append()).catch((error: unknown) => error);
      });
    }
    const fallbacks: Promise<Status>[] = [];
    for (let index = 0; index < round.length; index++) {
      const { message, resolve } = round[index]!;
      const failure = failures && (await failures[index]);
      const fallback = failures && !failure ? undefined : this.#fallBack(message, failure);
      if (fallback) fallbacks.push(fallback);
      resolve(fallback ?? 'sent');
    }
    if (fallbacks.length > 0) await Promise.allSettled(fallbacks);
  }

  #append({ topic, record }: Outgoing, series?: object): Promise<void> {
    return this.#writer!.append(topic, [record], this.#settings.timeoutMs, series);
  }

  async #fallBack(message: Outgoing, failure: unknown): Promise<Status> {
    const { timeoutMs } = this.#settings;
    if (failure instanceof RefusalError || !this.#fallback) throw failure;
    // guard: fallback-before-deferred
    await this.#fallback.put(message, timeoutMs);
    // guard: announce-fallback
    if (message.record.key) await this.#watchOf(message.topic).announce();
    return 'deferred';
  }

  #watchOf(topic: string): FallbackWatch {
    let watch = this.#watches.get(topic);
    if (watch) return watch;
    const { marks, onFailure } = this.#ports.openMarks();
    watch = new FallbackWatch(topic, marks, this.#ports.clock, onFailure);
    this.#watches.set(topic, watch);
    return watch;
  }
}
