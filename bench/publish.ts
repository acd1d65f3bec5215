import { equal } from 'node:assert';
import { createHash, randomUUID } from 'node:crypto';
import { Kafka, logLevel, Partitioners } from 'kafkajs';
import { createProducer, defineTopic } from 'millrace';
import { kafkaLog } from '../src/adapters/kafka/log.ts';
import { kafkaSettings } from '../src/adapters/kafka/settings.ts';
import { runKafkaTool } from '../src/local/services/index.ts';
import { interleave, mapPair, median, type Benchmark, type Setting } from './compare.ts';
import { envelopeOf } from './sides/envelope.ts';

const CALLERS = 1_000;
const PARTITIONS = 6;
const RECORD_BYTES = 1024;
/** About what the Envelope's own fields take. */
const ENVELOPE_BYTES = 250;

interface Round {
  readonly brokers: string;
  readonly topic: string;
  readonly payload: { readonly note: string };
  /** Sent first, and not timed. */
  readonly warmUp: number;
  readonly records: number;
}

/** Sends a round's records, and returns how many it sent a second. */
type Side = (round: Round) => Promise<number>;

async function fromManyCallers(round: Round, send: (index: number) => Promise<unknown>): Promise<number> {
  let next = 0;
  async function sendUpTo(end: number): Promise<void> {
    const caller = async (): Promise<void> => {
      while (next < end) await send(next++);
    };
    await Promise.all(Array.from({ length: CALLERS }, caller));
  }
  await sendUpTo(round.warmUp);
  const start = performance.now();
  await sendUpTo(round.warmUp + round.records);
  return (round.records * 1000) / (performance.now() - start);
}

const millrace: Side = async (round) => {
  const topic = defineTopic({ name: round.topic });
  const producer = createProducer({ brokers: round.brokers, fallback: false, metrics: false });
  try {
    return await fromManyCallers(round, (bizId) => producer.publish(topic, round.payload, { bizId }));
  } finally {
    await producer.close();
  }
};

const kafkajs: Side = async (round) => {
  const { brokers, topic, payload } = round;
  const producer = new Kafka({ brokers: brokers.split(','), logLevel: logLevel.NOTHING }).producer({
    createPartitioner: Partitioners.DefaultPartitioner,
  });
  await producer.connect();
  try {
    return await fromManyCallers(round, (bizId) => {
      const value = envelopeOf(topic, bizId, payload);
      return producer.send({ topic, acks: -1, messages: [{ value }] });
    });
  } finally {
    await producer.disconnect();
  }
};

const java: Side = async ({ brokers, topic, warmUp, records }) => {
  const { stdout } = await runKafkaTool('org.apache.kafka.tools.ProducerPerformance', [
    `--bootstrap-server=${brokers}`,
    `--topic=${topic}`,
    `--num-records=${warmUp + records}`,
    `--warmup-records=${warmUp}`,
    `--record-size=${RECORD_BYTES}`,
    '--throughput=-1',
    '--command-property',
    'acks=all',
    'compression.type=none',
  ]);
  const rate = /steady state records sent, ([\d.]+) records\/sec/.exec(stdout)?.[1];
  if (!rate) throw new Error(`ProducerPerformance printed no steady rate:\n${stdout}`);
  return Number(rate);
};

/** A new topic each time, so that its length shows that the side stored every record once. */
async function measure({ env, seed }: Setting, side: Side, records: number): Promise<number> {
  const log = kafkaLog(kafkaSettings(env));
  const topic = `bench-${randomUUID()}`;
  const note = ''.padEnd(RECORD_BYTES - ENVELOPE_BYTES, createHash('sha512').update(`${seed}`).digest('hex'));
  const warmUp = records / 2;
  await log.createTopic({ name: topic, partitions: PARTITIONS, config: {} });
  try {
    const rate = await side({ brokers: env.MILLRACE_BROKERS!, topic, payload: { note }, warmUp, records });
    const stored = (await log.ranges(topic)).reduce((sum, { end }) => sum + end, 0);
    equal(stored, warmUp + records, 'The topic does not hold every record once.');
    return rate;
  } finally {
    await log.deleteTopic(topic);
    await log.close();
  }
}

function publishBenchmark(id: string, peerName: string, peer: Side, records: number): Benchmark {
  return {
    id,
    peerName,
    async run(setting) {
      const rates = await interleave(setting.quick ? 1 : 3, (side) =>
        measure(setting, side === 'ours' ? millrace : peer, records),
      );
      const throughput = mapPair(rates, median);
      return { ...throughput, unit: 'records/s', ratio: throughput.ours / throughput.peer, details: {} };
    },
  };
}

/** 1 KB sends without keys, as Java's tool makes them, with acks=all and no compression. */
export const publishBenchmarks: readonly Benchmark[] = [
  publishBenchmark('publish', 'kafkajs', kafkajs, 40_000),
  publishBenchmark('publish-java', 'Java', java, 200_000),
];
