import pLimit from 'p-limit';
import { REQUESTS_AT_ONCE, type RunClaims } from '../claims/run-claims.ts';
import { settleAll } from '../collections.ts';
import { writeWaiting, type Original } from '../dead-letters/format.ts';
import { LEASE_MARGIN_MS } from '../define/timing.ts';
import type { Claim } from '../ports/claim-store.ts';
import type { Clock } from '../ports/clock.ts';
import type { Front, Hold, Line, LineEntry, LineWrite, LastFailure, WaitingStore } from '../ports/waiting.ts';
import { TRUST_MS, type Directory } from './directory.ts';
import { newTicket } from './names.ts';
import { originOf } from '../define/message.ts';

/** The claim of a record that waits must outlast any wait, or a later copy could take the record's place. */
const WAITING_CLAIM_KEPT_S = 5 * 365 * 24 * 3_600;
const OVERDUE_MS = 10 * 60_000;
const READABLE_KEY_BYTES = 128;

export interface LineServices {
  readonly store: WaitingStore;
  readonly directory: Directory;
  readonly claims: RunClaims;
  readonly clock: Clock;
  /** True once the invocation's outcomes are final. */
  readonly hasEnded: () => boolean;
}

/** A record whose claim this invocation holds. */
export interface Claimed {
  readonly claim: Claim;
  readonly original: Original;
  /** Set if it was read from a line. */
  readonly entry: LineEntry | undefined;
}

export interface Wait {
  readonly delayMs: number;
  readonly lastFailure?: LastFailure | undefined;
}

type Stored = Required<Pick<WriteParts, 'claim' | 'entry'>>;
type WriteParts = Pick<LineWrite, 'claim' | 'entry'>;

/**
 * One line, as one invocation knows and changes it. The line need not exist. A change gives false if another
 * invocation got to the line or the claim first, and rejects if its result is unknown.
 */
export class LineHandle {
  readonly id: string;
  line: Line | undefined;
  /** This invocation must send the line's next signal before it acknowledges. */
  owesSignal = false;
  /** When every process will know of the line. */
  knownAt = -Infinity;
  /** Its first record has been deferred or dead-lettered, so the entries that were read stay where they are. */
  isStopped = false;
  /** Another invocation has moved the front since the entries were read. */
  isOvertaken = false;
  /** The wait at its front is one of `retryLater`. */
  isStatedDelay = false;
  readonly #services: LineServices;
  #finished: LineEntry[] = [];
  /** Where the front belongs, if that is past where it is stored. */
  #first: number | undefined;

  constructor(services: LineServices, id: string) {
    this.#services = services;
    this.id = id;
  }

  get hold(): Hold | undefined {
    return this.line?.front.hold;
  }

  /** Whether the line waits for this record's dead letter. A producer's later copy stands in for a replay. */
  isHeldFor(original: Original, claimKey: string | undefined): boolean {
    const { hold } = this;
    return hold !== undefined && (hold.claimKey === claimKey || hold.origin === originOf(original.record));
  }

  see(line: Line | undefined): void {
    const before = this.line;
    this.line = line;
    if (before && (before.epoch !== line?.epoch || before.front.turn !== line.front.turn)) {
      this.isOvertaken = true;
      this.#first = undefined;
    }
    if (line?.key === undefined || line.epoch === before?.epoch) return;
    // The process that opened the line may have died before it had waited TRUST_MS, so this one waits too. The margin
    // is for that process's clock.
    const now = this.#services.clock.now();
    // guard: trust-wait-for-opener
    if (now < line.openedAt + TRUST_MS + LEASE_MARGIN_MS) this.knownAt = now + TRUST_MS;
  }

