import fc from 'fast-check';
import { expect, it } from 'vitest';
import { canonicalDigest } from '../../src/formats/canonical.ts';
import { digest } from '../../src/hash.ts';

/** The stored format, spelt out as text. */
function spelt(value): string {
  if (typeof value === 'string') return `"${value.length}:${value}`;
  if (typeof value !== 'object' || value === null) return `${value},`;
  if (Array.isArray(value)) return `[${value.map(spelt).join('')}]`;
  if (value instanceof Uint8Array) return `b${digest(value)}`;
  if (value instanceof Date) return `d${value.getTime()},`;
  if (value instanceof Map || value instanceof Set) return `<${[...value].map(spelt).sort().join('')}>`;
  const names = Object.keys(value).sort();
  return `{${names.map((name) => spelt(name) + spelt(value[name])).join('')}}`;
}

const digestOf = (value) => canonicalDigest(value, (decimal) => decimal.value);

it('digests any value as its text', () => {
  const values = fc.anything({
    stringUnit: 'binary',
    withBigInt: true,
    withDate: true,
    withMap: true,
    withSet: true,
    withNullPrototype: true,
  });
  fc.assert(
    fc.property(values, (value) => digestOf(value) === digest(spelt(value))),
    { seed: 1, numRuns: 500 },
  );
});

it.each([
  ['numbers at the edges', [0, -0, 9, 10, -1, 2 ** 31 - 1, 2 ** 31, 1e21, 0.5, NaN]],
  ['half a surrogate pair', ['\ud83d', 'a\ude00', `${'a'.repeat(40)}\ud83d`]],
  ['bytes', { photo: Uint8Array.of(1, 2) }],
  ['one long text', ['€'.repeat(100_000), 1]],
  ['many short parts', Array.from({ length: 30_000 }, (_, index) => ({ [`é${index}`]: [index, null] }))],
])('digests %s', (_, value) => {
  expect(digestOf(value)).toBe(digest(spelt(value)));
});

it('is not upset by a getter that takes a digest', () => {
  const value = {
    a: 'first',
    get b() {
      return digestOf(['other']);
    },
  };
  expect(digestOf(value)).toBe(digest(spelt(value)));
});
