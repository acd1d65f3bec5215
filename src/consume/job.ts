import type { Claimant } from '../claims/run-claims.ts';
import type { Failure } from '../dead-letters/format.ts';
import type { ConsumerDefinition, HandlerContext } from '../define/consumer.ts';
import { laneOf } from '../define/names.ts';
import { decode, type Decoded } from '../decode/decode.ts';
import { PRIORITIES, type Message } from '../define/message.ts';
import { Rejection } from '../rejection.ts';
import { DecodeTimeLimit } from '../decode/time-limit.ts';
import { readInbox } from '../inbox/access.ts';
import type { Claim } from '../ports/claim-store.ts';
import type { InboxRow } from '../ports/commit.ts';
import type { LogRecord } from '../ports/log.ts';
import type { RecordReport } from '../ports/reporter.ts';
import type { LineHandle } from '../waiting/line.ts';
import { keyLineId } from '../waiting/names.ts';
import type { Task } from './admission/scheduler.ts';
import type { Arrival } from './batch.ts';
import type { Ending } from './execute/failure.ts';
import {
  identityOf,
  inboxIdOf,
  isResent,
  ownKeyOf,
  REJECTED,
  rejectedIdentity,
  stampOf,
} from './identity.ts';
import type { Run } from './run.ts';
import { isTyped, underUntypedClaims } from './untyped-claims.ts';

export interface Fault extends Omit<Failure, 'stamp'> {
  /** What the log may say. `error`, which goes into the dead letter, can quote the payload. */
  readonly logged: string;
  readonly stack?: string | undefined;
}

export type Handler = (context: HandlerContext, job: Job) => unknown;

/** One record on its way through an invocation. */
export interface Job extends Task, Arrival {
  readonly bizId: string | undefined;
  readonly message: Message | undefined;
  /** The consumer does not take its type. */
  readonly isIgnored: boolean;
  /** Undefined if the record needs no claim, or could not be decoded just now. */
  readonly claimant: Claimant | undefined;
  /** With a `transaction`: what its row in the inbox goes by. */
  readonly inboxId: Pick<InboxRow, 'key' | 'fingerprint'> | undefined;
  /** Set if it turned out to be a repeat after it had won its claim, and so did not run. */
  repeat: 'duplicate' | 'conflict' | 'skipped-conflict' | undefined;
  /** The handler, or why the record is bound for the dead-letter topic without it. */
  readonly work: Handler | Fault | undefined;
  /** Set once this invocation has the claim, and the record is next of its key. */
  claim: Claim | undefined;
  /** The line whose first record it is, if there is one. */
  leads: LineHandle | undefined;
  /** Of this delivery, from 1. */
  attempt: number;
  /** How often a handler has been given it. */
  calls: number;
  /** How a call of `handleBatch` ended for it. Its next turn acts on that. */
  ending: Ending | undefined;
  /** Of the attempt before, while the next one waits to start. */
  fault: Fault | undefined;
  /** If it is handed back: when it may run again. */
  againAt: number | undefined;
  /** Undefined for a record that stays in its line without a turn. */
  outcome: RecordReport['outcome'] | undefined;
  reason: RecordReport['reason'];
}

const NO_TOMBSTONE_HANDLER = new Rejection(
  'tombstone',
  'The record has no value, and the consumer has no onTombstone.',
);

/** Decodes the records side by side, and gives up on a codec or schema that never ends. */
export async function toJobs(run: Run, arrivals: readonly Arrival[]): Promise<Job[]> {
  const { consumer, runtime, log } = run;
  const limit = new DecodeTimeLimit(runtime.clock);
  let decodeds = await Promise.all(
    arrivals.map(({ original }) => decode(consumer.topic, original.record, limit, consumer.takes)),
  );
  limit.end();
  for (const decoded of decodeds)
    if (decoded.kind === 'unavailable') log.unavailable('Schema', decoded.error);
  if (decodeds.some(isTyped)) decodeds = await underEarlierClaims(run, decodeds);
  const jobs = arrivals.map((arrival, slot) => {
    const decoded = decodeds[slot]!;
    const work = workOf(consumer, decoded);
    const claimant = claimantOf(consumer, arrival, decoded, typeof work === 'function', slot);
    return toJob(consumer, arrival, decoded, claimant, work);
  });
  const conflicts = jobs.filter(
    ({ claimant, original, from, work }) =>
      original.wasConflict && claimant && !from && typeof work === 'function',
  );
  await Promise.all(
    conflicts.map(async (job) => {
      const { slot } = job.claimant!;
      jobs[slot] = toJob(consumer, job, decodeds[slot]!, await unlessResent(run, job.claimant!), job.work);
    }),
  );
  return jobs;
}

async function underEarlierClaims(
  { consumer, runtime, budget, log }: Run,
  decodeds: Decoded[],
): Promise<Decoded[]> {
  const { claims, inbox, clock } = runtime;
  const store = inbox ? { read: (keys: readonly string[]) => readInbox(inbox, clock, keys) } : claims;
  try {
    return await budget.within(underUntypedClaims(store, consumer, decodeds, clock.now()));
  } catch (error) {
    log.unavailable(inbox ? 'PostgreSQL' : 'DynamoDB', error);
    return decodeds.map((each) => (isTyped(each) ? { kind: 'unavailable', bizId: each.bizId, error } : each));
  }
}

