import type { Claim } from './claim-store.ts';
import type { OutgoingRecord } from './log.ts';

/** The dead letter that stops a line. */
export interface Hold {
  /** `topic/partition/offset/timestamp` of the letter's first record, which its replays keep. */
  readonly origin: string;
  readonly replays: number;
  readonly claimKey: string;
  /** The `run#slot` that had the claim when the hold was written. */
  readonly holder: string;
  readonly since: number;
}

/** What a line's first record threw when it last ran. */
export interface LastFailure {
  readonly kind: 'failed' | 'backpressure';
  /** Redacted, and cut short. */
  readonly error: string;
}

/** What says when a line's first record may run. Only whoever handles that record changes it. */
export interface Front {
  /** Rises with each change. */
  readonly turn: number;
  /** The index of the first entry. It can fall below 0. */
  readonly first: number;
  /** The `turn` in which a replay last took its letter's place, and so an index that another record has had. */
  readonly refilledIn?: number | undefined;
  readonly dueAt?: number | undefined;
  /** Why it waits until `dueAt`. Without one it waits to keep its key's order, and nothing may shorten that. */
  readonly lastFailure?: LastFailure | undefined;
  readonly hold?: Hold | undefined;
}

/** The records of one key that have left their partition, in order. Times are epoch milliseconds. */
export interface Line {
  /** 32 hex digits. */
  readonly id: string;
  /** Tells this line from the key's earlier and later ones. */
  readonly epoch: string;
  readonly openedAt: number;
  /** The start of the key as text, for operators to read. Absent for a record that waits by itself. */
  readonly key?: string | undefined;
  readonly front: Front;
  /** The index that the next entry will get. */
  readonly next: number;
}

/** A record in a line. It stays until it is done or dead-lettered, and never expires. */
export interface LineEntry {
  readonly index: number;
  /** Its claim has this too, so that no other copy runs in its place. */
  readonly ticket: string;
  readonly claim: Pick<Claim, 'key' | 'bizId' | 'fingerprint'>;
  /** With the trailer of a retry, which says where it came from. */
  readonly record: OutgoingRecord;
}

interface WriteParts {
  /** As last read. Every kind but `open` needs the stored line to have its `epoch`. */
  readonly line: Line;
  /** Stores `next`, and needs the stored claim to have the `run` and `slot` of `held` and not to be done. */
  readonly claim?: { readonly held: Claim; readonly next: Claim };
  /** Replaces any entry at its index. */
  readonly entry?: LineEntry;
}

export type LineWrite = WriteParts &
  /** Needs the line to be absent. */
  (
    | { readonly kind: 'open' }
    /** Needs the same `next`, and adds one to it. */
    | { readonly kind: 'append' }
    /** Needs the same `turn`. */
    | { readonly kind: 'move'; readonly front: Front }
    /** Needs the same `turn` and `next`, and deletes the line. */
    | { readonly kind: 'close' }
  );

/**
 * Reads are strongly consistent, and take any number of distinct keys. A call that rejects may still take effect.
 *
 * Each group has a directory of its lines: pages of names, and a version for each page that was ever written.
 */
export interface WaitingStore {
  /** Requests sent so far, retries included. */
  readonly requests: number;
  /** By page. */
  readVersions(group: string): Promise<Map<string, number>>;
  /** The names on these pages. */
  readPages(group: string, pages: readonly string[]): Promise<string[]>;
  /** Adds the name, and then raises the page's version. */
  list(group: string, page: string, name: string): Promise<void>;
  /** Removes the name, and then raises the page's version. */
  unlist(group: string, page: string, name: string): Promise<void>;

  /** Absent lines are left out. */
  readLines(ids: readonly string[]): Promise<Line[]>;
  /** All of it in one transaction. False if one of its conditions fails. */
  write(change: LineWrite): Promise<boolean>;
  /**
   * The entries from the index `from` up to `to`, but for those that have been removed. It stops early once it has
   * `maxBytes`, and says at which index.
   */
  readEntries(line: Line, from: number, to: number, maxBytes: number): Promise<EntryPage>;
  /** Does nothing if another entry has taken the index. */
  removeEntry(line: Line, entry: LineEntry): Promise<void>;
}

export interface EntryPage {
  readonly entries: readonly LineEntry[];
  readonly end: number;
}
