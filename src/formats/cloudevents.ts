import type { Topic } from '../define/topic.ts';
import type { Header } from '../ports/log.ts';
import { encodeBase64, readBase64 } from './base64.ts';
import { jsonCodec, textCodec, toUtf8 } from './built-in-codecs.ts';
import { pooledUtf8 } from './pooled-utf8.ts';
import { withMember, type FormatRules, type Body, type Fields } from './format.ts';
import { headerTexts, requireUtf8, type HeaderTexts } from './headers.ts';
import { isObject } from './json/read.ts';
import { forBizId, forMsgType, Rejection } from '../rejection.ts';
import { readJsonValue, suggestFormat } from './suggest.ts';
import { readTime } from './time.ts';
import { readId, readPriority, requireBizId } from './values.ts';
import { writeJson } from './json/write.ts';

const PREFIX = 'ce_';
/** The HTTP binding's, which Spring and bridges from HTTP write to Kafka too. */
const HTTP_PREFIX = 'ce-';
const STRUCTURED = 'application/cloudevents';
const URI_CHARACTERS = /^[\w.~:/?#@!$&'()*+,;=%[\]-]+$/;
/**
 * Accepts `1`, which is how the JSON number 1.0 is read, and `1.0.x`, which is how the specification numbers its
 * releases.
 */
const VERSIONS = /^(?:1(?:\.0(?:\.\d+)?)?|0\.3)$/;
const NO_DATA: Body = { payload: null };

/** The CloudEvents 1.0 Kafka binding. Both modes are read, whichever the topic writes. */
export const cloudEventsFormat: FormatRules = {
  read(value, headers, topic) {
    const texts = headerTexts(headers);
    return isBinaryMode(texts)
      ? readBinary(texts, value, topic)
      : readStructured(value, headers, texts, topic);
  },

  readValueless(headers, topic) {
    // Binary mode sends an event without data as a null value. It is a tombstone only on a compacted topic.
    const texts = headerTexts(headers);
    return topic.kind !== 'state' && isBinaryMode(texts) ? readBinary(texts, null, topic) : undefined;
  },

  write({ bizId, appId, msgType, priority, timestamp, traceId, body }, topic) {
    if (appId !== undefined && !URI_CHARACTERS.test(appId)) {
      throw new Rejection('invalid', "The appId is the event's source, so it must be a URI, such as 'shop'.");
    }
    const attributes = {
      specversion: '1.0',
      id: bizId,
      source: appId ?? topic.declaredName,
      type: msgType ?? topic.declaredName,
      time: new Date(timestamp).toISOString(),
      priority,
      traceid: traceId,
    };
    const { contentType } = topic.codec ?? jsonCodec;
    if (typeof body !== 'string' && topic.layout === 'headers') {
      const headers = Object.entries(attributes).map(([name, text]) => [PREFIX + name, text] as const);
      return { value: body, headers: [...headers, ['content-type', contentType]] };
    }
    const [name, json] =
      typeof body === 'string' ? ['data', body] : ['data_base64', `"${encodeBase64(body)}"`];
    return {
      value: pooledUtf8(withMember({ ...attributes, datacontenttype: contentType }, name, json)),
      headers: [['content-type', `${STRUCTURED}+json; charset=UTF-8`]],
    };
  },
};

const prefixOf = (texts: HeaderTexts): string => (texts.has(`${PREFIX}specversion`) ? PREFIX : HTTP_PREFIX);

function isBinaryMode(texts: HeaderTexts): boolean {
  return (
    texts.has(`${prefixOf(texts)}specversion`) && !mediaType(texts.get('content-type')).startsWith(STRUCTURED)
  );
}

function readBinary(texts: HeaderTexts, value: Uint8Array | null, topic: Topic): Fields {
  const prefix = prefixOf(texts);
  requireUtf8(texts, `${prefix}id`);
  requireUtf8(texts, `${prefix}source`);
  const attributes = Object.create(null) as Record<string, unknown>;
  for (const [name, text] of texts) if (name.startsWith(prefix)) attributes[name.slice(prefix.length)] = text;
  const contentType = texts.get('content-type') ?? attributes.datacontenttype;
  const readBody = (): Body => {
    if (encodingOf(attributes) !== undefined)
      throw new Rejection(
        'undecodable',
        'The event has a datacontentencoding, which is for structured mode.',
      );
    return value ? bodyOfBytes(value, contentType, topic) : NO_DATA;
  };
  // Attributes with the `ce_` prefix are already among the record's headers.
  const others = { ...(prefix !== PREFIX && attributes), datacontenttype: contentType };
  return toFields(attributes, asHeaders(others), readBody, topic);
}

function readStructured(
  value: Uint8Array,
  headers: readonly Header<Uint8Array>[],
  texts: HeaderTexts,
  topic: Topic,
): Fields {
  const type = mediaType(texts.get('content-type'));
  if (type.startsWith(`${STRUCTURED}-batch`))
    throw new Rejection('undecodable', 'The record is a batch of CloudEvents. Send each as its own record.');
  if (type.startsWith(`${STRUCTURED}+`) && !isJson(type)) {
    throw new Rejection(
      'undecodable',
      "The event's content-type names an event format other than JSON. Send it as JSON, or in binary mode.",
    );
  }
  const event = readJsonValue(value, headers, topic);
  if (!isObject(event) || event.specversion == null) {
    throw new Rejection(
      'undecodable',
      `The record has no specversion, so it is not one CloudEvent. ${suggestFormat(event, headers, 'cloudevents')}`,
    );
  }
  return toFields(event, asHeaders(event), () => structuredBody(event, topic), topic);
}

/** Gives the attributes their binary-mode names, so a handler finds `ce_subject` in `headers` in both modes. */
function asHeaders(attributes: Record<string, unknown>): Record<string, unknown> {
  const headers: Record<string, unknown> = {};
  for (const name of Object.keys(attributes)) {
    if (name !== 'data' && name !== 'data_base64' && attributes[name] != null)
      headers[PREFIX + name] = attributes[name];
  }
  return headers;
}

function structuredBody(event: Record<string, unknown>, topic: Topic): Body {
  const { data } = event;
  const encoding = encodingOf(event);
  if (encoding !== undefined && encoding !== 'base64')
    throw new Rejection('undecodable', "The event's datacontentencoding is not base64, the only one read.");
  const [name, base64] = encoding ? ['data', data] : ['data_base64', event.data_base64];
  if (base64 != null) {
    const bytes = typeof base64 === 'string' ? readBase64(base64) : undefined;
    if (!bytes) throw new Rejection('undecodable', `The event's ${name} is not base64.`);
    return bodyOfBytes(bytes, event.datacontenttype, topic);
  }
  if (data == null) return NO_DATA;
  if (!topic.codec) return { payload: data };
  // The JSON format carries data of any other textual type as a string.
  const expected = mediaType(topic.codec.contentType);
  if (typeof data === 'string' && !isJson(expected)) {
    if (data.isWellFormed()) return { payload: undefined, encoded: toUtf8(data) };
    throw new Rejection('undecodable', "The event's data is not Unicode text.");
  }
  if (isJson(expected) || isText(expected) || expected === 'application/octet-stream')
    return { payload: undefined, encoded: toUtf8(writeJson(data)) };
  throw new Rejection('undecodable', `The event's data is JSON, but the topic's codec reads ${expected}.`);
}

/** Version 0.3 has no `data_base64`, and says this way that `data` is encoded. */
function encodingOf({ specversion, datacontentencoding }: Record<string, unknown>): string | undefined {
  return readId(specversion)?.trim() === '0.3' ? readId(datacontentencoding)?.toLowerCase() : undefined;
}

/** Text is a string, as it is in structured mode. */
function bodyOfBytes(bytes: Uint8Array, contentType: unknown, topic: Topic): Body {
  if (topic.codec) return { payload: undefined, encoded: bytes };
  if (isText(mediaType(contentType))) return { payload: textCodec.decode(bytes, { topic: topic.name }) };
  return bytes.length === 0 ? NO_DATA : { payload: undefined, encoded: bytes };
}

function mediaType(contentType: unknown): string {
  return typeof contentType === 'string' ? contentType.split(';', 1).join().trim().toLowerCase() : '';
}

const isJson = (type: string): boolean => /[/+]json$/.test(type);
const isText = (type: string): boolean => /^text\/|[/+]xml$/.test(type) && !isJson(type);

function toFields(
  attributes: Record<string, unknown>,
  headers: Fields['headers'],
  readBody: () => Body,
  topic: Topic,
): Fields {
  const version = readId(attributes.specversion)?.trim() ?? '';
  if (!VERSIONS.test(version)) {
    const fault = "The event's specversion is neither 1.0 nor 0.3, and other versions have other rules.";
    throw new Rejection('undecodable', fault, `${fault} It is "${version.slice(0, 20)}".`);
  }
  const msgType = readId(attributes.type);
  return forMsgType(msgType, () => {
    const id = requireBizId(attributes.id, "The event's id");
    const source = requireBizId(attributes.source, "The event's source");
    // Escape # in the source. Otherwise source "a#b" with id "c" and source "a" with id "b#c" would share a
    // bizId.
    const bizId = `${source.replace(/[%#]/g, encodeURIComponent)}#${id}`;
    const { payload, encoded } = forBizId(bizId, readBody);
    return {
      payload,
      encoded,
      bizId,
      msgId: id,
      appId: source,
      traceId: readId(attributes.traceid),
      msgType,
      priority: readPriority(attributes.priority, topic),
      timestamp: readTime(attributes.time),
      headers,
    };
  });
}
