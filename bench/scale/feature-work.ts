// The consumer's options, each on one large batch.
import { PermanentError, type BatchOptions, type Message } from 'millrace';
import { z } from 'zod';
import type { Order } from './data.ts';
import type { RigWork } from './rig-work.ts';

const OrderSchema = z.object({
  id: z.string(),
  customer: z.string(),
  lines: z.array(z.object({ sku: z.string(), cents: z.int() })),
});

const DECLINED = new PermanentError('Declined.');
const ONE_BATCH = { batchSize: 10_000 };
const GOING_ON = { ...ONE_BATCH, onDeadLetter: 'continue' } as const;
const isPoison = ({ id }: Order): boolean => id.endsWith('77');

type HandleBatch = BatchOptions<Message<Order>>['handleBatch'];

const throwing: HandleBatch = (messages) => {
  if (messages.some(({ payload }) => isPoison(payload))) throw DECLINED;
};
const failing: HandleBatch = (messages, context) => {
  for (const message of messages) if (isPoison(message.payload)) context.fail(message, DECLINED);
};

/** An insert, as Debezium's PostgreSQL connector writes it. */
const asChange = (after: Order, index: number): string =>
  JSON.stringify({
    op: 'c',
    before: null,
    after,
    source: {
      connector: 'postgresql',
      name: 'shop',
      db: 'shop',
      table: 'orders',
      txId: index,
      lsn: index,
      ts_ms: 1,
    },
  });

const WORK: Record<string, Omit<RigWork, 'size'>> = {
  'by-position': {
    work: 'One batch, with dedup by position',
    consumer: { ...ONE_BATCH, dedup: { by: 'position' } },
  },
  'by-position-singly': {
    work: 'The same, in batches of one',
    consumer: { batchSize: 1, dedup: { by: 'position' } },
  },
  'handle-batch': { work: 'One batch for `handleBatch`', consumer: ONE_BATCH, handleBatch() {} },
  'handle-batch-skewed': {
    work: 'The same, half of one key',
    consumer: ONE_BATCH,
    isSkewed: true,
    handleBatch() {},
  },
  'handle-batch-throws': {
    work: 'The same, where one message in 100 makes it throw',
    consumer: GOING_ON,
    isSkewed: true,
    handleBatch: throwing,
    isPoison,
  },
  'handle-batch-fails': {
    work: 'The same, where it names those to `context.fail`',
    consumer: GOING_ON,
    isSkewed: true,
    handleBatch: failing,
    isPoison,
  },
  types: {
    work: 'One batch of a topic with `types`',
    consumer: ONE_BATCH,
    topic: { types: { OrderPlaced: OrderSchema, OrderCancelled: OrderSchema } } as RigWork['topic'] & object,
    type: 'OrderPlaced',
  },
  debezium: {
    work: "One batch of Debezium's changes",
    consumer: ONE_BATCH,
    topic: { format: 'debezium' },
    asRaw: asChange,
  },
  around: {
    work: 'One batch, through three of `around`',
    consumer: { ...ONE_BATCH, around: Array.from({ length: 3 }, () => (_message, _context, next) => next()) },
  },
  'rate-limit': {
    work: 'One batch, at 500 calls a second',
    consumer: { ...ONE_BATCH, rateLimit: { perSecond: 500 } },
  },
};

export const FEATURE_WORK: Readonly<Record<string, RigWork>> = Object.fromEntries(
  Object.entries(WORK).map(([id, work]) => [id, { ...work, size: 1000 }]),
);
