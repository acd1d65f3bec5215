import { DELIVERY_TIMEOUT_MS, type PartitionedWriter } from '../../ports/log.ts';
import { checkTimestamp } from '../../kafka-sizes.ts';
import { SendBuffer } from '../../publish/buffer.ts';
import { kafkaCluster, type Cluster } from './cluster.ts';
import { KafkaError } from './errors.ts';
import type { KafkaSettings } from './settings.ts';
import { TopicWriter, type WriterOptions } from './topic-writer.ts';

export function kafkaWriter(settings: KafkaSettings, options?: WriterOptions): PartitionedWriter {
  return clusterWriter(kafkaCluster(settings), options);
}

/** An idempotent producer, whose callers share its batches and its buffer. */
export function clusterWriter(cluster: Cluster, options: WriterOptions = {}): PartitionedWriter {
  const buffer = new SendBuffer(() => cluster.throttledUntil() > Date.now());
  const writers = new Map<string, TopicWriter>();

  function writerFor(topic: string): TopicWriter {
    let writer = writers.get(topic);
    if (!writer) writers.set(topic, (writer = new TopicWriter(topic, cluster, buffer, options)));
    return writer;
  }

  return {
    // Not async, which would cost each send two more promises.
    append(topic, records, timeoutMs = DELIVERY_TIMEOUT_MS, series) {
      if (records.length === 0) return Promise.resolve();
      try {
        records.forEach(checkTimestamp);
      } catch (refusal) {
        return Promise.reject(refusal as Error);
      }
      return writerFor(topic).append({ records, timeoutMs, series });
    },

    knownPartitions: (topic) => writers.get(topic)?.partitions,

    async partitions(topic, timeoutMs = DELIVERY_TIMEOUT_MS) {
      const writer = writerFor(topic);
      await writer.append({ records: [], timeoutMs });
      return writer.partitions!;
    },

    async close() {
      for (const writer of writers.values()) writer.failAll(new KafkaError('the client was closed', 'never'));
      cluster.close();
    },
  };
}
