import { isSamePayload } from '../formats/fingerprint.ts';
import type { Claim } from '../ports/claim-store.ts';
import type { SlotState } from './slots.ts';

export type Decision =
  | { readonly kind: 'mine'; readonly claim: Claim }
  | { readonly kind: 'take-over'; readonly seen: Claim; readonly claim: Claim }
  | { readonly kind: 'skip'; readonly seen: Claim; readonly state: 'done' | 'dead' | 'deferred' }
  | { readonly kind: 'conflict'; readonly seen: Claim }
  | { readonly kind: 'held' };

/**
 * What to do about a stored claim that is not this record's own; the first match wins. `wanted` is the claim
 * that this record would have inserted, and `slot` is what the claim or its holder's receipt says.
 */
export function decide(
  wanted: Claim,
  seen: Claim,
  slot: { readonly state: SlotState; readonly sealed: boolean },
  now: number,
): Decision | { readonly kind: 'seal' } {
  const { state } = slot;
  const resume = (crashes: number): Decision => {
    const { failures, deferral } = seen;
    const stamp = Math.max(seen.stamp, wanted.stamp);
    const claim = {
      ...wanted,
      stamp,
      crashes,
      // A waiting record does not make another copy's claim its own. See `postpone`.
      ticket: wanted.ticket === seen.run ? wanted.ticket : seen.ticket,
      failures,
      deferral: deferral && { ...deferral, until: undefined },
    };
    return { kind: 'take-over', seen, claim };
  };
  // This is the copy from the line that the claim was kept for. It takes the claim, even if that has expired.
  if (wanted.ticket === seen.run) return resume(0);

  const isSettled = state === 'done' || state === 'dead';
  const isReplay = state === 'dead' && wanted.stamp > seen.stamp;
  // guard: expiry
  if (seen.expiresAt <= now || isForgotten(seen, state, wanted.stamp, now) || isReplay)
    return { kind: 'take-over', seen, claim: wanted };
  // guard: fingerprint
  if (!isSamePayload(seen.fingerprint, wanted.fingerprint)) return { kind: 'conflict', seen };
  if (isSettled) return { kind: 'skip', seen, state };
  // guard: live-lease
  if (state === 'none' && now < seen.leaseUntil) return { kind: 'held' };
  // The lease is over, but the holder's last receipt may still land. Seal the receipt and look again before taking
  // over.
  // guard: seal
  if (state === 'none' && !slot.sealed) return { kind: 'seal' };
  // Another copy waits in a line, so this one is skipped. This comes after the lease check, because a replay must be
  // handed back and not skipped while that copy is still being dead-lettered.
  // guard: ticket
  if (seen.ticket !== undefined && seen.ticket !== wanted.ticket)
    return { kind: 'skip', seen, state: 'deferred' };
  return resume(seen.crashes + (state === 'none' ? 1 : 0));
}

/** Whether a copy is past `dedup.ttl`. By when it was written: one that is only delivered late is still a duplicate. */
export function isForgotten(
  seen: Pick<Claim, 'stamp' | 'forgetAt'>,
  state: SlotState,
  stamp: number,
  now: number,
): boolean {
  const isSettled = state === 'done' || state === 'dead';
  // guard: forgotten, late-copy
  return isSettled && stamp > seen.stamp && (seen.forgetAt ?? Infinity) <= Math.min(now, stamp);
}
