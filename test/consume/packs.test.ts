import { expect, test } from 'vitest';
import { claimsIn, merged, packOf } from '../../src/claims/packs.ts';

test("a merge keeps a recreated topic's record whose offset and mark are those of an old one", () => {
  const records = [1_000, 2_000].map((timestamp) => ({
    key: `ab${timestamp}`,
    bizId: `payments/0/0/${timestamp}`,
    fingerprint: '',
    slot: 0,
    position: { topic: 'payments', partition: 0, offset: 0, timestamp },
  }));
  const packs = records.map((record) =>
    packOf([record], { run: record.key, leaseUntil: 0, expiresAt: 9_000 }),
  );

  const left = merged(packs, () => 'done');
  for (const record of records) expect(claimsIn('charge', left, [record]).get(record.key)?.done).toBe(true);
});
