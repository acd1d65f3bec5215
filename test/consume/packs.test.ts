import { describe, expect, it } from 'vitest';
import { claimsIn, merged, packOf } from '../../src/claims/packs.ts';

const recordAt = (offset: number, timestamp: number, mark: string) => ({
  key: `${mark}/${offset}/${timestamp}`,
  bizId: `payments/0/${offset}/${timestamp}`,
  fingerprint: '',
  slot: 0,
  position: { topic: 'payments', partition: 0, offset, timestamp },
});
const packsOf = (records: ReturnType<typeof recordAt>[]) =>
  records.map((record) => packOf([record], { run: record.key, leaseUntil: 0, expiresAt: 9_000 }));

describe('a merge, after a topic has been recreated,', () => {
  it('keeps a record whose offset and mark are those of an old one', () => {
    const records = [recordAt(0, 1_000, 'ab'), recordAt(0, 2_000, 'ab')];
    const left = merged(packsOf(records), () => 'done');
    for (const record of records) expect(claimsIn('charge', left, [record]).get(record.key)?.done).toBe(true);
  });

  it.each(['ab', 'cd'])('keeps the topics apart though the first new record (%s) has no outcome', (mark) => {
    const [crashed, done] = [recordAt(0, 2_000, mark), recordAt(1, 2_001, 'ef')];
    const stateOf = (run: string) => (run === crashed.key ? 'none' : 'done');
    const once = merged(packsOf([recordAt(0, 1_000, 'ab'), crashed, done]), stateOf);
    for (const left of [once, merged(once, stateOf)]) {
      const claims = claimsIn('charge', left, [crashed, done]);
      expect([claims.get(crashed.key)?.done, claims.get(done.key)?.done]).toEqual([false, true]);
    }
  });
});
