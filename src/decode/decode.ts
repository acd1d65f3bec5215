import { laneOf } from '../define/names.ts';
import type { Topic } from '../define/topic.ts';
import { describeError, isUnavailable } from '../errors.ts';
import type { LogRecord } from '../ports/log.ts';
import { readFeedRecord, type FeedRecord } from '../formats/debezium/read.ts';
import { validateChange } from '../formats/debezium/validate.ts';
import { askTypeOf, defaultType, forType, hasCodecForEachType, noType, statedType } from './event-type.ts';
import { fingerprint, hasExactPart, withType } from '../formats/fingerprint.ts';
import { exactPayloadOf, formats, inputOf } from '../formats/formats.ts';
import { springTypeOf, unquoted } from '../formats/headers.ts';
import { stringifyAsSent } from '../formats/json/read.ts';
import { decodeKey } from './key.ts';
import { MAX_HEADERS, originOf, type Message, type RecordInfo } from '../define/message.ts';
import type { Fields } from '../formats/format.ts';
import { Rejection } from '../rejection.ts';
import { readTime } from '../formats/time.ts';
import { DecodeTimeLimit } from './time-limit.ts';
import { isPromise, validate } from '../formats/validate.ts';
import { requireBizId } from '../formats/values.ts';

/** Set for a topic with types, whose dedup key is the type and the bizId. */
interface Scoped {
  readonly type?: string | undefined;
  /** What the fingerprint was before the topic had types. */
  readonly untypedFingerprint?: string | undefined;
}

export type Decoded = Scoped &
  (
    | {
        readonly kind: 'message';
        readonly bizId: string;
        readonly fingerprint: string;
        readonly message: Message;
        /** The payload before the schema, with its `Decimal`s. */
        readonly exactPayload: unknown;
      }
    | {
        readonly kind: 'tombstone';
        readonly bizId: string;
        readonly fingerprint: string;
        readonly record: RecordInfo;
      }
    | { readonly kind: 'rejected'; readonly bizId: string | undefined; readonly rejection: Rejection }
    /** Its type is not wanted, so no schema has seen it. */
    | { readonly kind: 'ignored'; readonly bizId: string | undefined; readonly msgType: string }
    /** A dependency of the codec is down, or time ran out. The record may be fine, so it is handed back. */
    | { readonly kind: 'unavailable'; readonly bizId: string | undefined; readonly error: unknown }
  );

interface Accepted {
  readonly payload: unknown;
}

/**
 * Decodes and validates one record. It never throws or hangs, since either would block the partition for ever.
 * `wanted` lists the types to decode, by default all the topic's.
 */
export async function decode(
  topic: Topic,
  record: LogRecord,
  batchLimit?: DecodeTimeLimit,
  wanted?: readonly string[],
): Promise<Decoded> {
  const limit = batchLimit ?? DecodeTimeLimit.alone();
  const { budgets } = limit;
  let fields: Fields | undefined;
  let type: string | undefined;
  let isValidating = false;
  const isWanted = (name: string): boolean => wanted?.includes(name) ?? topic.types!.has(name);
  try {
    checkHeaderCount(record.headers.length);
    const feed =
      topic.format === 'debezium'
        ? ((await limit.call(topic, record, 'codec', () =>
            readFeedRecord(topic, record, budgets.codec),
          )) as FeedRecord)
        : undefined;
    if (feed && 'notice' in feed) return { kind: 'ignored', bizId: undefined, msgType: feed.notice };
    if (feed) {
      fields = { payload: feed.change, bizId: feed.bizId, timestamp: readTime(feed.change.source.ts_ms) };
    } else {
      const format = formats[topic.format];
      fields = record.value
        ? format.read(record.value, record.headers, topic)
        : format.readValueless?.(record.headers, topic);
    }
    const found = fields;
    const readExact = (as: Topic): unknown =>
      limit.call(topic, record, 'codec', () => exactPayloadOf(found!, as, record, budgets.codec));
    let early: { readonly exact: unknown } | undefined;
    if (found && topic.types) {
      if (topic.typeOf) {
        early = hasCodecForEachType(topic) ? undefined : { exact: await readExact(topic) };
        type = askTypeOf(topic, inputOf(early?.exact, topic), recordInfo(record, found));
      } else {
        type = (await limit.call(topic, record, 'type', () =>
          defaultType(topic, found, record, budgets.type),
        )) as string | undefined;
      }
      if (type === undefined) throw found.wrapper?.fault ?? noType(topic);
      if (!isWanted(type)) return { kind: 'ignored', bizId: found.bizId, msgType: type };
    }
    const own = forType(topic, type);
    const key = topic.keyCodec && {
      decodedKey: await limit.call(topic, record, 'keyCodec', () =>
        decodeKey(topic, record, budgets.keyCodec),
      ),
    };
    if (!fields) {
      return {
        kind: 'tombstone',
        bizId: originOf(record),
        fingerprint: 'tombstone',
        record: { ...recordInfo(record), ...key },
      };
    }
    if (fields.headers) checkHeaderCount(Object.keys(fields.headers).length);
    let exact = early ? early.exact : readExact(own);
    if (isPromise(exact)) exact = await exact;
    const { wrapper, msgType: written = 'event' } = fields;
    const msgType = type ?? written;
    const accepted =
      wrapper &&
      own.schema &&
      ((await tryAsSent(topic, own, record, wrapper.asSent, limit)) as Accepted | undefined);
    if (wrapper?.fault && !accepted) throw wrapper.fault;
    const asSent = accepted && wrapper.asSent;
    // Fingerprint the schema's input. Its output can change with a deploy, which would turn duplicates into
    // conflicts. A Debezium change needs none: its bizId already tells it from every other change.
    const print = fingerprint(feed ? null : exact, {
      encoded: topic.codec && fields.encoded,
      msgType,
      springType: springTypeOf(record.headers) ?? branchOf(exact, topic, record),
      asSent,
    });
    // Most payloads have no `Decimal`, and the fingerprint says so, which saves a second walk.
    const input = topic.decimals === 'text' || hasExactPart(print) ? inputOf(exact, own) : exact;
    isValidating = true;
    let payload = accepted
      ? accepted.payload
      : limit.call(topic, record, 'schema', () =>
          feed ? validateChange(topic, feed.change, feed.advice) : validate(own, input),
        );
    if (isPromise(payload)) payload = await payload;
    const info = Object.assign(recordInfo(record, fields), key);
    const bizId = fields.bizId ?? derivedBizId(topic, payload, info);
    const message: Message = {
      payload,
      bizId,
      msgId: fields.msgId,
      traceId: fields.traceId,
      appId: fields.appId,
      msgType,
      priority: fields.priority ?? laneOf(topic, record.topic),
      ...info,
    };
    const decoded = {
      kind: 'message',
      bizId,
      fingerprint: print,
      message,
      exactPayload: asSent ?? exact,
    } as const;
    if (type === undefined) return decoded;
    const untypedFingerprint = withType(print, written);
    // A bizId that is the record's position is unique already, so the type is left out of the dedup key.
    return fields.bizId === undefined && !topic.bizId
      ? { ...decoded, fingerprint: untypedFingerprint }
      : { ...decoded, type, untypedFingerprint };
  } catch (error) {
    const bizId = fields?.bizId;
    if (isUnavailable(error)) return { kind: 'unavailable', bizId, error };
    if (error instanceof Rejection) {
      const stated =
        topic.types && !topic.typeOf && error.msgType && statedType(topic, error.msgType, record);
      return stated && !isWanted(stated)
        ? { kind: 'ignored', bizId: error.bizId, msgType: stated }
        : { kind: 'rejected', bizId: bizId ?? error.bizId, type, rejection: error };
    }
    const rejection = isValidating
      ? thrownBy("The topic's schema", 'invalid', error)
      : thrownBy("The topic's codec", 'undecodable', error);
    return { kind: 'rejected', bizId, type, rejection };
  } finally {
    if (!batchLimit) limit.end();
  }
}

