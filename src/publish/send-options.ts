// Edge runtimes run this too, so it uses nothing of Node's.
import { DefinitionError, Settings, type Duration } from '../define/settings.ts';
import { isTopic, type BizId, type Topic } from '../define/topic.ts';
import { askTypeOf, hasCodecForEachType } from '../decode/event-type.ts';
import type { Draft } from '../formats/format.ts';
import { isObject, toExactText } from '../formats/json/read.ts';
import type { Message, Priority, RecordInfo } from '../define/message.ts';
import { pooledUtf8 } from '../formats/pooled-utf8.ts';
import { readId } from '../formats/values.ts';
import type { Header } from '../ports/log.ts';
import { activeTraceContext } from '../telemetry.ts';
import { messageId, traceIdOf } from './message-id.ts';

/** The options of one message, for `publish` and `outgoing`. */
// oxlint-disable-next-line no-explicit-any -- Options that are built apart from a call must fit any topic.
export interface SendOptions<Key = any> {
  /** Names the business event. Every format needs it but `plain`, whose `bizId` function takes its place. */
  bizId?: BizId | undefined;
  /** Records with one key are handled in order. A topic's `keyCodec` encodes any key but bytes. */
  key?: Key | string | number | bigint | Uint8Array | null | undefined;
  /** @default 'normal' */
  priority?: Priority | undefined;
  /** One of the topic's `types`, if it has any. Also a record's `btype` and a CloudEvent's `type`. @default 'event', or for those the topic's name */
  msgType?: Message['msgType'] | undefined;
  /** When the business event happened. @default now */
  timestamp?: Date | number | undefined;
  /** @default the trace id in `traceparent`, or else a new one */
  traceId?: string | undefined;
  /** A W3C trace context, sent as a record header. @default the active OpenTelemetry span's */
  traceparent?: string | undefined;
  appId?: string | undefined;
  headers?: Readonly<Record<string, string | Uint8Array>> | undefined;
  /** Holds the message in the outbox for this long, up to a year. */
  delayMs?: Duration | undefined;
  /** Holds it until then: a `Date` or epoch milliseconds. */
  deliverAt?: Date | number | undefined;
}

const SEND_OPTIONS = [
  'bizId',
  'key',
  'priority',
  'msgType',
  'timestamp',
  'traceId',
  'traceparent',
  'appId',
  'headers',
  'delayMs',
  'deliverAt',
] as const;
const MAX_DELAY_MS = 366 * 24 * 3_600_000;
/** An earlier time is almost surely epoch seconds passed by mistake, and would be delivered at once. */
const EARLIEST_TIME = Date.UTC(2001, 0);
const TRACEPARENT = /^[\da-f]{2}-([\da-f]{32})-[\da-f]{16}-[\da-f]{2}/;

/** All of a message but its payload. It shares nothing with the caller's options. */
export interface Send {
  readonly settings: Settings<SendOptions>;
  readonly fields: Omit<Draft, 'body'>;
  /** Null too where the key is left to the topic's `keyCodec`. */
  readonly key: Uint8Array | null;
  recordHeaders: Header<Uint8Array>[];
  readonly dueAt: number;
  /** For a topic with types: what its consumers will take the message for. */
  readonly type: string | undefined;
}

/** Checks a send's options and assigns its id. The outbox orders messages with the same due time by that id. */
export function readSend(topic: Topic, payload: unknown, options: SendOptions, now: number): Send {
  if (!isTopic(topic))
    throw new DefinitionError("publish: pass what defineTopic returns, not the topic's name.");
  const settings: Settings<SendOptions> = new Settings(`publish to ${topic.name}`, options, SEND_OPTIONS);
  const priority = settings.choice('priority', ['normal', 'high', 'low']);
  const bizId = readId(options.bizId);
  if (bizId?.isWellFormed() === false) settings.refuse('bizId', 'Pass well-formed text.');
  if (topic.format !== 'plain' && bizId === undefined) {
    settings.refuse('bizId', "Pass the business event's id, such as the order number: dedup goes by it.");
  }
  if (topic.bizId && options.bizId != null) {
    settings.refuse('bizId', 'This topic takes the id from the payload, with its own bizId function.');
  }
  if (payload === undefined) throw new DefinitionError(`publish to ${topic.name}: the payload is undefined.`);

  const recordHeaders: Header<Uint8Array>[] = [];
  const headers = options.headers == null ? {} : readHeaders(settings, topic, options.headers, recordHeaders);
  // A malformed one is dropped, as the W3C asks: it often comes straight from a caller's request.
  const active = options.traceparent === undefined ? activeTraceContext() : undefined;
  const traceparent = options.traceparent ?? active?.traceparent;
  const trace = traceparent ? TRACEPARENT.exec(traceparent) : null;
  if (active?.tracestate) recordHeaders.push({ name: 'tracestate', value: pooledUtf8(active.tracestate) });
  if (trace) recordHeaders.push({ name: 'traceparent', value: pooledUtf8(trace.input) });

  const id = messageId();
  const fields = {
    msgId: id,
    traceId: optionalId(settings, 'traceId', options.traceId) ?? trace?.[1] ?? traceIdOf(id),
    bizId,
    appId: optionalId(settings, 'appId', options.appId),
    msgType: settings.optionalText('msgType', /\S/, "Pass a name, such as 'command'."),
    priority,
    timestamp: options.timestamp === undefined ? now : timeOf(settings, 'timestamp', options.timestamp, now),
    sentAt: now,
    headers,
  };
  const key =
    options.key == null || (topic.keyCodec && !(options.key instanceof Uint8Array))
      ? null
      : (toBytes(options.key) ??
        settings.refuse('key', 'Pass text, a number or bytes, or give the topic a keyCodec.'));
  const type = topic.typeOf
    ? askTypeOf(
        topic,
        hasCodecForEachType(topic) ? undefined : payload,
        unsent(topic, options, key, fields.timestamp),
      )
    : topic.types && fields.msgType;
  return { settings, fields, key, recordHeaders, dueAt: dueTime(settings, options, now), type };
}

