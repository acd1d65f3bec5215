// The Powertools consumer, whose handler also awaits a send. It checks no schema on the way out.
import kafkajs from 'kafkajs';
import { afterEachOrder } from './business.ts';
import { envelopeOf } from './envelope.ts';

export { handler, ledger } from './peer.ts';

const { Kafka, logLevel, Partitioners } = kafkajs;
const topic = process.env.BENCH_PEER_TOPIC!;
const kafka = new Kafka({ brokers: process.env.MILLRACE_BROKERS!.split(','), logLevel: logLevel.NOTHING });
const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
await producer.connect();

afterEachOrder((bizId, order) =>
  producer.send({
    topic,
    acks: -1,
    messages: [{ key: order.customer, value: envelopeOf(topic, bizId, order) }],
  }),
);
