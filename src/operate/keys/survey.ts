import { originOf } from '../../define/message.ts';
import type { LetterState, LetterSummary } from '../letters/types.ts';
import type { Operator } from '../operator.ts';
import { pages } from '../pages.ts';
import type { KeyHold, KeySummary } from './list.ts';

export interface SurveyedKey extends KeySummary {
  /** `stranded`: it is held, and no pending letter or replay is left to release it. */
  readonly state: 'deferred' | 'held' | 'stranded';
  /** The dead letter that holds it, unless retention has removed that. */
  readonly letter?: { readonly id: string; readonly state: LetterState } | undefined;
}

/**
 * A consumer's held and deferred keys. The client matches holds with dead letters, because reading either can take
 * many calls.
 */
export async function* surveyKeys(operator: Operator, consumer: string): AsyncGenerator<SurveyedKey> {
  for await (const { keys } of pages(operator, 'keys.list', { consumer })) {
    const origins = keys.flatMap(({ hold }) => hold?.origin ?? []);
    const letters = origins.length > 0 ? await newestLetters(operator, consumer, origins) : undefined;
    for (const key of keys)
      yield key.hold
        ? { ...key, ...holdStateOf(key.hold, letters?.get(key.hold.origin)) }
        : { ...key, state: 'deferred' };
  }
}

/**
 * The newest letter of each origin. A consumer that crashes after writing a letter writes it again, and of two such
 * letters the pending one counts.
 */
async function newestLetters(
  operator: Operator,
  consumer: string,
  origins: string[],
): Promise<Map<string, LetterSummary>> {
  const newest = new Map<string, LetterSummary>();
  const filter = { state: 'all', conflicts: false, origins } as const;
  for await (const { letters } of pages(operator, 'dlq.list', {
    consumer,
    filter,
    limit: 2 * origins.length,
  })) {
    for (const letter of letters) {
      const known = newest.get(originOf(letter));
      if (
        !known ||
        letter.replays > known.replays ||
        (letter.replays === known.replays && known.state !== 'pending')
      )
        newest.set(originOf(letter), letter);
    }
  }
  return newest;
}

function holdStateOf(
  hold: KeyHold,
  letter: LetterSummary | undefined,
): Pick<SurveyedKey, 'state' | 'letter'> {
  // A late copy of an earlier letter can outlast the one that holds the key, and cannot release it.
  // guard: pending-letter-holds
  const isHeld = hold.isBusy || (letter?.state === 'pending' && letter.replays >= hold.replays);
  return {
    state: isHeld ? 'held' : 'stranded',
    letter: letter && { id: letter.id, state: letter.state },
  };
}