/**
 * Tries the schema on a payload that looks wrapped, such as JSON in a string, without unwrapping it. Undefined if
 * the schema refuses it or throws.
 */
function tryAsSent(
  topic: Topic,
  own: Topic,
  record: LogRecord,
  asSent: unknown,
  limit: DecodeTimeLimit,
): unknown {
  const accepted = (payload: unknown): Accepted => ({ payload });
  const refused = (error: unknown): undefined => {
    if (isUnavailable(error)) throw error;
  };
  return limit.call(topic, record, 'schema as sent', () => {
    try {
      const output = validate(own, inputOf(asSent, topic));
      return isPromise(output) ? output.then(accepted, refused) : accepted(output);
    } catch (error) {
      return refused(error);
    }
  });
}

/**
 * The Avro record's name, for the fingerprint. With the schema id in a header, two record types can have the same
 * bytes.
 */
function branchOf(payload: unknown, { name, codec }: Topic, { headers }: LogRecord): string | undefined {
  const type = (payload as { $type?: unknown } | null | undefined)?.$type;
  if (typeof type !== 'string') return undefined;
  return headers.some((header) => codec?.readsHeader?.(header.name, { topic: name })) ? type : undefined;
}

function checkHeaderCount(count: number): void {
  if (count > MAX_HEADERS)
    throw new Rejection('undecodable', `The message has ${count} headers, and the limit is ${MAX_HEADERS}.`);
}

function derivedBizId(topic: Topic, payload: unknown, record: RecordInfo): string {
  if (!topic.bizId) return originOf(record);
  let bizId: unknown;
  try {
    bizId = topic.bizId(payload, record);
  } catch (error) {
    throw thrownBy("The topic's bizId function", 'missing-biz-id', error);
  }
  return requireBizId(bizId, "The result of the topic's bizId function");
}

function thrownBy(culprit: string, reason: Rejection['reason'], error: unknown): Rejection {
  return new Rejection(reason, `${culprit} threw an error.`, `${culprit} threw ${describeError(error)}`);
}

export function recordInfo(record: LogRecord, fields?: Fields): RecordInfo {
  // No prototype, so that `__proto__` and `constructor` are names like any other.
  const headers = Object.create(null) as Record<string, Buffer>;
  for (const [name, value] of fields?.headers ? Object.entries(fields.headers) : []) {
    headers[name] = Buffer.from(
      value === null ? '' : typeof value === 'object' ? (stringifyAsSent(value) ?? '') : `${value as string}`,
    );
  }
  for (const { name, value } of unquoted(record.headers))
    headers[name] = Buffer.isBuffer(value) ? value : Buffer.from(value ?? []);
  const { key, topic, partition, offset } = record;
  const timestamp = fields?.timestamp ?? record.timestamp;
  return { timestamp, headers, rawHeaders: record.headers, key, topic, partition, offset };
}
