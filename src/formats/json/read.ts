import { isRecord } from '../../collections.ts';
import { stringify } from 'lossless-json';
import { describeError } from '../../errors.ts';
import { isDecimal, type Decimal } from './decimal.ts';
import type { KeptDecimals } from '../../define/codec.ts';
import { mayHoldDecimals, parseExactly } from './numbers.ts';
import { Rejection } from '../../rejection.ts';

export { MAX_INTEGER_DIGITS } from './numbers.ts';
export const MAX_NESTING = 200;

const utf8 = new TextDecoder('utf-8', { fatal: true });
const exactUtf8 = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });
const lenient = new TextDecoder();

/** Drops a byte-order mark. Undefined if the bytes are not UTF-8. */
export function toText(bytes: Uint8Array): string | undefined {
  try {
    return utf8.decode(bytes);
  } catch {
    return undefined;
  }
}

/** As `toText`, but every character counts, a leading U+FEFF too. */
export function toExactText(bytes: Uint8Array): string | undefined {
  try {
    return exactUtf8.decode(bytes);
  } catch {
    return undefined;
  }
}

/** Throws a `Rejection`, which calls the bytes `name`. */
export function readJson(bytes: Uint8Array, name: string = 'The value', keep?: KeptDecimals): unknown {
  const text = toText(bytes);
  if (text === undefined) throw new Rejection('undecodable', `${name} is not UTF-8 text.`);
  return parseNamed(text, name, keep);
}

export function parseNamed(text: string, name: string, keep?: KeptDecimals): unknown {
  try {
    return parseJson(text, keep);
  } catch (error) {
    if (error instanceof Rejection) throw error;
    // The parser's message quotes the payload, so it goes into the detail, which is never logged.
    throw new Rejection(
      'undecodable',
      `${name} is not JSON.`,
      `${name} is not JSON. ${describeError(error)}.`,
    );
  }
}

/**
 * `JSON.parse`, except that an integer beyond 2^53 becomes a bigint, Python's NaN and Infinity are read, and a decimal
 * to `keep` becomes a `Decimal`.
 */
export function parseJson(text: string, keep?: KeptDecimals): unknown {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch (error) {
    value = /NaN|Infinity/.test(text) ? parseExactly(text, keep, checkNesting) : undefined;
    if (value === undefined) throw error;
    return value;
  }
  const needsCare = hasLargeNumber(value, 0) || mayHoldDecimals(text, keep);
  return needsCare ? (parseExactly(text, keep, checkNesting) ?? value) : value;
}

/** For display: `JSON.stringify`, except that a bigint is written as its digits. */
export function stringifyJson(value: unknown): string | undefined {
  try {
    return JSON.stringify(value);
  } catch {
    return stringify(value);
  }
}

const AS_SENT = [
  { test: isDecimal, stringify: (decimal: unknown) => (decimal as Decimal).text },
  { test: (value: unknown) => typeof value === 'number' && !Number.isFinite(value), stringify: String },
];

/** For display of what `parseJson` gave, with each number as it was sent. */
export function stringifyAsSent(value: unknown, indent?: number): string | undefined {
  return stringify(value, undefined, indent, AS_SENT);
}

/** Looks only at the first bytes. */
export function startsAsObject(bytes: Uint8Array): boolean {
  return /^\s*\{\s*"/.test(lenient.decode(bytes.subarray(0, 64)));
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return isRecord(value) && !isDecimal(value);
}

function checkNesting(value: unknown): void {
  hasLargeNumber(value, 0);
}

/** Also enforces the nesting limit, which protects every later recursion, the schema's included. */
function hasLargeNumber(value: unknown, depth: number): boolean {
  if (typeof value === 'number') return Math.abs(value) > Number.MAX_SAFE_INTEGER;
  if (typeof value !== 'object' || value === null) return false;
  if (depth === MAX_NESTING) {
    throw new Rejection('undecodable', `The JSON is nested more than ${MAX_NESTING} levels deep.`);
  }
  let found = false;
  if (Array.isArray(value)) for (const item of value) found = hasLargeNumber(item, depth + 1) || found;
  else for (const name in value) found = hasLargeNumber(value[name as never], depth + 1) || found;
  return found;
}
