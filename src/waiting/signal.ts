import type { OutgoingRecord, RecordContent } from '../ports/log.ts';
import type { Front, Hold, Line } from '../ports/waiting.ts';

const SIGNAL_HEADER = 'millrace-signal';
const VERSION = 1;

/**
 * A record on the retry topic that asks the consumer to look at a line. The line alone says what then runs, so a
 * signal that comes twice does no harm.
 */
export interface Signal {
  readonly line: string;
  /** The time that it was sent for. A line that is due by then is due, whatever the consumer's clock says. */
  readonly dueAt?: number | undefined;
  /** Set if its delay is one of `retryLater`. */
  readonly isStatedDelay?: boolean | undefined;
  /** Lifts the line's hold, if that is for this letter. */
  readonly discard?: Pick<Hold, 'origin' | 'replays'> | undefined;
  /** Ends a wait after a failure or backpressure, unless the line has moved on. */
  readonly endWait?: EndWait | undefined;
}

export interface EndWait extends Pick<Line, 'epoch'>, Pick<Front, 'turn' | 'first'> {
  /** `give-up` makes the first record a dead letter, without another attempt. */
  readonly action: 'retry' | 'give-up';
}

/** A retry is for one wait, so that it uses up one try at most. Giving up is for the record, which may fail again meanwhile. */
export function endsWait({ epoch, turn, first, action }: EndWait, { epoch: now, front }: Line): boolean {
  if (!front.lastFailure || epoch !== now) return false;
  if (turn < (front.refilledIn ?? turn)) return false;
  // guard: retry-one-wait, give-up-one-record
  return action === 'retry' ? turn === front.turn : first === front.first;
}

export function writeSignal(signal: Signal, now: number): OutgoingRecord {
  const value = Buffer.from(JSON.stringify({ v: VERSION, ...signal }));
  return {
    key: Buffer.from(signal.line),
    value: null,
    headers: [{ name: SIGNAL_HEADER, value }],
    timestamp: now,
  };
}

/** Of a record on a retry topic. Undefined for a replay, which has a trailer after whatever headers it came with. */
export function readSignal({ value, headers }: RecordContent<Uint8Array>): Signal | undefined {
  const text = headers.find(({ name }) => name === SIGNAL_HEADER)?.value;
  if (!text || value !== null || headers.some(({ name }) => name === 'millrace-origin')) return undefined;
  try {
    const signal = JSON.parse(new TextDecoder().decode(text)) as Signal;
    return typeof signal.line === 'string' ? signal : undefined;
  } catch {
    return undefined;
  }
}

/** Of an item in the outbox. A signal's id begins with its line's, where a message's is a UUID. */
export const isSignalId = (id: string): boolean => /^[\da-f]{32}-/.test(id);
