// Dedup by position: the claims of many records, packed into one item. It does no I/O.
import { getOrAdd, groupBy } from '../collections.ts';
import { digest } from '../hash.ts';
import type { Claim, Pack } from '../ports/claim-store.ts';
import type { LogRecord } from '../ports/log.ts';
import { RELEASED_RUN, type SlotState } from './slots.ts';

/** A block stays near the 1 KB of one write unit. Stored blocks depend on this staying as it is. */
const BLOCK_OFFSETS = 256;
/** The `run` of records that are all done. */
export const DONE_RUN = 'done';
const MARK_LENGTH = 2;

export type RecordPosition = Pick<LogRecord, 'topic' | 'partition' | 'offset' | 'timestamp'>;

/** A record that is deduplicated by its position. */
export interface Positioned extends Pick<Claim, 'key' | 'bizId' | 'fingerprint'> {
  readonly position: RecordPosition;
}

/** One record of a pack. */
interface Member {
  readonly offset: number;
  readonly slot: number;
  readonly mark: string;
}

/** By the key of their block. */
export function byBlock<Item extends Positioned>(
  group: string,
  records: readonly Item[],
): Map<string, Item[]> {
  const blocks = groupBy(
    records,
    ({ position: { topic, partition, offset } }) =>
      `${topic}/${partition}/${Math.floor(offset / BLOCK_OFFSETS)}`,
  );
  return new Map([...blocks].map(([name, some]) => [digest(`${group}/${name}`), some]));
}

/** The key hashes the position and the timestamp, so its start shows when a recreated topic has reused an offset. */
const markOf = (key: string): string => key.slice(0, MARK_LENGTH);

export function packOf(
  records: readonly (Positioned & Pick<Claim, 'slot'>)[],
  holder: Pick<Pack, 'run' | 'leaseUntil' | 'expiresAt'>,
): Pack {
  const times = records.map(({ position }) => position.timestamp);
  const members = records.map(({ position: { offset }, slot, key }) => ({ offset, slot, mark: markOf(key) }));
  return { ...holder, from: Math.min(...times), to: Math.max(...times), ...listing(members) };
}

function listing(members: readonly Member[]): Pick<Pack, 'ranges' | 'marks'> {
  const sorted = members.toSorted((a, b) => a.offset - b.offset);
  const ranges: [offset: number, slot: number, count: number][] = [];
  for (const { offset, slot } of sorted) {
    const last = ranges.at(-1);
    if (last && offset === last[0] + last[2] && slot === last[1] + last[2]) last[2]++;
    else ranges.push([offset, slot, 1]);
  }
  return { ranges, marks: sorted.map(({ mark }) => mark).join('') };
}

function membersOf({ ranges, marks }: Pack): Member[] {
  const members: Member[] = [];
  for (const [offset, slot, count] of ranges) {
    for (let step = 0; step < count; step++) {
      const at = members.length * MARK_LENGTH;
      members.push({ offset: offset + step, slot: slot + step, mark: marks.slice(at, at + MARK_LENGTH) });
    }
  }
  return members;
}

/**
 * By key, the claim that the first pack with each record stands for. A claim that is stored under its own key overrules
 * it. A pack that disagrees with any of the records is of a topic that has since been recreated.
 */
export function claimsIn(
  group: string,
  packs: readonly Pack[],
  records: readonly Positioned[],
): Map<string, Claim> {
  const claims = new Map<string, Claim>();
  for (const pack of packs) {
    if (claims.size === records.length) break;
    const { run, leaseUntil, expiresAt, from, to } = pack;
    const members = new Map(membersOf(pack).map((member) => [member.offset, member]));
    const shared = records.filter(({ position }) => members.has(position.offset));
    const isSame = ({ key, position: { offset, timestamp } }: Positioned): boolean =>
      timestamp >= from && timestamp <= to && members.get(offset)?.mark === markOf(key);
    // guard: recreated-topic
    if (!shared.every(isSame)) continue;
    const done = run === DONE_RUN;
    for (const { key, bizId, fingerprint, position } of shared) {
      if (claims.has(key)) continue;
      const { slot } = members.get(position.offset)!;
      const stamp = position.timestamp;
      claims.set(key, {
        key,
        group,
        bizId,
        run,
        slot,
        leaseUntil,
        fingerprint,
        stamp,
        crashes: 0,
        done,
        expiresAt,
      });
    }
  }
  return claims;
}

/** Whether only a run's receipt can tell what became of its records. */
export const hasHolder = ({ run }: Pack): boolean => run !== DONE_RUN && run !== RELEASED_RUN;

interface Merged extends Pick<Pack, 'from' | 'to' | 'expiresAt'> {
  readonly done: Member[];
  readonly released: Member[];
  readonly lastOffset: number;
}

/**
 * The same claims in fewer packs: those whose records all have an outcome are merged. A dead record counts as
 * released, as it has a claim of its own.
 */
export function merged(packs: readonly Pack[], stateOf: (run: string, slot: number) => SlotState): Pack[] {
  const groups: Merged[] = [];
  const open: Pack[] = [];
  const seen = new Map<string, Pack[]>();
  const latestFrom = new Map<number, number>();
  for (const pack of packs)
    for (const { offset } of membersOf(pack))
      latestFrom.set(offset, Math.max(pack.from, latestFrom.get(offset) ?? -Infinity));
  for (const pack of packs) {
    // One mark in 256 is the same in a recreated topic, so only a pack whose times overlap can have the same record.
    const overlaps = ({ from, to }: Pack): boolean => from <= pack.to && pack.from <= to;
    const members = membersOf(pack).filter(({ offset, mark }) => !seen.get(offset + mark)?.some(overlaps));
    for (const { offset, mark } of members) getOrAdd(seen, offset + mark, () => []).push(pack);
    const states = members.map(({ slot }) =>
      hasHolder(pack) ? stateOf(pack.run, slot) : pack.run === DONE_RUN ? 'done' : 'released',
    );
    if (states.includes('none')) open.push(pack);
    if (states.includes('none') || members.length === 0) continue;

    // Offsets that start again may be a recreated topic's, whose times must not widen those of the old one.
    const last = groups.at(-1);
    const isNext =
      last && (members[0]!.offset > last.lastOffset || (pack.from === last.from && pack.to === last.to));
    const { from, to, expiresAt, done, released, lastOffset } = isNext
      ? groups.pop()!
      : { ...pack, done: [] as Member[], released: [] as Member[], lastOffset: 0 };
    for (const [index, member] of members.entries())
      (states[index] === 'done' ? done : released).push({ ...member, slot: member.offset % BLOCK_OFFSETS });
    // A later record at one of its offsets shows that this pack is of the old topic, even if that record's is open.
    const isOld = members.some(({ offset }) => latestFrom.get(offset)! > pack.to);
    groups.push({
      from: Math.min(from, pack.from),
      to: Math.max(to, pack.to),
      expiresAt: Math.max(expiresAt, pack.expiresAt),
      done,
      released,
      lastOffset: isOld ? Infinity : Math.max(lastOffset, members.at(-1)!.offset),
    });
  }
  const settled = groups.flatMap(({ from, to, expiresAt, done, released }) =>
    [
      { run: DONE_RUN, ...listing(done) },
      { run: RELEASED_RUN, ...listing(released) },
    ].map((part) => ({ ...part, leaseUntil: 0, from, to, expiresAt })),
  );
  return [...settled.filter(({ ranges }) => ranges.length > 0), ...open];
}
