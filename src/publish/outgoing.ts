// Edge runtimes run this too, so it uses nothing of Node's.
import { brand } from '../brand.ts';
import { laneTopic, topicNames } from '../define/names.ts';
import { DefinitionError } from '../define/settings.ts';
import { isTopic, type Topic } from '../define/topic.ts';
import { toUtf8 } from '../formats/built-in-codecs.ts';
import type { Codec, CodecContext } from '../define/codec.ts';
import { forType, noType } from '../decode/event-type.ts';
import { typeNames } from '../define/types.ts';
import type { Draft } from '../formats/format.ts';
import { formats, payloadOf } from '../formats/formats.ts';
import { decodeKey } from '../decode/key.ts';
import { MAX_HEADERS } from '../define/message.ts';
import { Rejection } from '../rejection.ts';
import { isPromise, validate } from '../formats/validate.ts';
import { writeJson } from '../formats/json/write.ts';
import { pooledUtf8 } from '../formats/pooled-utf8.ts';
import { describeError, DetailedError, isUnavailable } from '../errors.ts';
import type { OutboxItem } from '../ports/outbox.ts';
import { checkDeliverable } from '../kafka-sizes.ts';
import { readSend, type Send, type SendOptions } from './send-options.ts';

export type { SendOptions };

/** A message, ready for Kafka or the outbox. Its `id` is also the Envelope's `msgId`. */
export interface Outgoing extends OutboxItem {
  readonly bizId: string | undefined;
  /** Its due time is still to come, so only the outbox may take it. */
  readonly isDelayed: boolean;
}

/** A message to send as part of a transaction. */
export interface Publication {
  readonly Publish: { readonly topic: Topic; readonly payload: unknown; readonly options: SendOptions };
}

/**
 * A message to send only if a transaction commits. Pass it to `context.transact`, `outboxWrites` or
 * `addToOutbox`.
 * @example
 * await context.transact([{ Put: putOrder }, outgoing(orderCreated, order, { key: order.customer })]);
 */
export function outgoing<Input, Key = never>(
  topic: Topic<unknown, Input, Key>,
  payload: NoInfer<Input>,
  options: SendOptions<NoInfer<Key>> = {},
): Publication {
  // Copy the options: they are read only at the commit, and the caller's loop may have changed them by then.
  return { Publish: { topic: topic as Topic, payload, options: { ...options } } };
}

/**
 * The topic's consumers would dead-letter this message, so it was not sent. `detail` says what is wrong, and may
 * quote the payload.
 * @example
 * const reply = error instanceof InvalidMessageError ? { status: 400, body: error.detail } : { status: 500 };
 */
export class InvalidMessageError extends DetailedError {
  static {
    brand(this, 'invalid-message');
  }

  override name = 'InvalidMessageError';
}

/**
 * Encodes a message, and then decodes and validates it as a consumer would, so that the sender hears of a fault.
 */
export async function prepare(
  topic: Topic,
  payload: unknown,
  options: SendOptions,
  now: number,
): Promise<Outgoing> {
  return prepareAtOnce(topic, payload, options, now);
}

/** As `prepare`, but it throws, and returns a promise only if a codec or the schema has to be waited for. */
export function prepareAtOnce(
  topic: Topic,
  payload: unknown,
  options: SendOptions,
  now: number,
): Outgoing | Promise<Outgoing> {
  try {
    if (isTopic(topic) && topic.format === 'debezium')
      throw new Rejection(
        'invalid',
        'Only its connector writes to a change feed. Change the row in the database.',
      );
    const send = readSend(topic, payload, options, now);
    if (topic.types) checkType(topic, send);
    const own = forType(topic, send.type);
    if (own.codec || own.keyCodec) return prepareWithCodecs(topic, own, send, payload, options);
    return validated(own, send, assemble(own, send, writeJson(payload)));
  } catch (error) {
    throw forSender(topic, error);
  }
}

/** `own` is the topic as it is for the message's type. */
async function prepareWithCodecs(
  topic: Topic,
  own: Topic,
  send: Send,
  payload: unknown,
  options: SendOptions,
): Promise<Outgoing> {
  try {
    const message = await encodeSend(own, send, payload, options);
    // Check the key too: one that was passed as bytes skips the keyCodec, and may be in another topic's encoding.
    if (topic.keyCodec) await decodeKey(topic, message.record);
    return validated(own, send, message);
  } catch (error) {
    throw forSender(topic, error);
  }
}

/** Validates what a consumer will read, which can differ from what was passed: a Date arrives as text. */
function validated(topic: Topic, { type }: Send, message: Outgoing): Outgoing | Promise<Outgoing> {
  if (!topic.schema) return message;
  const { record } = message;
  const fields = formats[topic.format].read(record.value as Uint8Array, record.headers, topic);
  const refuse = (error: unknown): never => {
    throw forSender(topic, error, type === undefined ? "the topic's schema" : `the schema of ${type}`);
  };
  try {
    const read = payloadOf(fields, topic, record);
    const output = isPromise(read) ? read.then((input) => validate(topic, input)) : validate(topic, read);
    return isPromise(output) ? output.then(() => message, refuse) : message;
  } catch (error) {
    return refuse(error);
  }
}

/** What to throw at the sender. `schema` names the schema, if a `Rejection` comes from that. */
function forSender(topic: Topic, error: unknown, schema?: string): unknown {
  if (error instanceof DefinitionError) return new InvalidMessageError(error.message);
  if (!(error instanceof Rejection)) return error;
  const fault = schema
    ? `the payload does not match ${schema}. The error's detail says where.`
    : error.message + (error.detail === error.message ? '' : " The error's detail says why.");
  return new InvalidMessageError(
    `publish to ${topic.name}: ${fault}`,
    `publish to ${topic.name}: ${error.detail}`,
  );
}

