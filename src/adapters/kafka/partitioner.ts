import crc32 from 'crc-32';
import { groupBy } from '../../collections.ts';
import { checkPartition, type OutgoingRecord, type Partitioner } from '../../ports/log.ts';

const SEED = 0x9747b28c;
const MIX = 0x5bd1e995;

/** 32-bit MurmurHash2 with Kafka's seed. kafkajs has one too, but it allocates bigints at every step. */
function murmur2(bytes: Buffer): number {
  const tail = bytes.length % 4;
  const whole = bytes.length - tail;
  let hash = SEED ^ bytes.length;
  for (let at = 0; at < whole; at += 4) {
    const word = Math.imul(bytes.readInt32LE(at), MIX);
    hash = Math.imul(hash, MIX) ^ Math.imul(word ^ (word >>> 24), MIX);
  }
  if (tail > 0) hash = Math.imul(hash ^ bytes.readUIntLE(whole, tail), MIX);
  hash = Math.imul(hash ^ (hash >>> 13), MIX);
  return hash ^ (hash >>> 15);
}

/** An empty key is hashed like any other, which keeps its order. librdkafka itself would put it anywhere. */
export function partitionForKey(
  key: Uint8Array,
  partitions: number,
  partitioner: Partitioner = 'java',
): number {
  if (partitioner === 'librdkafka') return (crc32.buf(key) >>> 0) % partitions;
  return (murmur2(Buffer.from(key.buffer, key.byteOffset, key.length)) & 0x7fffffff) % partitions;
}

export const isKeyless = ({ key, partition }: OutgoingRecord): boolean => !key && partition === undefined;

/** A record with neither partition nor key goes to `keyless`. */
export function partitionOf(
  { key, partition, partitioner }: OutgoingRecord,
  partitions: number,
  keyless: number,
): number {
  return partition ?? (key ? partitionForKey(key, partitions, partitioner) : keyless);
}

/** Sorts records by partition, keeping their order. */
export function groupByPartition(
  topic: string,
  records: readonly OutgoingRecord[],
  partitions: number,
  keyless: number,
): Map<number, OutgoingRecord[]> {
  return groupBy(records, (record) => {
    const partition = partitionOf(record, partitions, keyless);
    checkPartition(topic, partition, partitions);
    return partition;
  });
}

const STICKY_BYTES = 64 * 1024;

/** Sends keyless records to one partition until they fill a batch, and then moves to the next. */
export class StickyPartitioner {
  #turn = Math.floor(Math.random() * 2 ** 20);
  #bytes = 0;

  /** `leaders` has a gap for each partition that cannot be written to just now. */
  partitionFor(bytes: number, leaders: readonly unknown[]): number {
    if (this.#bytes >= STICKY_BYTES) this.moveOn();
    this.#bytes += bytes;
    for (let tried = 0; tried < leaders.length && !leaders[this.#turn % leaders.length]; tried++)
      this.#turn++;
    return this.#turn % leaders.length;
  }

  moveOn(): void {
    if (this.#bytes > 0) this.#turn++;
    this.#bytes = 0;
  }
}