function toJob(
  consumer: ConsumerDefinition,
  { record, original, from }: Arrival,
  decoded: Decoded,
  claimant: Job['claimant'],
  work: Job['work'],
): Job {
  const message = decoded.kind === 'message' ? decoded.message : undefined;
  const queues = claimant ? [claimant.key] : [];
  const inboxId = consumer.hasInbox ? inboxIdOf(consumer.group, original, decoded) : undefined;
  if (inboxId && inboxId.key !== claimant?.key) queues.push(inboxId.key);
  const { topic, partition, key } = original.record;
  if (consumer.ordering === 'partition') queues.push(`${topic}/${partition}`);
  // guard: key-order
  if (key !== null && keepsKeyOrder(consumer, { original, from }))
    queues.push(`${laneOf(consumer.topic, topic)}:${key.toString('latin1')}`);
  if (from) queues.push(from.line.id);
  const isIgnored = decoded.kind === 'ignored';
  // It needs no turn, and so waits for nothing. Only a record from a line, or a replay, may have a key to release.
  const isSettled = isIgnored && !from && original.replays === 0;

  return {
    record,
    original,
    from,
    bizId: decoded.bizId,
    message,
    isIgnored,
    claimant,
    inboxId,
    repeat: undefined,
    work,
    rank: PRIORITIES.indexOf(message?.priority ?? 'normal'),
    queues,
    claim: undefined,
    leads: undefined,
    attempt: 1,
    calls: 0,
    ending: undefined,
    fault: undefined,
    againAt: undefined,
    // These stand if the record never gets a turn.
    outcome: isSettled ? 'ignored' : 'handed-back',
    reason: isSettled ? undefined : 'order',
  };
}

function workOf(consumer: ConsumerDefinition, decoded: Decoded): Job['work'] {
  const { onTombstone } = consumer;
  if (decoded.kind === 'unavailable' || decoded.kind === 'ignored') return undefined;
  if (decoded.kind === 'message') {
    const handle = consumer.handle!;
    return (context, job) =>
      job.calls++ === 0
        ? handle(decoded.message, context)
        : freshMessage(consumer, job).then((message) => handle(message, context));
  }
  if (decoded.kind === 'tombstone' && onTombstone) return (context) => onTombstone(decoded.record, context);
  const { reason, message, detail } = decoded.kind === 'rejected' ? decoded.rejection : NO_TOMBSTONE_HANDLER;
  return { reason, error: detail, logged: message, attempts: 0 };
}

function claimantOf(
  consumer: ConsumerDefinition,
  { record, original, from }: Arrival,
  decoded: Decoded,
  isHandled: boolean,
  slot: number,
): Claimant | undefined {
  if (decoded.kind === 'unavailable') return undefined;
  const stamp = stampOf(record, original);
  // A waiting record keeps the claim that it was stored with, even if a deploy has changed how ids are made. The
  // exception is a rejected record that the deploy has made valid, which now has a bizId.
  if (from && !(isHandled && from.entry.claim.fingerprint === REJECTED))
    return { ...from.entry.claim, type: decoded.type, slot, stamp, ticket: from.entry.ticket };
  if (decoded.kind === 'ignored') return undefined;
  if (!isHandled || decoded.kind === 'rejected')
    return { ...rejectedIdentity(consumer.group, original.record), slot, stamp };
  const { key, bizId, fingerprint, position } = identityOf(consumer, original, decoded);
  const ticket = from ? from.entry.ticket : original.ticket;
  return { key, bizId, type: decoded.type, fingerprint, slot, stamp, ticket, position };
}

/**
 * A replayed conflict normally runs under a claim of its own. If the producer has resent its payload, and that copy
 * has the bizId's claim, the replay must use that claim too, or the payload would run twice.
 */
async function unlessResent(
  { consumer, claims, log, budget }: Run,
  claimant: Claimant,
): Promise<Claimant | undefined> {
  const key = ownKeyOf(consumer.group, claimant);
  try {
    const found = await budget.within(claims.read(key));
    // What was a conflict before the topic had types may be none now.
    return (found ? isResent(found.claim, claimant) : claimant.type !== undefined)
      ? { ...claimant, key }
      : claimant;
  } catch (error) {
    log.unavailable('DynamoDB', error);
    return undefined;
  }
}

/** A failed attempt may have changed the payload, by taking items off a list for one. */
export async function freshMessage(consumer: ConsumerDefinition, { original }: Job): Promise<Message> {
  const decoded = await decode(consumer.topic, original.record, undefined, consumer.takes);
  if (decoded.kind === 'message') return decoded.message;
  if (decoded.kind === 'unavailable') throw decoded.error;
  throw new Error("The topic's codec and schema accepted the payload at first, and refused it on a retry.");
}

/** Without ordering, a replay must still find the key that its letter held under an earlier deploy. */
function keepsKeyOrder(
  { ordering }: ConsumerDefinition,
  { original, from }: Pick<Arrival, 'original' | 'from'>,
): boolean {
  return ordering !== 'none' || original.replays > 0 || from !== undefined;
}

/** The line that the record would wait in with the others of its key. */
export function keyLineOf(consumer: ConsumerDefinition, job: Job): string | undefined {
  return keepsKeyOrder(consumer, job) ? keyLineId(consumer, job.original.record) : undefined;
}

/** The same for every copy of a message, and in every Region. */
export const idempotencyKeyOf = ({ inboxId, claim }: Job): string => (inboxId ?? claim!).key;

/** Where reports say that it is: a record from a line has only its first position. */
export const positionOf = ({ record, original, from }: Job): LogRecord => (from ? original.record : record);

/** What every log line about a record carries. */
export function idsOf(job: Job): Record<string, string | number | undefined> {
  const { bizId, message } = job;
  const { topic, partition, offset } = positionOf(job);
  return {
    bizId: bizId?.slice(0, 256),
    msgId: message?.msgId?.slice(0, 256),
    traceId: message?.traceId?.slice(0, 256),
    topic,
    partition,
    offset,
  };
}