/** The record to pass to `typeOf` before sending. It has no partition or offset yet. */
function unsent(
  { name: topic }: Topic,
  options: SendOptions,
  key: Uint8Array | null,
  timestamp: number,
): RecordInfo {
  const rawHeaders = Object.entries(options.headers ?? {}).map(([name, given]) => ({
    name,
    value: asBuffer(toBytes(given) ?? pooledUtf8(given as string)),
  }));
  const headers = Object.fromEntries(rawHeaders.map(({ name, value }) => [name, value]));
  return { topic, partition: -1, offset: -1, timestamp, key: key && asBuffer(key), headers, rawHeaders };
}

/** Edge runtimes have no Buffer, so there `typeOf` gets bytes with a Buffer's `toString`. */
function asBuffer(bytes: Uint8Array): Buffer {
  if (typeof Buffer === 'function') return Buffer.from(bytes);
  return Object.assign(bytes.slice(), { toString: () => toExactText(bytes) ?? '' }) as Buffer;
}

/** Returns those that go inside the Envelope's JSON, if the topic has one. Adds all others to `recordHeaders`. */
function readHeaders(
  settings: Settings<SendOptions>,
  topic: Topic,
  headers: NonNullable<SendOptions['headers']>,
  recordHeaders: Header<Uint8Array>[],
): Record<string, string> {
  if (!isObject(headers)) settings.refuse('headers', 'Pass an object.');
  const valueHoldsHeaders = topic.format === 'envelope' && topic.layout !== 'headers';
  const textHeaders: [string, string][] = [];
  for (const [name, given] of Object.entries(headers)) {
    if (typeof given === 'string' && valueHoldsHeaders) {
      textHeaders.push([name, given]);
    } else {
      const value = toBytes(given) ?? settings.refuse('headers', `Make "${name}" text or bytes.`);
      recordHeaders.push({ name, value });
    }
  }
  return Object.fromEntries(textHeaders);
}

function optionalId(
  settings: Settings<SendOptions>,
  name: keyof SendOptions,
  value: unknown,
): string | undefined {
  if (value == null || value === '') return undefined;
  return readId(value) ?? settings.refuse(name, 'Pass text.');
}

function dueTime(settings: Settings<SendOptions>, { delayMs, deliverAt }: SendOptions, now: number): number {
  if (deliverAt === undefined)
    return delayMs === undefined ? now : now + settings.duration('delayMs', '5m', '0s', '366d');
  if (delayMs !== undefined) settings.refuse('delayMs', 'Pass either delayMs or deliverAt.');
  return Math.max(timeOf(settings, 'deliverAt', deliverAt, now), now);
}

function timeOf(
  settings: Settings<SendOptions>,
  name: keyof SendOptions,
  value: Date | number,
  now: number,
): number {
  const time = Math.ceil(value instanceof Date ? value.getTime() : value);
  return time >= EARLIEST_TIME && time <= now + MAX_DELAY_MS
    ? time
    : settings.refuse(name, 'Pass a Date or epoch milliseconds, at most a year ahead.');
}

function toBytes(value: unknown): Uint8Array | undefined {
  if (value instanceof Uint8Array) return new Uint8Array(value);
  const text = typeof value === 'string' ? value : readId(value);
  // Half a surrogate pair has no UTF-8, and would arrive as another character.
  return text?.isWellFormed() ? pooledUtf8(text) : undefined;
}
