import type { OutgoingRecord } from '../../ports/log.ts';
import { recordBodyBytes, varintBytes } from '../../kafka-sizes.ts';
import { BATCH, checksumOf } from './batch-layout.ts';
import type { Compressor } from './compress.ts';

/** A record's time is stored as a difference from the first one's, which must stay exact when doubled. */
const MAX_TIMESTAMP_DELTA = 2 ** 51;

export interface EncodedBatch {
  readonly bytes: Buffer;
  readonly count: number;
}

/** The fields by which a broker detects a duplicate batch. */
export interface BatchIdentity {
  readonly producerId: bigint;
  readonly epoch: number;
  readonly sequence: number;
}

/** Encodes as many of the first records as fit in `maxBytes`, and always at least one. Seal it next. */
export function encodeBatch(records: readonly OutgoingRecord[], maxBytes: number): EncodedBatch {
  const baseTimestamp = records[0]!.timestamp;
  let maxTimestamp = baseTimestamp;
  let size: number = BATCH.records;
  const bodySizes: number[] = [];
  for (let index = 0; index < records.length; index++) {
    const record = records[index]!;
    const delta = record.timestamp - baseTimestamp;
    if (Math.abs(delta) > MAX_TIMESTAMP_DELTA) break;
    const body = recordBodyBytes(record, index, delta);
    const grown = size + varintBytes(body) + body;
    if (grown > maxBytes && index > 0) break;
    size = grown;
    bodySizes.push(body);
    maxTimestamp = Math.max(maxTimestamp, record.timestamp);
  }

  // Zero is right for the base offset and the attributes: uncompressed, with the producer's timestamps.
  const bytes = Buffer.allocUnsafe(size).fill(0, 0, BATCH.records);
  bytes.writeInt32BE(-1, BATCH.leaderEpoch);
  bytes.writeInt8(2, BATCH.magic);
  bytes.writeInt32BE(bodySizes.length - 1, BATCH.lastOffsetDelta);
  bytes.writeBigInt64BE(BigInt(baseTimestamp), BATCH.baseTimestamp);
  bytes.writeBigInt64BE(BigInt(maxTimestamp), BATCH.maxTimestamp);
  bytes.writeInt32BE(bodySizes.length, BATCH.count);

  let at: number = BATCH.records;
  for (let offsetDelta = 0; offsetDelta < bodySizes.length; offsetDelta++) {
    const { key, value, headers, timestamp } = records[offsetDelta]!;
    at = writeVarint(bytes, at, bodySizes[offsetDelta]!);
    bytes[at++] = 0;
    at = writeVarint(bytes, at, timestamp - baseTimestamp);
    at = writeVarint(bytes, at, offsetDelta);
    at = writeField(bytes, at, key);
    at = writeField(bytes, at, value);
    at = writeVarint(bytes, at, headers.length);
    for (const header of headers) {
      at = writeVarint(bytes, at, Buffer.byteLength(header.name));
      at += bytes.write(header.name, at);
      at = writeField(bytes, at, header.value);
    }
  }
  return { bytes, count: bodySizes.length };
}

/** Compresses an encoded batch and completes its header. */
export async function sealBatch(
  encoded: Buffer,
  identity: BatchIdentity,
  compressor?: Compressor,
): Promise<Buffer> {
  let bytes = encoded;
  if (compressor) {
    const records = await compressor.compress(encoded.subarray(BATCH.records));
    bytes = Buffer.concat([encoded.subarray(0, BATCH.records), records]);
    bytes.writeInt16BE(compressor.type, BATCH.attributes);
  }
  bytes.writeInt32BE(bytes.length - BATCH.leaderEpoch, BATCH.length);
  bytes.writeBigInt64BE(identity.producerId, BATCH.producerId);
  bytes.writeInt16BE(identity.epoch, BATCH.producerEpoch);
  bytes.writeInt32BE(identity.sequence, BATCH.baseSequence);
  bytes.writeUInt32BE(checksumOf(bytes), BATCH.crc);
  return bytes;
}

/** Arithmetic, not shifts: a timestamp difference can exceed 32 bits. */
function writeVarint(bytes: Buffer, at: number, value: number): number {
  let rest = value < 0 ? -value * 2 - 1 : value * 2;
  for (; rest >= 128; rest = Math.floor(rest / 128)) bytes[at++] = (rest % 128) | 128;
  bytes[at] = rest;
  return at + 1;
}

function writeField(bytes: Buffer, at: number, field: Uint8Array | null): number {
  if (!field) return writeVarint(bytes, at, -1);
  const start = writeVarint(bytes, at, field.length);
  bytes.set(field, start);
  return start + field.length;
}
