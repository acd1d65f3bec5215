import type { Message } from './scenario.ts';

/**
 * A message and its payload: `m3`, or `m3'` for the same bizId with another payload. On a topic with types it is
 * `m3:Paid`. With dedup by position a second send is a message of its own, `m3#2`.
 * A copy in a Kafka transaction that will be aborted is `m3#aborted`.
 */
export type Label = string;

/** Every record carries its label in this header, so that it is known whatever millrace makes of its value. */
export const LABEL_HEADER = 'label';
/** On what a handler publishes: the number of its call. */
export const CALL_HEADER = 'call';
/** In place of a label, for a record of the retry topic that only points at a line. */
export const SIGNAL = 'signal';

export const ABORTED = '#aborted';

export const originAt = (at: { topic: string; partition: number; offset: number }): string =>
  `${at.topic}/${at.partition}/${at.offset}`;
/** A hold's origin also has its record's timestamp. */
export const withoutTime = (origin: string): string => origin.replace(/\/\d+$/, '');
export const labelOf = (message: string, variant: number): Label => message + "'".repeat(variant);
/** What dedup should go by. */
export const messageOf = (label: Label): string => label.replace("'", '');
export const bizIdOf = (label: Label): string => label.split(/[:#']/)[0]!;
export const typeOf = (label: Label): string | undefined => /:(\w+)/.exec(label)?.[1];
export const nameOf = ({ bizId, type }: Pick<Message, 'bizId' | 'type'>): string =>
  type ? `${bizId}:${type}` : bizId;

export type Excuse = 'shared' | 'behind';

export type Stream = 'source' | 'retry' | 'dead' | 'follow-ups';

export interface Stored {
  readonly label: Label;
  readonly stream: Stream;
  /** Empty, `.high` or `.low`. */
  readonly lane: string;
  readonly partition: number;
  readonly offset: number;
  readonly key: string | undefined;
  /** Of a dead letter. */
  readonly reason: string | undefined;
  readonly isGivenUp: boolean;
  /** The source record that it is, or that a letter, replay or discard is for. */
  readonly origin: string;
  readonly replays: number;
  readonly signal: 'wake' | 'discard' | 'retry' | 'give-up' | undefined;
  /** Of what a handler published. */
  readonly call: number | undefined;
}

/** What the table holds of lines. */
export interface Waiting {
  readonly lines: readonly { readonly key: string | undefined; readonly isHeld: boolean }[];
  readonly entries: readonly Label[];
}

/** What can be seen of the system from outside. `by` names a process, and `invocation` counts from 1. */
export type Fact =
  | { readonly kind: 'sending'; readonly by: string; readonly label: Label; readonly dueAt: number }
  | { readonly kind: 'accepted'; readonly by: string; readonly label: Label; readonly status: string }
  | { readonly kind: 'stored'; readonly by: string; readonly record: Stored }
  | {
      readonly kind: 'outboxed';
      readonly label: Label;
      readonly stream: Stream;
      readonly dueAt: number;
      readonly call: number | undefined;
    }
  | { readonly kind: 'lined'; readonly label: Label }
  | { readonly kind: 'held'; readonly origin: string }
  /** An operator is about to end the wait of this record, or to lift the hold for this letter. */
  | {
      readonly kind: 'ending-wait';
      readonly by: string;
      readonly verb: 'retry' | 'give-up';
      readonly label: Label;
    }
  | { readonly kind: 'releasing'; readonly by: string; readonly origin: string; readonly replays: number }
  | { readonly kind: 'letters-expired'; readonly before: number }
  | { readonly kind: 'woken'; readonly invocation: number; readonly labels: readonly Label[] }
  | { readonly kind: 'invoked'; readonly invocation: number; readonly by: string; readonly batch: Stored[] }
  | {
      readonly kind: 'started';
      readonly invocation: number;
      readonly label: Label;
      readonly call: number;
      readonly origin: string;
      readonly idempotencyKey: string;
      /** Shared by the messages of one bulk request or transaction, which take effect together as it ends. */
      readonly bulk: number | undefined;
    }
  | {
      readonly kind: 'ended';
      readonly invocation: number;
      readonly call: number;
      readonly label: Label;
      readonly failure?: string;
      /** If the failure may be another's: a call for several threw, or an earlier one of its key failed in it. */
      readonly excuse?: Excuse;
    }
  | { readonly kind: 'committed'; readonly call: number; readonly label: Label }
  | {
      readonly kind: 'receipt-confirmed';
      readonly invocation: number;
      readonly slots: Uint8Array;
      /** Those that the receipt speaks for. */
      readonly claims: readonly { readonly key: string; readonly slot: number }[];
    }
  | { readonly kind: 'answered'; readonly invocation: number; readonly acknowledged: Stored[] }
  | {
      readonly kind: 'died';
      readonly by: string;
      readonly invocation: number | undefined;
      /** The record whose handler ended the process, if one did. */
      readonly culprit: Label | undefined;
      readonly cause: string;
    }
  | {
      readonly kind: 'fault';
      readonly by: string;
      readonly invocation?: number | undefined;
      readonly what: string;
    }
  | { readonly kind: 'calm' }
  | { readonly kind: 'caught-up' }
  | ({ readonly kind: 'drained' | 'resolved' } & Waiting)
  | { readonly kind: 'expired' | 'mended' | 'finished' }
  | { readonly kind: 'stalled'; readonly what: string }
  | { readonly kind: 'note'; readonly by: string; readonly what: string };

export type Entry = Fact & { readonly time: number };

function place({ label, stream, lane, partition, offset, origin, replays, signal }: Stored): string {
  const name = signal && signal !== 'wake' ? signal : label;
  if (stream === 'source') return `${name}@${lane && `${lane.slice(1)}/`}${partition}:${offset}`;
  const of =
    (signal && signal !== 'discard') || stream === 'follow-ups' ? '' : `(${origin}, ${replays} replays)`;
  return `${name}@${stream}/${partition}:${offset}${of}`;
}

function sentence(fact: Fact, start: number): [who: string, what: string] {
  const run = 'invocation' in fact && fact.invocation !== undefined ? `run ${fact.invocation}` : undefined;
  const who = run ?? ('by' in fact ? fact.by : '');
  switch (fact.kind) {
    case 'sending':
      return [who, `sends ${fact.label}`];
    case 'accepted':
      return [who, `has ${fact.label} ${fact.status}`];
    case 'stored': {
      const { key = 'none', reason } = fact.record;
      return ['kafka', `stores ${place(fact.record)}, key ${key}, from ${who}${reason ? `: ${reason}` : ''}`];
    }
    case 'outboxed':
      return ['outbox', `holds ${fact.label} for ${fact.stream}, due at ${(fact.dueAt - start) / 1000}`];
    case 'lined':
      return ['dynamodb', `has ${fact.label} in a line`];
    case 'held':
      return ['dynamodb', `HOLDS a key for ${fact.origin}`];
    case 'ending-wait':
      return [who, `asks to ${fact.verb} ${fact.label}`];
    case 'releasing':
      return [who, `releases the key held for ${fact.origin}, ${fact.replays} replays`];
    case 'letters-expired':
      return ['', `--- the letters before offset ${fact.before} have expired`];
    case 'woken':
      return [who, `reads ${fact.labels.join(' ')} from a line`];
    case 'invoked':
      return [who, `begins in ${fact.by} with ${fact.batch.map(place).join(' ')}`];
    case 'started':
      return [who, `STARTS ${fact.label} (${fact.origin})${fact.bulk ? ` in bulk ${fact.bulk}` : ''}`];
    case 'ended':
      return [
        who,
        fact.failure === undefined
          ? `FINISHES ${fact.label}`
          : `FAILS ${fact.label}${fact.excuse ? ` (${fact.excuse})` : ''}: ${fact.failure}`,
      ];
    case 'committed':
      return ['database', `COMMITS ${fact.label}`];
    case 'receipt-confirmed':
      return [who, 'has its receipt confirmed'];
    case 'answered':
      return [who, `ends, acknowledging ${fact.acknowledged.map(place).join(' ') || 'nothing'}`];
    case 'died':
      return [who, `DIES: ${fact.cause}`];
    case 'fault':
      return [who, `! ${fact.what}`];
    case 'calm':
      return ['', '--- faults stop'];
    case 'caught-up':
      return ['', '--- the source topic is acknowledged'];
    case 'drained':
      return ['', `--- drained; waiting: ${fact.entries.join(' ') || 'nothing'}`];
    case 'expired':
      return ['', '--- the claims have expired'];
    case 'mended':
      return ['', '--- the handlers are mended'];
    case 'resolved':
      return ['', '--- no letter is pending'];
    case 'finished':
      return ['', '--- the discarded letters have been replayed too'];
    case 'stalled':
      return ['', `--- ${fact.what}`];
    case 'note':
      return [who, fact.what];
  }
}

/** One line an entry, with times in seconds. */
export function printHistory(entries: readonly Entry[]): string {
  const start = entries[0]?.time ?? 0;
  const lines = entries.map((entry) => {
    const [who, what] = sentence(entry, start);
    return `${((entry.time - start) / 1000).toFixed(3).padStart(9)}  ${who.padEnd(12)} ${what}`;
  });
  return lines.join('\n');
}