  async reread(): Promise<void> {
    this.see((await this.#services.store.readLines([this.id]))[0]);
  }

  /** Opens the line with this record, which may run after the wait. `key` is null if it waits by itself. */
  open(record: Claimed, key: Buffer | null, { delayMs, lastFailure }: Wait): Promise<boolean> {
    return this.#open(key, (now) => ({ dueAt: now + delayMs, lastFailure }), this.#stored(record, 0));
  }

  /** Stores the record behind all the others. */
  append(record: Claimed): Promise<boolean> {
    const line = this.line!;
    // Its signal may have been lost, as in a failover.
    if ((line.front.dueAt ?? Infinity) < this.#services.clock.now() - OVERDUE_MS) this.owesSignal = true;
    const change = { kind: 'append', line, ...this.#stored(record, line.next) } as const;
    return this.#write(change, { ...line, next: line.next + 1 });
  }

  /** Lets the record at the front wait there: an entry stays, and a replay takes its letter's place. */
  postpone(record: Claimed, { delayMs, lastFailure }: Wait): Promise<boolean> {
    this.isStopped = true;
    const front = { dueAt: this.#services.clock.now() + delayMs, lastFailure, hold: undefined };
    const { claim, entry } = record;
    // Another copy has had the claim, so this entry was settled once. It gets a new ticket, as its removal may yet land.
    if (entry && claim.ticket !== entry.ticket)
      return this.#moveFront(front, this.#stored(record, entry.index));
    // The claim's failures go into the same write, so that a crash cannot use up a delay that never took place.
    if (entry) return this.#moveFront(front, { claim: { held: claim, next: claim } });
    const first = (this.#first ?? this.line!.front.first) - 1;
    return this.#moveFront(
      { ...front, first, refilledIn: this.line!.front.turn + 1 },
      this.#stored(record, first),
    );
  }

  /**
   * Holds the key for this record's dead letter. The write needs this run to have the claim, so a delayed one cannot
   * land after another invocation has rerun the record and succeeded.
   */
  holdFor({ claim, original, entry }: Claimed): Promise<boolean> {
    this.isStopped = true;
    // Move the front to this entry. A crash can leave removed entries before it, and a held line is read only at its
    // front.
    // guard: hold-at-front
    if (entry) this.skipTo(entry.index);
    const hold: Hold = {
      origin: originOf(original.record),
      replays: original.replays,
      claimKey: claim.key,
      holder: holderOf(claim),
      since: this.hold?.since ?? this.#services.clock.now(),
    };
    // guard: hold-needs-claim
    const parts = { claim: { held: claim, next: claim } };
    return this.line
      ? this.#moveFront({ hold }, parts)
      : this.#open(original.record.key, () => ({ hold }), parts);
  }

  release(): Promise<boolean> {
    return this.#moveFront({ hold: undefined });
  }

  /** Notes that an entry is settled. It leaves the store with the next change of the front. */
  pass(entry: LineEntry): void {
    if (this.#services.hasEnded()) return;
    this.#finished.push(entry);
    this.skipTo(entry.index + 1);
  }

  /** Whether this invocation has just settled the entry before this one, with no hold in the way. */
  hasReached({ index }: LineEntry): boolean {
    return this.#first === index && !this.hold;
  }

  /** For entries that are gone, as only settled ones are removed. */
  skipTo(index: number): void {
    if (!this.isOvertaken) this.#first = index;
  }

  /** Moves the front past the settled entries. */
  async advance(): Promise<boolean> {
    if (this.#first !== undefined) return this.#moveFront({});
    await this.#removeFinished();
    return true;
  }

  async #open(
    key: Buffer | null,
    frontAt: (now: number) => Partial<Front>,
    parts: WriteParts,
  ): Promise<boolean> {
    const { directory, clock } = this.#services;
    const epoch = await directory.add(this.id);
    const openedAt = clock.now();
    const line: Line = {
      id: this.id,
      epoch,
      openedAt,
      key: key?.subarray(0, READABLE_KEY_BYTES).toString(),
      front: { turn: 0, first: 0, ...frontAt(openedAt) },
      next: parts.entry ? 1 : 0,
    };
    if (!(await this.#write({ kind: 'open', line, ...parts }, line))) return false;
    this.owesSignal = true;
    if (key) this.knownAt = openedAt + TRUST_MS;
    return true;
  }

  async #moveFront(changes: Partial<Front>, parts: WriteParts = {}): Promise<boolean> {
    await this.#removeFinished();
    this.owesSignal = true;
    const line = this.line!;
    const { turn, first, refilledIn, hold } = line.front;
    const front: Front = { turn: turn + 1, first: this.#first ?? first, refilledIn, hold, ...changes };
    this.#first = undefined;
    if (!front.hold && front.first >= line.next) {
      if (await this.#write({ kind: 'close', line }, undefined)) {
        await this.#services.directory.remove(line);
        return true;
      }
      // Most likely a record has joined. If the front has moved instead, this write fails too.
    }
    return this.#write({ kind: 'move', line, front, ...parts }, { ...line, front });
  }

  /** Before the front moves past them, as nothing would find them afterwards. */
  async #removeFinished(): Promise<void> {
    const { line } = this;
    const finished = [...this.#finished];
    if (finished.length === 0 || !line) return;
    await this.#saveOutcomes();
    const limit = pLimit(REQUESTS_AT_ONCE);
    const remove = async (entry: LineEntry): Promise<void> => {
      await this.#services.claims.expireAsUsual(entry.claim.key, entry.ticket);
      await this.#services.store.removeEntry(line, entry);
    };
    await settleAll(finished.map((entry) => limit(remove, entry)));
    // Only now, so that the next change tries again if that has failed.
    this.#finished.splice(0, finished.length);
  }

  async #write(change: LineWrite, result: Line | undefined): Promise<boolean> {
    await this.#saveOutcomes();
    if (change.claim && !(await this.#services.claims.unpack(change.claim.held))) return false;
    if (!(await this.#services.store.write(change))) return false;
    this.line = result;
    if (change.claim) this.#services.claims.remember(change.claim.next);
    return true;
  }

  /**
   * Call it before any change to a line. If the change were stored and the key's earlier outcomes were not, a crash
   * would lose those records or rerun them out of order.
   */
  async #saveOutcomes(): Promise<void> {
    const { claims, hasEnded } = this.#services;
    // guard: receipt-before-line
    if (!(await claims.receipt.saveOutcomes())) throw new Error('DynamoDB did not confirm the receipt.');
    if (hasEnded()) throw new Error('The invocation ended before a line could be changed.');
  }

  #stored({ claim, original }: Claimed, index: number): Stored {
    const ticket = newTicket(this.id);
    const now = this.#services.clock.now();
    // guard: waiting-claim-kept
    const expiresAt = Math.max(claim.expiresAt, waitingExpiry(now));
    const { key, bizId, fingerprint, stamp } = claim;
    return {
      // The ticket becomes the claim's holder. If this write is delayed and another invocation takes the claim over,
      // one of the two then fails its condition.
      claim: { held: claim, next: { ...claim, run: ticket, ticket, crashes: 0, expiresAt } },
      entry: {
        index,
        ticket,
        claim: { key, bizId, fingerprint },
        record: writeWaiting(original, stamp, now),
      },
    };
  }
}

const waitingExpiry = (now: number): number => (Math.ceil(now / 1000) + WAITING_CLAIM_KEPT_S) * 1000;

export const holderOf = ({ run, slot }: Claim): string => `${run}#${slot}`;
