import { expect, test } from 'vitest';
import { disagreements } from '../../verify/chaos/audit.ts';
import type { Acknowledged, Effect, History, Invocation } from '../../verify/chaos/history.ts';
import { FAULT_KINDS, schedule } from '../../verify/chaos/schedule.ts';
import { judge } from '../../verify/chaos/verdict.ts';

const EVENTS = {
  '<': ['start'],
  '>': ['done'],
  '!': ['start', 'fail'],
  '-': ['discard'],
  '': ['start', 'done'],
} as const;

const message = (id: string, call: number, changes: Partial<Acknowledged> = {}): Acknowledged => ({
  id,
  key: 'k',
  kind: 'plain',
  firstCall: call,
  confirmedCall: call,
  fellBack: false,
  ...changes,
});
const [a, b] = [message('a', 0), message('b', 1)];
const ended = (...endings: Invocation['ending'][]) => ({
  invocations: endings.map((ending, at) => ({ from: 10 * at, to: 10 * at + 5, ending })),
});
const killed = ended('killed', 'answered');
/** `a` is a message's first copy, and `A` its second. */
const copy = (name: string) => ({ id: name.toLowerCase(), partition: 0, offset: 'abABc'.indexOf(name) });
const copies = (names: string) => Array.from(names, copy);
const transactional = (commits: number) => ({
  acknowledged: [a, { ...b, kind: 'transactional' as const }],
  commits: copies('b'.repeat(commits)),
});
const poisoned = { acknowledged: [{ ...a, kind: 'poison' as const }, b], letters: copies('a') };
const inDatabase = (commits: string) => ({
  acknowledged: [a, b].map((each) => ({ ...each, kind: 'transactional' as const })),
  commits: copies(commits),
  areCommitsInOrder: true,
});
const sentTwice = (dedupsByPosition: boolean, kind: Acknowledged['kind'] = 'plain') => ({
  acknowledged: [{ ...a, kind, fellBack: true }, b],
  stored: copies('abA'),
  dedupsByPosition,
});

/** `|` parts invocations. `a` succeeds, `a<` starts, `a>` ends, `a!` fails, `a-` is discarded, and `a1` succeeds in partition 1. */
function verdictOn(log: string, changes: Partial<History> = {}) {
  const effects = log.split(' | ').flatMap((words, invocation) =>
    words.split(' ').flatMap((word): Effect[] => {
      const [, name = '', partition, mark] = /^(\w)(\d?)(.?)$/.exec(word)!;
      const events = EVENTS[mark as keyof typeof EVENTS];
      return events.map((event) => ({ event, ...copy(name), partition: Number(partition), invocation }));
    }),
  );
  return judge({
    acknowledged: [a, b],
    effects,
    commits: [],
    areCommitsInOrder: false,
    dedupsByPosition: false,
    stored: copies('ab'),
    letters: [],
    ...ended('answered', 'answered'),
    dynamoFaults: [],
    partitionsAdded: 0,
    ...changes,
  });
}

