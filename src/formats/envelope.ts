import type { Topic } from '../define/topic.ts';
import type { Header } from '../ports/log.ts';
import { pooledUtf8 } from './pooled-utf8.ts';
import { anyCase, withMember, type FormatRules, type Body, type Fields, type Written } from './format.ts';
import { headerTexts, requireUtf8, springTypeOf } from './headers.ts';
import { isObject, startsAsObject } from './json/read.ts';
import { forBizId, forMsgType, Rejection } from '../rejection.ts';
import { readJsonValue, suggestFormat } from './suggest.ts';
import { readTime } from './time.ts';
import { readId, readMsgType, readPriority, requireBizId } from './values.ts';
import { isEscaped, readWrapped, writeWrapped } from './wrapped.ts';

const HEADER_FIELDS = ['msgId', 'traceId', 'bizId', 'topic', 'appId', 'msgType', 'priority', 'timestamp'];
const addExactNames = anyCase([...HEADER_FIELDS, 'headers', 'payload']);

export const envelopeFormat: FormatRules = {
  read(value, headers, topic) {
    if (topic.layout !== 'headers' && !topic.codec) return readFromValue(value, headers, topic);
    // This topic may get Envelopes in headers or in the value. If a record could be either, the declared layout
    // wins.
    const texts = headerTexts(headers);
    const isInHeaders = (topic.layout === 'headers' && texts.has('bizid')) || !startsAsObject(value);
    if (!isInHeaders) return readFromValue(value, headers, topic);
    const found = Object.fromEntries(HEADER_FIELDS.map((name) => [name, texts.get(name.toLowerCase())]));
    found.msgType ??= springTypeOf(headers);
    return forMsgType(readMsgType(found.msgType, topic), () => {
      if (!texts.has('bizid')) {
        throw new Rejection(
          'missing-biz-id',
          `The record has no bizId header. ${suggestFormat(undefined, headers, 'envelope')}`,
        );
      }
      requireUtf8(texts, 'bizId');
      return toFields(found, requireBizId(found.bizId, "The record's bizId header"), topic, {
        payload: undefined,
        encoded: value,
      });
    });
  },

  write({ msgId, traceId, bizId, appId, msgType = 'event', priority, timestamp, headers, body }, topic) {
    const asNumbers = topic.codes === 'numbers';
    const isInHeaders = typeof body !== 'string' && topic.layout === 'headers';
    const envelope = {
      msgId,
      traceId,
      bizId,
      topic: topic.name,
      appId,
      msgType: asNumbers ? codeOf(msgType, topic, 'msgTypes') : msgType,
      priority: asNumbers ? codeOf(priority, topic, 'priorities') : priority,
      timestamp,
      headers: isInHeaders ? undefined : headers,
    };
    if (isInHeaders) return { value: body, headers: Object.entries(envelope) as Written['headers'] };
    return { value: pooledUtf8(withMember(envelope, 'payload', writeWrapped(body))) };
  },
};

function readFromValue(value: Uint8Array, headers: readonly Header<Uint8Array>[], topic: Topic): Fields {
  const envelope = readJsonValue(value, headers, topic);
  const refusal = (reason: Rejection['reason'], fault: string): Rejection =>
    new Rejection(reason, `${fault} ${suggestFormat(envelope, headers, 'envelope')}`);
  if (!isObject(envelope)) throw refusal('undecodable', 'The value is JSON, but not an Envelope object.');
  addExactNames(envelope);
  return forMsgType(readMsgType(envelope.msgType, topic), () => {
    if (envelope.bizId === undefined) throw refusal('missing-biz-id', "The Envelope's bizId is missing.");
    const bizId = requireBizId(envelope.bizId, "The Envelope's bizId");
    const body = forBizId(bizId, () => {
      if (envelope.payload === undefined) throw refusal('invalid', 'The Envelope has no payload.');
      return readWrapped(envelope.payload, "The Envelope's payload", topic);
    });
    const isOwnWrapper = isEscaped(body) && mayBeOurs(envelope);
    return toFields(envelope, bizId, topic, isOwnWrapper ? { payload: body.payload } : body);
  });
}

/**
 * Whether millrace may have written the Envelope, judged by its UUIDv7 msgId. Only millrace escapes a payload
 * that looks wrapped.
 */
export function mayBeOurs({ msgId }: Record<string, unknown>): boolean {
  return typeof msgId === 'string' && /^[\da-f]{8}-[\da-f]{4}-7[\da-f-]{21}$/.test(msgId);
}

function toFields(found: Record<string, unknown>, bizId: string, topic: Topic, body: Body): Fields {
  return {
    payload: body.payload,
    encoded: body.encoded,
    wrapper: body.wrapper,
    bizId,
    msgId: readId(found.msgId),
    traceId: readId(found.traceId),
    appId: readId(found.appId),
    msgType: readMsgType(found.msgType, topic),
    priority: readPriority(found.priority, topic),
    timestamp: readTime(found.timestamp),
    headers: isObject(found.headers) ? found.headers : undefined,
  };
}

/**
 * The numeric code for a name. A code without a name is read as its digits, so digits are written back as that
 * code.
 */
function codeOf(name: string, topic: Topic, table: 'priorities' | 'msgTypes'): number {
  const [code = name] = Object.entries(topic[table]).find(([, meaning]) => meaning === name) ?? [];
  if (/^-?\d{1,9}$/.test(code)) return Number(code);
  throw new Rejection('invalid', `The topic writes numbers, and its ${table} have none for '${name}'.`);
}
