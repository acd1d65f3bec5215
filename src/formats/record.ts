import type { Topic } from '../define/topic.ts';
import { encodeBase64 } from './base64.ts';
import { pooledUtf8 } from './pooled-utf8.ts';
import { keptBy } from './json/decimal.ts';
import { anyCase, type FormatRules, type Body } from './format.ts';
import { isObject, parseNamed } from './json/read.ts';
import { forBizId, forMsgType, Rejection } from '../rejection.ts';
import { readJsonValue, suggestFormat } from './suggest.ts';
import { readTime } from './time.ts';
import { readId, requireBizId } from './values.ts';
import { readWrapped, unwrap } from './wrapped.ts';

const DATA = "The record's data";
const addExactNames = anyCase(['btype', 'recordgid', 'gtime', 'utime', 'data']);
const thirteenDigits = (ms: number): string => String(ms).padStart(13, '0');

export const recordFormat: FormatRules = {
  read(value, headers, topic) {
    const record = readJsonValue(value, headers, topic);
    if (isObject(record)) addExactNames(record);
    const msgType = isObject(record) ? readId(record.btype) : undefined;
    return forMsgType(msgType, () => {
      if (!isObject(record) || record.recordgid === undefined) {
        throw new Rejection(
          isObject(record) ? 'missing-biz-id' : 'undecodable',
          `The value has no recordgid. ${suggestFormat(record, headers, 'record')}`,
        );
      }
      const bizId = requireBizId(record.recordgid, "The record's recordgid");
      const { payload, encoded, wrapper } = forBizId(bizId, () => readData(record.data, topic));
      return {
        payload,
        encoded,
        wrapper,
        bizId,
        msgType,
        timestamp: readTime(record.gtime) ?? readTime(record.utime),
      };
    });
  },

  write({ msgType, bizId, timestamp, sentAt, body }, topic) {
    const record = {
      btype: msgType ?? topic.declaredName,
      recordgid: bizId,
      gtime: thirteenDigits(timestamp),
      utime: thirteenDigits(sentAt),
      data: typeof body === 'string' ? body : encodeBase64(body),
    };
    return { value: pooledUtf8(JSON.stringify(record)) };
  },
};

function readData(data: unknown, topic: Topic): Body {
  if (data === undefined) throw new Rejection('invalid', 'The record has no data.');
  if (typeof data !== 'string' || topic.layout !== 'inline') return readWrapped(data, DATA, topic);
  try {
    return { payload: parseNamed(data.trim(), DATA, keptBy(topic)) };
  } catch (error) {
    // In this format a string always holds JSON, directly or as base64. If it is neither, the record is broken.
    const payload = unwrap(data, DATA, keptBy(topic));
    if (payload === data) throw error;
    return { payload };
  }
}