/** Prepares the messages of a user's own transaction. `caller` is the function to name in an error. */
export async function prepareAll(caller: string, messages: readonly Publication[]): Promise<Outgoing[]> {
  if (!Array.isArray(messages) || !messages.every((message) => message?.Publish))
    throw new DefinitionError(`${caller}: pass a list of what outgoing(topic, payload, options) returns.`);
  const now = Date.now();
  return Promise.all(
    messages.map(({ Publish: { topic, payload, options } }: Publication) =>
      prepare(topic, payload, options, now),
    ),
  );
}

function checkType(topic: Topic, { settings, fields: { msgType }, type }: Send): void {
  const names = typeNames(topic);
  if (type === undefined || !names.includes(type)) {
    if (!topic.typeOf) settings.refuse('msgType', `Pass one of the topic's types: ${names.join(', ')}.`);
    if (type === undefined) throw noType(topic);
    const fault = `The topic's typeOf function gave none of its types: ${names.join(', ')}.`;
    throw new Rejection('invalid', fault, `${fault} It gave "${type}".`);
  }
  if (msgType !== undefined && msgType !== type && names.includes(msgType))
    settings.refuse('msgType', `The topic's typeOf function says that the message is ${type}.`);
}

/** Writes a payload with the topic's codec and in its format. It does not apply the schema. */
export async function encode(
  topic: Topic,
  payload: unknown,
  options: SendOptions,
  now: number,
): Promise<Outgoing> {
  // Read the options and assign the id before the first await. After it, the caller may change the options, and a
  // later send may overtake.
  const send = readSend(topic, payload, options, now);
  return encodeSend(forType(topic, send.type), send, payload, options);
}

async function encodeSend(
  topic: Topic,
  send: Send,
  payload: unknown,
  options: SendOptions,
): Promise<Outgoing> {
  const { name, codec, keyCodec } = topic;
  const write = (using: Codec, value: unknown, context: CodecContext): Promise<Uint8Array> => {
    send.recordHeaders = send.recordHeaders.filter((header) => !using.readsHeader?.(header.name, context));
    return encodeWith(using, value, context);
  };
  const [body, key] = await Promise.all([
    codec ? write(codec, payload, { topic: name, msgType: send.type }) : writeJson(payload),
    send.key ??
      (keyCodec && options.key != null ? write(keyCodec, options.key, { topic: name, isKey: true }) : null),
  ]);
  return assemble(topic, { ...send, key }, body);
}

/** `encode` for a topic without a codec, which leaves nothing to wait for. */
export function toOutgoing(topic: Topic, payload: unknown, options: SendOptions, now: number): Outgoing {
  return assemble(topic, readSend(topic, payload, options, now), writeJson(payload));
}

async function encodeWith(codec: Codec, value: unknown, context: CodecContext): Promise<Uint8Array> {
  const [option, part] = context.isKey ? ['keyCodec', 'key'] : ['codec', 'payload'];
  let encoded: Uint8Array;
  try {
    encoded = await codec.encode(value, context);
  } catch (error) {
    if (error instanceof Rejection || isUnavailable(error)) throw error;
    // The codec's own message may quote the payload, so it goes into the detail, which is never logged.
    throw new Rejection('invalid', `The topic's ${option} refused the ${part}.`, describeError(error));
  }
  if (ArrayBuffer.isView(encoded)) return encoded;
  throw new Rejection('invalid', `The topic's ${option} returned no bytes.`);
}

/** `body` is JSON text, or a codec's bytes. */
function assemble(topic: Topic, send: Send, body: string | Uint8Array): Outgoing {
  const { settings, fields, key, recordHeaders: headers, dueAt } = send;
  const { msgId, traceId, bizId, appId, msgType, priority, timestamp, sentAt } = fields;
  // Named one by one, as a spread with a further field is slow.
  const draft: Draft = {
    msgId,
    traceId,
    bizId,
    appId,
    msgType,
    priority,
    timestamp,
    sentAt,
    headers: fields.headers,
    body: typeof body === 'string' && topic.layout !== 'inline' ? toUtf8(body) : body,
  };
  const { value, headers: formatHeaders = [] } = formats[topic.format].write(draft, topic);
  // The format's headers go last. Readers take the last of a name, so a caller's header cannot override them.
  for (const [name, text] of formatHeaders)
    if (text !== undefined) headers.push({ name, value: pooledUtf8(String(text)) });
  if (Math.max(headers.length, Object.keys(fields.headers).length) > MAX_HEADERS)
    settings.refuse('headers', `A message has at most ${MAX_HEADERS}.`);
  const { partitioner } = topic;
  const content = { key, value, headers, timestamp: dueAt };
  const record = partitioner === 'java' ? content : { ...content, partitioner };
  checkDeliverable(topic.name, record);
  return {
    id: msgId,
    dueAt,
    topic: laneTopic(topic, priority),
    record,
    bizId,
    isDelayed: dueAt > sentAt,
  };
}

/**
 * Applies a producer's namespace to a topic that was declared without it. Anything but a topic is returned for
 * `prepare` to refuse.
 */
export function topicIn<Declared>(namespace: string | undefined, topic: Declared): Declared {
  if (namespace === undefined || !isTopic(topic) || topic.namespace === namespace) return topic;
  return { ...topic, ...topicNames(topic, namespace) };
}
