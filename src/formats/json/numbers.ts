import { Decimal } from './decimal.ts';
import type { KeptDecimals } from '../../define/codec.ts';
import { Rejection } from '../../rejection.ts';

export const MAX_INTEGER_DIGITS = 1_000;

const DECIMAL = /^-?(?:0|[1-9]\d*)(?=[.e])(?:\.\d+)?(?:e[+-]?\d+)?$/i;
/** A double holds any 15 digits, unless it is tiny or beyond 2^53. */
const LONG_RUN = 16;
/** Only where a number can end, or many a UUID would match. */
const TINY_EXPONENT = /[eE]-\d{3,}(?:[\s,\]}]|$)/y;
const [POINT, ZERO, NINE, LOWER_E, LOWER_CASE] = [0x2e, 0x30, 0x39, 0x65, 0x20];

/**
 * A quick test before `parseExactly`, for JSON with no number beyond 2^53. Digits in a string give a false
 * positive.
 */
export function mayHoldDecimals(text: string, keep: KeptDecimals | undefined): boolean {
  return keep === 'all' || (keep === 'long' && (hasLongRun(text) || hasTinyExponent(text)));
}

/**
 * Whether there are 16 digits or points in a row. Sampling every 16th character is faster than a regular
 * expression.
 */
function hasLongRun(text: string): boolean {
  for (let at = LONG_RUN - 1; at < text.length; at += LONG_RUN) {
    if (!isInRun(text, at)) continue;
    let start = at;
    let end = at + 1;
    while (start > 0 && isInRun(text, start - 1)) start--;
    while (end < text.length && isInRun(text, end)) end++;
    if (end - start >= LONG_RUN) return true;
  }
  return false;
}

function isInRun(text: string, at: number): boolean {
  const code = text.charCodeAt(at);
  return code === POINT || (code >= ZERO && code <= NINE);
}

/** Finding each minus first is several times faster than the regular expression alone. */
function hasTinyExponent(text: string): boolean {
  for (let minus = text.indexOf('-', 1); minus > 0; minus = text.indexOf('-', minus + 1)) {
    TINY_EXPONENT.lastIndex = minus - 1;
    if ((text.charCodeAt(minus - 1) | LOWER_CASE) === LOWER_E && TINY_EXPONENT.test(text)) return true;
  }
  return false;
}

/**
 * Parses JSON that holds numbers which `JSON.parse` would round or refuse: integers beyond 2^53, which become
 * bigints, the NaN and Infinity that Python writes, and the decimals to `keep`. Undefined if it holds none.
 * `check` sees the structure before anything recurses in it.
 */
export function parseExactly(
  text: string,
  keep: KeptDecimals | undefined,
  check: (value: unknown) => void,
): unknown {
  // Parse twice: with those numbers replaced by 0, and with them quoted. The two results differ exactly at those
  // numbers.
  let zeroed = '';
  let quoted = '';
  let copied = 0;
  const tokens = /"|NaN|-?Infinity|-?\d[\d.eE+-]*/g;
  for (let match = tokens.exec(text); match; match = tokens.exec(text)) {
    const [token] = match;
    if (token === '"') tokens.lastIndex = endOfString(text, tokens.lastIndex);
    else if (readExactly(token, keep) !== undefined) {
      const before = text.slice(copied, match.index);
      // The spaces keep the 0 from merging with invalid text beside it into a valid number.
      zeroed += `${before} 0 `;
      quoted += `${before}"${token}"`;
      copied = tokens.lastIndex;
    }
  }
  if (copied === 0) return undefined;
  const value: unknown = JSON.parse(zeroed + text.slice(copied));
  check(value);
  return restore(value, JSON.parse(quoted + text.slice(copied)), keep);
}

/** By hand, as a regular expression runs out of stack on a string with millions of escapes. */
function endOfString(text: string, from: number): number {
  for (let quote = text.indexOf('"', from); quote >= 0; quote = text.indexOf('"', quote + 1)) {
    let backslashes = 0;
    while (text[quote - 1 - backslashes] === '\\') backslashes++;
    if (backslashes % 2 === 0) return quote + 1;
  }
  return text.length;
}

/** Undefined if `JSON.parse` reads it well enough. */
function readExactly(token: string, keep: KeptDecimals | undefined): Decimal | bigint | number | undefined {
  if (token === 'NaN' || token.endsWith('Infinity')) return Number(token);
  const integer = readLargeInteger(token);
  if (!keep || !DECIMAL.test(token)) return integer;
  const decimal = new Decimal(token, integer ?? Number(token));
  return keep === 'all' || decimal.isRounded ? decimal : integer;
}

function readLargeInteger(token: string): bigint | undefined {
  if (token.length < 16) return undefined;
  // A BigDecimal keeps its scale, so a whole amount may end in zeros.
  const [, sign, digits] = /^(-?)([1-9]\d*)(?:\.0+)?$/.exec(token) ?? [];
  if (digits === undefined) return undefined;
  if (digits.length > MAX_INTEGER_DIGITS) {
    throw new Rejection(
      'undecodable',
      `The JSON holds an integer of more than ${MAX_INTEGER_DIGITS} digits.`,
    );
  }
  return Number.isSafeInteger(Number(digits)) ? undefined : BigInt(`${sign}${digits}`);
}

function restore(zeroed: unknown, quoted: unknown, keep: KeptDecimals | undefined): unknown {
  if (zeroed === 0 && typeof quoted === 'string') return readExactly(quoted, keep);
  if (typeof zeroed === 'object' && zeroed !== null) {
    const children = zeroed as Record<string | number, unknown>;
    for (const name of Array.isArray(zeroed) ? zeroed.keys() : Object.keys(zeroed)) {
      children[name] = restore(children[name], (quoted as typeof children)[name], keep);
    }
  }
  return zeroed;
}
