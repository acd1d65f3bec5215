import { randomUUID } from 'node:crypto';
import pLimit from 'p-limit';
import { chunks } from '../collections.ts';
import { LEASE_MARGIN_MS } from '../define/timing.ts';
import { digest } from '../hash.ts';
import { MAX_CLAIMS_PER_CALL, type Claim, type ClaimStore } from '../ports/claim-store.ts';
import type { Clock } from '../ports/clock.ts';
import { decide, type Decision } from './decide.ts';
import type { RecordPosition } from './packs.ts';
import { claimByPosition, replaceClaim } from './position-claims.ts';
import { RunReceipt } from './receipt.ts';
import { getSlot, stateInClaim, type SlotState } from './slots.ts';

export const REQUESTS_AT_ONCE = 32;
export const RECEIPT_OUTLIVES_CLAIMS_MS = 24 * 3_600_000;
/** Keeps a claim under the 1 KB of one write unit. */
const READABLE_BIZ_ID_LENGTH = 128;

/** A record that wants to run. */
export interface Claimant {
  readonly key: string;
  readonly bizId: string;
  /** Set where dedup goes by type and bizId. */
  readonly type?: string | undefined;
  readonly slot: number;
  readonly fingerprint: string;
  readonly stamp: number;
  /** Set on the stored copy of a record that has waited. */
  readonly ticket?: string | undefined;
  /** Set if it is deduplicated by position. */
  readonly position?: RecordPosition | undefined;
}

interface RunOptions {
  readonly store: ClaimStore;
  readonly clock: Clock;
  readonly group: string;
  readonly ttlMs: number;
  readonly keepMs: number;
  readonly deadline: number;
  readonly olderClaimsBefore: number;
  readonly onReceiptFailure: (error: unknown) => void;
}

interface SeenReceipt {
  readonly slots: Promise<Uint8Array>;
  readonly sealed: boolean;
}

export function claimKey(group: string, bizId: string, identity?: string): string {
  return digest(JSON.stringify(identity === undefined ? [group, bizId] : [group, bizId, identity]));
}

export const readableBizId = (bizId: string): string => bizId.slice(0, READABLE_BIZ_ID_LENGTH).toWellFormed();

/** A record from a line has a claim of its own, even under dedup by position. */
const isPositioned = (claimant: Claimant): claimant is Claimant & { position: RecordPosition } =>
  claimant.position !== undefined && claimant.ticket === undefined;

/** One invocation's side of the dedup protocol. */
export class RunClaims {
  readonly receipt: RunReceipt;
  readonly #options: RunOptions;
  // Not Lambda's request id, which a retry can reuse.
  readonly #run = randomUUID();
  readonly #leaseUntil: number;
  readonly #expiresAt: number;
  readonly #forgetAt: number | undefined;
  readonly #requests = pLimit(REQUESTS_AT_ONCE);
  /** By key: the request that will tell what is stored, and then what it told. */
  readonly #lookups = new Map<string, Promise<void>>();
  readonly #known = new Map<string, Claim | Error>();
  /** The keys whose claims are only part of a pack. */
  readonly #packed = new Set<string>();
  readonly #receipts = new Map<string, SeenReceipt>();
  #mayHoldClaims = false;
  #closed = false;

  constructor(options: RunOptions) {
    const { store, clock, deadline, ttlMs, keepMs } = options;
    this.#options = options;
    // guard: lease-margin
    this.#leaseUntil = deadline + LEASE_MARGIN_MS;
    // An expired claim is anyone's, so it must never expire while its handler could still be running.
    this.#expiresAt = Math.ceil(Math.max(clock.now() + keepMs, this.#leaseUntil) / 1000) * 1000;
    this.#forgetAt = ttlMs < keepMs ? clock.now() + ttlMs : undefined;
    const expiresAt = this.#expiresAt + RECEIPT_OUTLIVES_CLAIMS_MS;
    this.receipt = new RunReceipt({
      store,
      clock,
      run: this.#run,
      expiresAt,
      onFailure: options.onReceiptFailure,
    });
  }