const cases: [story: string, broken: string[], log: string, changes?: Partial<History>][] = [
  ['a clean run', [], 'a b'],
  ['a message that no handler saw', ['lost'], 'a'],
  ['a message that only failed', ['lost'], 'a b!'],
  ['a letter whose key goes on after its discard', [], 'a! a- b', poisoned],
  ['a letter whose key goes on before its discard', ['passedHolds'], 'a! b a-', poisoned],
  ['a letter whose key goes on without one', ['passedHolds'], 'a! b', poisoned],
  ['a letter for a healthy message that never ran', ['healthyLetters'], 'b', { letters: copies('a') }],
  ['a letter for a healthy message that failed', ['healthyLetters'], 'a! a- b', { letters: copies('a') }],
  ['a poison message without a letter', ['lost'], 'b', { ...poisoned, letters: [] }],
  ['a poison message whose write stayed', ['strayCommits'], 'a! a- b', { ...poisoned, commits: copies('a') }],
  ['rows in order', [], 'a b', inDatabase('ab')],
  ['rows that are swapped', ['outOfOrder'], 'a b', inDatabase('ba')],
  ['a row that is missing', ['lost'], 'a b', inDatabase('b')],
  ['a row that is doubled', ['repeatedTransactions'], 'a b', inDatabase('aab')],
  ['a second copy that runs by bizId', ['outOfOrder', 'unexplainedRepeats'], 'a b A', sentTwice(false)],
  ['a second copy that runs by position', [], 'a b A', sentTwice(true)],
  ['a second copy that is skipped by position', ['lost'], 'a b', sentTwice(true)],
  ['a first copy that comes late by position', ['outOfOrder'], 'A b a', sentTwice(true)],
  ['a copy that runs twice by position', ['unexplainedRepeats'], 'a b A | A', sentTwice(true)],
  [
    'a commit for each copy by position',
    [],
    'a b A',
    { ...sentTwice(true, 'transactional'), commits: copies('aA') },
  ],
  [
    'two commits of one copy by position',
    ['repeatedTransactions'],
    'a b A',
    { ...sentTwice(true, 'transactional'), commits: copies('aAA') },
  ],
  ['a transaction that returned and never committed', ['lost'], 'a b', transactional(0)],
  ['a transaction that committed unheard', [], 'a b!', transactional(1)],
  [
    'a transaction that committed twice',
    ['repeatedTransactions'],
    'a b | b',
    { ...killed, ...transactional(2) },
  ],
  ['an effect from nowhere', ['neverSent'], 'a b c'],
  ['one send stored twice', ['storedTwice'], 'a b', { stored: copies('aAb') }],
  ['a swap', ['outOfOrder'], 'b a'],
  ['a swap that a rerun puts right', ['outOfOrder'], 'b | a b', killed],
  ['1, 2, 1', ['outOfOrder'], 'a b | a', killed],
  ['1, 2, 1, 2 after a kill', [], 'a b | a b', killed],
  ['handlers of one key side by side', ['outOfOrder'], 'a< b< a> b>'],
  ['a start after a failure', ['outOfOrder'], 'a! b | a b', killed],
  [
    'a send that overtook one in the outbox',
    ['outOfOrder'],
    'b a',
    { acknowledged: [{ ...a, fellBack: true }, b] },
  ],
  ['a fallback stored twice', [], 'a b', sentTwice(false)],
  ['a key that moved for no reason', ['outOfOrder'], 'a b1'],
  ['a message that ran in two partitions', ['outOfOrder'], 'a b | b1', killed],
  ['a repeat after an answer', ['unexplainedRepeats'], 'a b | b'],
  ['a repeat after an error', ['unexplainedRepeats'], 'a b | b', ended('failed', 'answered')],
  ['a repeat within a killed invocation', ['unexplainedRepeats'], 'a b b', killed],
  ["a repeat beside another invocation's kill", ['unexplainedRepeats'], 'a | b | b', killed],
];

test.each(cases)('%s breaks %j', (_, broken, log, changes) => {
  const { violations } = verdictOn(log, changes);
  expect(Object.entries(violations).flatMap(([name, found]) => (found.length > 0 ? name : []))).toEqual(
    broken,
  );
});

test('repeats are counted by the fault that explains them', () => {
  const cutOff = (from: number) => ({ ...ended('failed', 'answered'), dynamoFaults: [{ from, to: 20 }] });
  expect(verdictOn('a b | a b', killed).plainRepeats).toEqual({ afterKills: 2, afterDynamoFaults: 0 });
  expect(verdictOn('a b | b', cutOff(4)).plainRepeats).toEqual({ afterKills: 0, afterDynamoFaults: 1 });
  expect(verdictOn('a b | b', cutOff(6)).violations.unexplainedRepeats).toEqual([
    'b succeeded in invocations 0 and 1',
  ]);
});

test('overtaking from an added partition is counted apart', () => {
  expect(verdictOn('b1 a', { partitionsAdded: 1 })).toMatchObject({
    overtakenAfterMove: 1,
    violations: { outOfOrder: [] },
  });
});

test('the audit must show what the handlers did', () => {
  const verdict = verdictOn('a! b', poisoned);
  const differences = (counts: Record<string, number>, passed = true) =>
    disagreements({ passed, counts: { done: 1, 'dead-lettered': 1, duplicate: 3, ...counts } }, verdict);
  expect(differences({})).toEqual([]);
  expect(differences({}, false)).toEqual(['it did not pass']);
  expect(differences({ done: 2 })).toEqual(['2 are done, but 1 took effect']);
  expect(differences({ done: 0 })).toEqual(['0 are done, but 1 took effect']);
  expect(differences({ 'dead-lettered': 0 })).toEqual(['0 are dead-lettered, but 1 have a letter']);
  expect(differences({ waiting: 2 })).toEqual(['2 records are waiting']);
});

test('a seed decides the schedule, which begins with every kind of fault', () => {
  const of = (seed: number, kinds = [...FAULT_KINDS]) => schedule(seed, 50, 8_000, kinds);
  expect(of(1)).toEqual(of(1));
  expect(of(1)).not.toEqual(of(2));
  expect(
    of(3)
      .slice(0, FAULT_KINDS.length)
      .map(({ kind }) => kind),
  ).toEqual(FAULT_KINDS);
  expect(new Set(of(3, ['cut-kafka']).map(({ kind }) => kind))).toEqual(
    new Set(['cut-kafka', 'kill-worker']),
  );
});
