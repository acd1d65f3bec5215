export interface Target {
  readonly id: string;
  readonly work: string;
  /** The least ratio that meets it. */
  readonly ratio: number;
  readonly usesDynamoDb: boolean;
}

const onDynamoDb = (id: string, ratio: number, work: string): Target => ({
  id,
  work,
  ratio,
  usesDynamoDb: true,
});
const elsewhere = (id: string, ratio: number, work: string): Target => ({
  id,
  work,
  ratio,
  usesDynamoDb: false,
});

/** The default run, in its order. */
export const TARGETS: readonly Target[] = [
  onDynamoDb('consume-100', 5.5, '100 fresh records'),
  onDynamoDb('consume-500', 5.5, '500 fresh records'),
  onDynamoDb('consume-3000', 5.5, '3,000 fresh records'),
  onDynamoDb('consume-10', 3.5, '10 fresh records'),
  onDynamoDb('consume-1', 1, 'One fresh record'),
  onDynamoDb('consume-latency', 5.5, '500 records, 5 ms added to each request'),
  onDynamoDb('consume-hot-key', 20, 'The same, of one key'),
  onDynamoDb('consume-held', 4.5, '500 records while 100 other keys are held'),
  onDynamoDb('consume-publish', 5, '500 handlers that each publish, against Powertools with kafkajs'),
  onDynamoDb('consume-position', 25, '500 records, both sides keyed by position'),
  onDynamoDb('consume-batch', 0.5, '`handleBatch` by position, against a bare decoding loop'),
  onDynamoDb('postgres-message', 0.9, '500 rows in PostgreSQL, against a hand-written transaction for each'),
  onDynamoDb('postgres-batch', 4, 'The same with `handleBatch`'),
  onDynamoDb('postgres-bulk', 0.6, '`handleBatch`, against one hand-written transaction for all'),
  onDynamoDb('consume-duplicates', 3, '500 records redelivered to a new process'),
  onDynamoDb('consume-cpu', 12, "The function's CPU time at 500"),
  onDynamoDb('write-units', 1.9, 'Batches of 100 and over'),
  onDynamoDb('cold-start', 2, 'Bundle load to the first batch done'),
  onDynamoDb('cold-start-1', 1.1, 'The same, with a batch of one'),
  elsewhere('overhead', 0.4, 'In-memory store, against a bare parsing loop'),
  onDynamoDb('key-parallel', 15, '20 keys of one partition, against a serial loop'),
  elsewhere('publish', 6, 'Against kafkajs, called once a message'),
  elsewhere('publish-java', 1, "Against Kafka's `ProducerPerformance`"),
  elsewhere('replay', 0.5, '100,000 dead letters, against a kafkajs copy loop'),
  elsewhere('priority', 20, 'Urgent messages behind 100,000, against no lanes'),
];
