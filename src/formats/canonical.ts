// One spelling for each value that a payload can be. Stored fingerprints are digests of it, so it must not change.
import { digest } from '../hash.ts';
import { Rejection } from '../rejection.ts';
import { isDecimal, type Decimal } from './json/decimal.ts';
import { MAX_NESTING } from './json/read.ts';

export type Spelling = (decimal: Decimal) => string | number | bigint;

const FEW_NAMES = 16;
/** Shorter text is copied faster here than by a call into Node. */
const SHORT_TEXT = 32;
const SCRATCH_BYTES = 64 * 1024;
const MAX_BYTES_PER_CHARACTER = 3;
/** Room for a length and the marks around a value. */
const FRAME_BYTES = 32;

const [QUOTE, COLON, COMMA, ZERO] = [0x22, 0x3a, 0x2c, 0x30];
const [OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = [0x5b, 0x5d, 0x7b, 0x7d];

let scratch: Buffer | undefined;

/** The digest of a value, whatever the order of its keys. */
export function canonicalDigest(value: unknown, spell: Spelling): string {
  // Taken while in use, as a payload's getter could ask for a digest too.
  const bytes = scratch ?? Buffer.allocUnsafe(SCRATCH_BYTES);
  scratch = undefined;
  const written = digest(new Canonical(bytes, spell).write(value, 0).bytes);
  scratch = bytes;
  return written;
}

/** Writes bytes directly: joining strings would make several times the payload's size in garbage. */
class Canonical {
  readonly #spell: Spelling;
  #buffer: Buffer;
  #length = 0;

  constructor(buffer: Buffer, spell: Spelling) {
    this.#buffer = buffer;
    this.#spell = spell;
  }

  get bytes(): Uint8Array {
    return new Uint8Array(this.#buffer.buffer, this.#buffer.byteOffset, this.#length);
  }

  write(value: unknown, depth: number): this {
    if (typeof value === 'string') this.#string(value);
    else if (typeof value !== 'object' || value === null) this.#scalar(value);
    else if (depth === MAX_NESTING && !isDecimal(value))
      throw new Rejection('undecodable', `The payload is nested more than ${MAX_NESTING} levels deep.`);
    else if (Array.isArray(value)) this.#list(value, depth);
    else if (Object.getPrototypeOf(value) === Object.prototype) this.#object(value, depth);
    else this.#instance(value, depth);
    return this;
  }

  #list(items: readonly unknown[], depth: number): void {
    this.#mark(OPEN_LIST);
    for (const item of items) this.write(item, depth + 1);
    this.#mark(CLOSE_LIST);
  }

  #object(object: object, depth: number): void {
    this.#mark(OPEN_OBJECT);
    for (const name of sortedNames(object)) {
      this.#string(name);
      this.write((object as Record<string, unknown>)[name], depth + 1);
    }
    this.#mark(CLOSE_OBJECT);
  }

  /** Codecs can return these types, whose contents `Object.keys` does not see. */
  #instance(value: object, depth: number): void {
    if (isDecimal(value)) this.#scalar(this.#spell(value));
    else if (value instanceof Uint8Array) this.#text(`b${digest(value)}`);
    else if (value instanceof Date) this.#text(`d${value.getTime()},`);
    else if (value instanceof Map || value instanceof Set) {
      const entries = Array.from(value, (entry) => this.#textOf(entry, depth + 1));
      this.#text(`<${entries.sort().join('')}>`);
    } else this.#object(value, depth);
  }

  #textOf(value: unknown, depth: number): string {
    const start = this.#length;
    const text = this.write(value, depth).#buffer.toString('utf8', start, this.#length);
    this.#length = start;
    return text;
  }

  /** A string carries its length instead of being escaped, which is unambiguous and faster. */
  #string(text: string): void {
    this.#mark(QUOTE);
    this.#digits(text.length);
    this.#buffer[this.#length++] = COLON;
    this.#text(text);
  }

  #scalar(value: unknown): void {
    this.#reserve(FRAME_BYTES);
    if (typeof value === 'number' && (value | 0) === value && value > 0) this.#digits(value);
    else this.#text(`${value as string}`);
    this.#buffer[this.#length++] = COMMA;
  }

  #digits(whole: number): void {
    let end = this.#length + 1;
    for (let rest = whole; rest > 9; rest = (rest / 10) | 0) end++;
    for (let at = end - 1, rest = whole; at >= this.#length; at--, rest = (rest / 10) | 0)
      this.#buffer[at] = ZERO + (rest % 10);
    this.#length = end;
  }

  #text(text: string): void {
    this.#reserve(text.length * MAX_BYTES_PER_CHARACTER + FRAME_BYTES);
    const buffer = this.#buffer;
    const start = this.#length;
    let copied = 0;
    if (text.length < SHORT_TEXT)
      for (; copied < text.length && text.charCodeAt(copied) < 0x80; copied++)
        buffer[start + copied] = text.charCodeAt(copied);
    this.#length += copied === text.length ? copied : buffer.write(text, start);
  }

  #mark(byte: number): void {
    this.#reserve(FRAME_BYTES);
    this.#buffer[this.#length++] = byte;
  }

  #reserve(bytes: number): void {
    if (this.#length + bytes > this.#buffer.length)
      this.#buffer = Buffer.concat([this.#buffer], 2 * this.#length + bytes);
  }
}

/** An insertion sort. `Array.sort` allocates on each call, which for small objects is half of a digest's time. */
function sortedNames(object: object): string[] {
  const names = Object.keys(object);
  if (names.length > FEW_NAMES) return names.sort();
  for (let next = 1; next < names.length; next++) {
    const name = names[next]!;
    let at = next;
    for (; at > 0 && names[at - 1]! > name; at--) names[at] = names[at - 1]!;
    names[at] = name;
  }
  return names;
}
