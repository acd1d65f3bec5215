// Each handler passes its order on to another topic.
import { deepStrictEqual } from 'node:assert';
import { randomUUID } from 'node:crypto';
import { kafkaLog } from '../src/adapters/kafka/log.ts';
import { kafkaSettings } from '../src/adapters/kafka/settings.ts';
import type { Log } from '../src/ports/log.ts';
import { faster, type Benchmark } from './compare.ts';
import { AT_500, time } from './consume.ts';
import { throughput, timeDetails } from './samples.ts';
import { freshBatch, PARTITIONS, type Order, type Workload } from './workload.ts';

/** Each customer's orders, in turn. An order's note is its own. */
type Notes = Map<string, string[]>;

function note(notes: Notes, envelope: Buffer): void {
  const { payload } = JSON.parse(envelope.toString()) as { payload: Order };
  if (!notes.has(payload.customer)) notes.set(payload.customer, []);
  notes.get(payload.customer)!.push(payload.note);
}

function handled(batches: readonly Workload[]): Notes {
  const notes: Notes = new Map();
  for (const batch of batches)
    for (const { value } of Object.values(freshBatch(batch).event.records).flat())
      note(notes, Buffer.from(value, 'base64'));
  return notes;
}

async function published(log: Log, topic: string): Promise<Notes> {
  const notes: Notes = new Map();
  for (const { partition, start, end } of await log.ranges(topic)) {
    for (let offset = start; offset < end;) {
      const { records, next } = await log.read({ topic, partition, offset });
      for (const { value } of records) note(notes, value!);
      offset = next;
    }
  }
  return notes;
}

export const consumePublishBenchmark: Benchmark = {
  id: 'consume-publish',
  async run(usual) {
    const log = kafkaLog(kafkaSettings(usual.env));
    const topics = { ours: `bench-${randomUUID()}`, peer: `bench-${randomUUID()}` };
    const env = { ...usual.env, BENCH_OURS_TOPIC: topics.ours, BENCH_PEER_TOPIC: topics.peer };
    const batches = { ours: [] as Workload[], peer: [] as Workload[] };
    for (const name of Object.values(topics))
      await log.createTopic({ name, partitions: PARTITIONS, config: {} });
    try {
      const samples = await time(
        { ...usual, env },
        {
          ...AT_500,
          id: 'consume-publish',
          functions: { ours: 'ours-publish', peer: 'peer-publish' },
          onBatch: (side, batch) => batches[side].push(batch),
        },
      );
      for (const side of ['ours', 'peer'] as const) {
        const fault = `The "${side}" side did not publish every order once, in order.`;
        deepStrictEqual(await published(log, topics[side]), handled(batches[side]), fault);
      }
      return faster(throughput(samples, AT_500.records), 'records/s', timeDetails(samples));
    } finally {
      for (const topic of Object.values(topics)) await log.deleteTopic(topic);
      await log.close();
    }
  },
};
