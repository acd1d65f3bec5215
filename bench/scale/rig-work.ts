import { deepStrictEqual, equal } from 'node:assert';
import {
  defineConsumer,
  defineTopic,
  outgoing,
  PermanentError,
  type BatchOptions,
  type Message,
  type ConsumerOptions,
} from 'millrace';
import { avro } from 'millrace/avro';
import { protobuf } from 'millrace/protobuf';
import { framedJson, offlineRegistry } from 'millrace/registry';
import { createRig } from 'millrace/testing';
import type { TopicOptions } from '../../src/define/topic.ts';
import { order, type Order } from './data.ts';
import { FEATURE_WORK } from './feature-work.ts';

export interface RigWork {
  readonly work: string;
  readonly size: number;
  readonly bytes?: number;
  readonly topic?: Omit<TopicOptions<Order>, 'name'>;
  readonly consumer?: Partial<ConsumerOptions<Order>>;
  readonly handleBatch?: BatchOptions<Message<Order>>['handleBatch'];
  readonly type?: string;
  /** The record's value, where millrace does not write it. */
  readonly asRaw?: (order: Order, index: number) => string;
  /** These must be dead-lettered, and the others done. */
  readonly isPoison?: (order: Order) => boolean;
  readonly isSkewed?: boolean;
  readonly isDelayed?: boolean;
  /** Every record must be dead-lettered for this reason. */
  readonly reason?: 'undecodable' | 'failed';
}

const AVRO = JSON.stringify({
  type: 'record',
  name: 'Order',
  fields: [
    { name: 'id', type: 'string' },
    { name: 'customer', type: 'string' },
    {
      name: 'lines',
      type: {
        type: 'array',
        items: {
          type: 'record',
          name: 'Line',
          fields: [
            { name: 'sku', type: 'string' },
            { name: 'cents', type: 'long' },
          ],
        },
      },
    },
  ],
});
const PROTO = `syntax = "proto3";
  message Order { string id = 1; string customer = 2; repeated Line lines = 3; }
  message Line { string sku = 1; int64 cents = 2; }`;

const TOPICS: Record<string, NonNullable<RigWork['topic']>> = {
  envelope: {},
  record: { format: 'record' },
  cloudevents: { format: 'cloudevents' },
  plain: { format: 'plain', bizId: ({ id }) => id },
  avro: { codec: avro({ schema: AVRO }) },
  protobuf: { codec: protobuf({ schema: PROTO, message: 'Order' }) },
  'framed-avro': { codec: avro({ schema: AVRO, registry: offlineRegistry({ schemas: { 7: AVRO } }) }) },
  'framed-json': { codec: framedJson({ registry: offlineRegistry({ schemas: { 7: {} } }) }) },
};

const receipts = defineTopic({ name: 'receipts' });
const fail = (error: () => Error): Partial<ConsumerOptions<Order>> => ({
  handle: () => Promise.reject(error()),
});

export const RIG_WORK: Readonly<Record<string, RigWork>> = {
  ...Object.fromEntries(
    Object.entries(TOPICS).flatMap(([name, topic]) => [
      [`${name}-100b`, { work: 'Messages of 100 B', size: 2000, topic }],
      [`${name}-500kb`, { work: 'Messages of 500 KB', size: 4, bytes: 500_000, topic }],
    ]),
  ),
  'one-batch': { work: 'Messages in one batch', size: 1000, consumer: { batchSize: 10_000 } },
  'skewed-keys': {
    work: 'The same, half of one key',
    size: 1000,
    consumer: { batchSize: 10_000 },
    isSkewed: true,
  },
  undecodable: {
    work: 'The same, none of them JSON',
    size: 1000,
    consumer: { batchSize: 10_000 },
    asRaw: (payload) => JSON.stringify(payload).slice(0, -1),
    reason: 'undecodable',
  },
  'permanent-errors': {
    work: 'The same, all throwing `PermanentError`',
    size: 1000,
    consumer: { batchSize: 10_000, ...fail(() => new PermanentError('Declined.')) },
    reason: 'failed',
  },
  'failing-handlers': {
    work: 'The same, all failing until `patience` ends',
    size: 100,
    consumer: { batchSize: 10_000, ...fail(() => new Error('The gateway is down.')) },
    reason: 'failed',
  },
  'rig-transactions': {
    work: 'Transactions with a write and a message',
    size: 1000,
    consumer: {
      publishes: [receipts],
      handle: ({ payload }, { transact }) =>
        transact([
          { Put: { TableName: 'orders', Item: { id: { S: payload.id } } } },
          outgoing(receipts, payload),
        ]),
    },
  },
  'rig-delays': { work: 'Messages, each with its own delay', size: 1000, isDelayed: true },
  ...FEATURE_WORK,
};

/** Makes the data, and gives the part to time and its check. */
export function prepare(
  work: RigWork,
  size: number,
  seed: number,
): { run(): Promise<void>; check(): Promise<void> } {
  const {
    bytes = 100,
    topic: topicOptions,
    consumer: options,
    handleBatch,
    type,
    asRaw,
    isSkewed,
    isDelayed,
    reason,
  } = work;
  const orders = Array.from({ length: size }, (_, index) => order(seed, index, bytes, isSkewed));
  const topic = defineTopic<Order>({ name: 'orders', ...topicOptions });
  let last: Order | undefined;
  const handlers: Pick<ConsumerOptions<Order>, 'handle'> | Pick<BatchOptions<Message<Order>>, 'handleBatch'> =
    handleBatch
      ? {
          handleBatch(messages, context) {
            last = messages[0]!.payload;
            return handleBatch(messages, context);
          },
        }
      : {
          async handle(message, context) {
            last =
              topic.format === 'debezium'
                ? (message.payload as unknown as { after: Order }).after
                : message.payload;
            await options?.handle?.(message, context);
          },
        };
  const consumer = defineConsumer({ app: 'bench', scene: 'scale', topic, ...options, ...handlers });
  const rig = createRig({ consumers: [consumer] });

  return {
    async run() {
      for (const [index, payload] of orders.entries()) {
        const key = payload.customer;
        const bizId = topic.format === 'plain' ? undefined : payload.id;
        if (asRaw) await rig.publishRaw(topic, { key, value: asRaw(payload, index) });
        else
          await rig.publish(topic, payload, {
            key,
            bizId,
            msgType: type,
            delayMs: isDelayed ? 1000 * (size - index) : undefined,
          });
      }
      if (isDelayed) await rig.advance(1000 * size);
      await rig.drain();
    },
    async check() {
      const count = (wanted: string): number =>
        new Set(
          rig
            .outcomes(consumer)
            .flatMap(({ outcome, partition, offset }) =>
              outcome === wanted ? `${partition}/${offset}` : [],
            ),
        ).size;
      const dead = reason ? size : orders.filter((each) => work.isPoison?.(each)).length;
      deepStrictEqual([count('done'), count('dead-lettered')], [size - dead, dead]);
      if (reason)
        equal((await rig.deadLetters(consumer)).filter((letter) => letter.reason === reason).length, size);
      else deepStrictEqual(last, orders.find(({ id }) => id === last?.id) ?? 'an order');
    },
  };
}