  /**
   * Starts claiming for each claimant, in the given order. Their keys must be distinct. A refused insert is billed
   * as a write and needs a read as well, so a batch that may be a redelivery first looks whether it is one.
   */
  claimAhead(claimants: readonly Claimant[], slots: number, mayBeRedelivery: boolean): void {
    this.receipt.open(slots);
    let isRedelivery: Promise<boolean> | undefined;
    this.#claimByPosition(claimants.filter(isPositioned));
    const others = claimants.filter((claimant) => !isPositioned(claimant));
    for (const some of chunks(others, MAX_CLAIMS_PER_CALL)) {
      const claims = some.map((each) => this.#claimFor(each));
      const insert = (): Promise<void> => this.#requests(() => this.#insertUnknown(claims));
      const readFirst = (): Promise<boolean> => this.#requests(() => this.#readFirst(claims));
      let lookup: Promise<void>;
      if (!mayBeRedelivery) lookup = insert();
      else if (isRedelivery) lookup = isRedelivery.then((is) => is && readFirst()).then(insert);
      else lookup = (isRedelivery = readFirst()).then(insert);
      for (const { key } of claims) this.#lookups.set(key, lookup);
    }
  }

  /** Its claim, if this run is already known to have won it. */
  wonBy({ key, slot }: Claimant): Claim | undefined {
    const seen = this.#known.get(key);
    return !(seen instanceof Error) && seen?.run === this.#run && seen.slot === slot ? seen : undefined;
  }

  /** Rejects if DynamoDB did not tell enough to decide. */
  async decide(claimant: Claimant): Promise<Decision> {
    if (!this.#known.has(claimant.key)) await this.#lookups.get(claimant.key);
    const seen = this.#known.get(claimant.key);
    if (seen instanceof Error) throw seen;
    if (seen === undefined) return { kind: 'held' };
    if (this.wonBy(claimant)) return { kind: 'mine', claim: seen };

    const wanted = this.#claimFor(claimant);
    for (let seal = false; ; seal = true) {
      const slot = await this.#slotOf(seen, seal);
      const decision = decide(wanted, seen, slot, this.#options.clock.now());
      if (decision.kind !== 'seal') return decision;
    }
  }

  /** False if someone else changed the claim first. */
  async replace(seen: Claim, claim: Claim): Promise<boolean> {
    this.#mayHoldClaims = true;
    const replaced = await replaceClaim(this.#options.store, seen, claim, !this.#packed.has(seen.key));
    if (replaced) this.remember(claim);
    return replaced;
  }

  /**
   * Stores a claim by position as an item of its own, which a transaction's condition needs. False if another run has
   * taken it.
   */
  async unpack(claim: Claim): Promise<boolean> {
    return !this.#packed.has(claim.key) || this.replace(claim, claim);
  }

  /** Keeps a done claim from expiring while Lambda still delivers its record, as behind a long throttle. */
  async renew(seen: Claim): Promise<void> {
    const { clock, keepMs } = this.#options;
    if (seen.expiresAt - clock.now() > keepMs / 2) return;
    // Done in the claim itself, as its receipt will expire first.
    const renewed = {
      ...seen,
      done: true,
      expiresAt: this.#expiresAt,
      forgetAt: seen.forgetAt ?? this.#forgetAt,
    };
    await this.replace(seen, renewed);
  }

  /** For a settled record from a line. If its claim was still kept for a long wait, it now expires with its receipt. */
  async expireAsUsual(key: string, ticket: string): Promise<void> {
    const seen = this.#known.get(key);
    if (seen instanceof Error || seen?.ticket !== ticket) return;
    if (seen.expiresAt > this.#expiresAt + RECEIPT_OUTLIVES_CLAIMS_MS)
      await this.replace(seen, { ...seen, expiresAt: this.#expiresAt });
  }

  /** Notes a claim that this run has just stored. */
  remember(claim: Claim): void {
    this.#packed.delete(claim.key);
    this.#known.set(claim.key, claim);
  }

  /** Any claim as it is now, in the batch or not, unless it has expired. */
  async read(key: string): Promise<{ claim: Claim; state: SlotState } | undefined> {
    const { store, clock } = this.#options;
    const [claim] = await store.read([key]);
    if (!claim || claim.expiresAt <= clock.now()) return undefined;
    return { claim, state: (await this.#slotOf(claim, false)).state };
  }

  /** True once the batch may be acknowledged. An insert that lands later finds its slot released. */
  async close(stillRunning: ReadonlySet<number>): Promise<boolean> {
    this.#closed = true;
    if (this.#mayHoldClaims) return this.receipt.close(stillRunning, this.#options.deadline);
    this.receipt.discard();
    return true;
  }

  #claimByPosition(claimants: readonly (Claimant & { position: RecordPosition })[]): void {
    if (claimants.length === 0) return;
    this.#mayHoldClaims = true;
    const holder = { run: this.#run, leaseUntil: this.#leaseUntil, expiresAt: this.#expiresAt };
    for (const { records, found } of claimByPosition({ ...this.#options, holder }, claimants)) {
      const lookup = found.then(
        async (claims) => {
          for (const [key, { claim, isStored }] of claims) {
            this.#known.set(key, claim);
            if (!isStored) this.#packed.add(key);
          }
          // The rest need claims of their own: replays, and a second record at one offset, as in a hand-made event.
          if (claims.size === records.length) return;
          for (const some of chunks(records, MAX_CLAIMS_PER_CALL))
            await this.#insertUnknown(some.map((each) => this.#claimFor(each)));
        },
        (cause: unknown) => {
          const error = new Error('The claims could not be made.', { cause });
          for (const { key } of records) this.#known.set(key, error);
        },
      );
      for (const { key } of records) this.#lookups.set(key, lookup);
    }
  }

  /** True if any of the claims is stored. It only saves work, so a failure is left to the insert. */
  async #readFirst(claims: readonly Claim[]): Promise<boolean> {
    if (this.#closed) return false;
    const stored = await this.#options.store.read(claims.map(({ key }) => key)).catch(() => []);
    for (const claim of stored) this.#known.set(claim.key, claim);
    return stored.length > 0;
  }

  async #insertUnknown(wanted: readonly Claim[]): Promise<void> {
    const claims = wanted.filter(({ key }) => !this.#known.has(key));
    if (this.#closed || claims.length === 0) return;
    this.#mayHoldClaims = true;
    const { store } = this.#options;
    const unsure: string[] = [];
    try {
      const results = await store.insert(claims);
      for (const [index, claim] of claims.entries()) {
        const result = results[index];
        // guard: uncertain-insert
        if (result !== 'inserted') unsure.push(claim.key);
        else this.#known.set(claim.key, claim);
      }
      if (unsure.length === 0) return;
      for (const claim of await store.read(unsure)) this.#known.set(claim.key, claim);
      for (const [index, { key }] of claims.entries()) {
        const result = results[index];
        if (result instanceof Error && !this.#known.has(key)) this.#known.set(key, result);
      }
    } catch (cause) {
      const error = new Error('The claims could not be read.', { cause });
      for (const { key } of claims) if (!this.#known.has(key)) this.#known.set(key, error);
    }
  }

  async #slotOf(claim: Claim, seal: boolean): Promise<{ state: SlotState; sealed: boolean }> {
    const own = stateInClaim(claim);
    if (own) return { state: own, sealed: true };
    if (claim.run === this.#run) return { state: this.receipt.state(claim.slot), sealed: true };
    const { slots, sealed } = this.#receiptOf(claim, seal);
    return { state: getSlot(await slots, claim.slot), sealed };
  }

  /** One read for each earlier run, however many of its claims this batch meets. */
  #receiptOf({ run, expiresAt }: Claim, seal: boolean): SeenReceipt {
    const { store } = this.#options;
    let receipt = this.#receipts.get(run);
    if (!receipt || (seal && !receipt.sealed)) {
      const slots = seal ? store.seal(run, expiresAt + RECEIPT_OUTLIVES_CLAIMS_MS) : store.readSlots(run);
      receipt = { slots, sealed: seal };
      this.#receipts.set(run, receipt);
    }
    return receipt;
  }

  #claimFor({ key, bizId, slot, fingerprint, stamp, ticket }: Claimant): Claim {
    return {
      key,
      group: this.#options.group,
      bizId: readableBizId(bizId),
      run: this.#run,
      slot,
      leaseUntil: this.#leaseUntil,
      fingerprint,
      stamp,
      crashes: 0,
      done: false,
      expiresAt: this.#expiresAt,
      forgetAt: this.#forgetAt,
      ticket,
    };
  }
}
