import { Decoder, Encoder, type Call, type ResponseStatus } from './kafkajs.ts';

const ALL_IN_SYNC_REPLICAS = -1;

export interface PartitionBatch {
  readonly partition: number;
  readonly bytes: Buffer;
}

export interface ProduceAnswer {
  readonly partitions: (ResponseStatus & { partition: number })[];
  /** kafkajs holds back later requests for this long. */
  readonly clientSideThrottleTime: number;
}

/** Produce version 7, carrying batches that are already encoded: at most one a partition. */
export function produce(
  topic: string,
  batches: readonly PartitionBatch[],
  timeoutMs: number,
  transactionalId: string | null = null,
): Call<ProduceAnswer> {
  function encode(): Buffer[] {
    const head = new Encoder().writeString(transactionalId);
    head.writeInt16(ALL_IN_SYNC_REPLICAS).writeInt32(timeoutMs);
    head.writeInt32(1).writeString(topic).writeInt32(batches.length);
    const parts = batches.flatMap(({ partition, bytes }) => [
      new Encoder(8).writeInt32(partition).writeInt32(bytes.length).buffer,
      bytes,
    ]);
    return [head.buffer, ...parts];
  }
  return { request: { apiKey: 0, apiVersion: 7, apiName: 'Produce', encode }, decode };
}

function decode(bytes: Buffer): ProduceAnswer {
  const decoder = new Decoder(bytes);
  const [topic] = decoder.readArray(() => ({
    name: decoder.readString(),
    partitions: decoder.readArray(() => ({
      partition: decoder.readInt32(),
      errorCode: decoder.readInt16(),
      baseOffset: decoder.readInt64(),
      logAppendTime: decoder.readInt64(),
      logStartOffset: decoder.readInt64(),
    })),
  }));
  return { partitions: topic?.partitions ?? [], clientSideThrottleTime: decoder.readInt32() };
}
