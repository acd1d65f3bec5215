import { defineConsumer, defineTopic } from 'millrace';
import { Order, TOPIC } from '../workload.ts';
import { handleOrder } from './business.ts';

export { ledger } from './business.ts';

const booked = defineTopic({ name: process.env.BENCH_OURS_TOPIC!, schema: Order });

export const handler = defineConsumer({
  app: 'bench',
  scene: 'book',
  topic: defineTopic({ name: TOPIC, schema: Order }),
  publishes: [booked],
  async handle({ bizId, payload }, context) {
    await handleOrder(bizId, payload);
    await context.publish(booked, payload, { key: payload.customer });
  },
});
