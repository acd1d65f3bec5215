import { setTimeout as sleep } from 'node:timers/promises';
import { CircuitOpenError, createProducer, type Producer, type Topic } from 'millrace';
import type { Acknowledged, Kind } from './history.ts';
import { until } from './supervise.ts';

const KEYS = 400;
/** A key's messages are sent so many at once, so that they meet in a batch. */
const BURST = 4;
/** The first keys have the default producer, which falls back on the outbox. The others send again. */
const FALLBACK_KEYS = 4;
/** Between a fallback key's bursts. Without it, these keys would take all the traffic while Kafka is down. */
const FALLBACK_REST_MS = 1_000;
/** What is due is sent so often, which spares the brokers many small requests. */
const TICK_MS = 200;
const RESEND_PAUSE_MS = 250;

type Unconfirmed = Omit<Acknowledged, 'confirmedCall' | 'fellBack'>;

export interface TrafficOptions {
  readonly messages: number;
  /** Messages a second, at most. */
  readonly rate: number;
  readonly kindOf: (index: number) => Kind;
  /** How many messages may have been sent by now. */
  readonly allowance: () => number;
}

/** Sends messages with millrace's producer until each is acknowledged. */
export class Traffic {
  readonly acknowledged: Acknowledged[] = [];
  /** How many messages have been handed to a producer. */
  sent = 0;
  resends = 0;
  readonly #topic: Topic;
  readonly #withFallback = createProducer({ metrics: false });
  #withoutFallback = strictProducer();
  #calls = 0;

  constructor(topic: Topic) {
    this.#topic = topic;
  }

  async run(options: TrafficOptions): Promise<void> {
    const { messages, rate, allowance } = options;
    const idleKeys = Array.from({ length: KEYS }, (_, key) => key);
    const free = async (key: number): Promise<number> =>
      key < FALLBACK_KEYS ? idleKeys.unshift(await sleep(FALLBACK_REST_MS, key)) : idleKeys.push(key);
    for (let dueAt = 0; this.sent < messages; await sleep(TICK_MS)) {
      const [now, limit] = [Date.now(), Math.min(messages, allowance())];
      // Time lost to a stall is not made up for.
      dueAt = Math.max(dueAt, now - 2 * TICK_MS);
      for (; dueAt <= now && idleKeys.length > 0 && this.sent < limit; dueAt += (BURST * 1000) / rate) {
        const key = idleKeys.shift()!;
        void this.#sendBurst(key, options).then(() => free(key));
      }
    }
    await until(() => idleKeys.length === KEYS);
  }

  async #sendBurst(key: number, { messages, kindOf }: TrafficOptions): Promise<void> {
    let left = Array.from({ length: Math.min(BURST, messages - this.sent) }, (_, at): Unconfirmed => {
      const index = this.sent++;
      return { id: `m${index}`, key: `k${key}`, kind: kindOf(index), firstCall: this.#calls + at };
    });
    for (;;) {
      const producer = key < FALLBACK_KEYS ? this.#withFallback : this.#withoutFallback;
      const confirmed = await Promise.all(left.map((message) => this.#send(producer, message)));
      left = left.filter((_, at) => !confirmed[at]);
      if (left.length === 0) return;
      this.resends += left.length;
      await sleep(RESEND_PAUSE_MS);
    }
  }

  async #send(producer: Producer, message: Unconfirmed): Promise<boolean> {
    const { id: bizId, key, kind } = message;
    const call = this.#calls++;
    try {
      const { status } = await producer.publish(this.#topic, { kind }, { bizId, key });
      this.acknowledged.push({ ...message, confirmedCall: call, fellBack: status !== 'sent' });
      return true;
    } catch (error) {
      // An open breaker would stop the traffic for 30 s, and the next faults would meet none.
      if (error instanceof CircuitOpenError && producer === this.#withoutFallback) {
        this.#withoutFallback = strictProducer();
        void producer.close();
      }
      return false;
    }
  }
}

/** Gives up within a fault's length, so that some sends end with their outcome unknown. */
function strictProducer(): Producer {
  return createProducer({ fallback: false, metrics: false, timeout: '4s' });
}
