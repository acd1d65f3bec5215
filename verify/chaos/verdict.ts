// Imports none of millrace's logic, so that no mistake can be shared with it.
import { groupBy } from '../../src/collections.ts';
import type { Acknowledged, Copy, Effect, History } from './history.ts';

export interface Verdict {
  /** A line for each violation. */
  readonly violations: Record<Violation, string[]>;
  readonly tookEffect: number;
  readonly deadLettered: number;
  readonly plainRepeats: { afterKills: number; afterDynamoFaults: number };
  /** Messages that were overtaken from another partition after their key had moved. No promise covers them. */
  readonly overtakenAfterMove: number;
}

export type Violation = keyof typeof VIOLATIONS;

export const VIOLATIONS = {
  lost: 'lost',
  outOfOrder: 'order violations',
  passedHolds: 'ran while a dead letter held the key',
  repeatedTransactions: 'repeated transactional effects',
  healthyLetters: 'healthy records dead-lettered',
  unexplainedRepeats: 'repeats without a fault',
  strayCommits: 'failed transactions that committed',
  storedTwice: 'sent once and stored twice',
  neverSent: 'effects of messages never sent',
} as const;

const idOf = ({ id }: Copy): string => id;

export function judge(given: History): Verdict {
  const copiesOf = groupBy(given.stored, idOf);
  const history = given.dedupsByPosition ? withCopiesApart(given, copiesOf) : given;
  const { acknowledged } = history;
  const effects = history.effects.filter(({ event }) => event !== 'discard');
  const messages = new Map(acknowledged.map((message) => [message.id, message]));
  const linesOf = groupBy(effects, idOf);
  const commits = groupBy(history.commits, idOf);
  const dead = new Set(history.letters.map(idOf));
  const order = judgeOrder(history, messages, linesOf, dead);
  const violations: Verdict['violations'] = {
    lost: [],
    outOfOrder: [...order.violations, ...commitsOutOfOrder(history, messages)],
    passedHolds: passedHolds(history, messages, dead),
    repeatedTransactions: [],
    healthyLetters: [],
    unexplainedRepeats: [],
    strayCommits: [],
    storedTwice: [],
    neverSent: [...new Set([...linesOf.keys(), ...commits.keys(), ...dead])].filter(
      (id) => !messages.has(id),
    ),
  };
  const plainRepeats = { afterKills: 0, afterDynamoFaults: 0 };
  let tookEffect = 0;

  for (const { id, key, kind, firstCall, confirmedCall, fellBack } of acknowledged) {
    // Dedup would hide that the producer's own retries had doubled it.
    if (confirmedCall === firstCall && !fellBack && (copiesOf.get(id)?.length ?? 0) > 1)
      violations.storedTwice.push(id);

    const lines = linesOf.get(id) ?? [];
    const successes = lines.filter(({ event }) => event === 'done');
    const times = kind === 'transactional' ? (commits.get(id)?.length ?? 0) : successes.length;
    if (times > 0) tookEffect++;
    if (times === 0 && !dead.has(id)) violations.lost.push(`${id} (${kind}, key ${key})`);
    if (dead.has(id) && kind !== 'poison') violations.healthyLetters.push(id);
    // A poison message's write must be rolled back.
    if (kind !== 'transactional' && commits.has(id)) violations.strayCommits.push(id);

    if (kind === 'transactional') {
      if (times > 1) violations.repeatedTransactions.push(`${id} committed ${times} times`);
      continue;
    }
    for (const [at, { invocation }] of successes.slice(0, -1).entries()) {
      const next = successes[at + 1]!.invocation;
      const excuse = next === invocation ? undefined : excuseFor(history, invocation);
      if (excuse) plainRepeats[excuse]++;
      else violations.unexplainedRepeats.push(`${id} succeeded in invocations ${invocation} and ${next}`);
    }
  }
  const { overtakenAfterMove } = order;
  return { violations, tookEffect, deadLettered: dead.size, plainRepeats, overtakenAfterMove };
}

/** Makes each later copy a message of its own, which follows what the first follows and need precede nothing. */
function withCopiesApart(history: History, copiesOf: ReadonlyMap<string, Copy[]>): History {
  function named<Fact extends Copy>(fact: Fact): Fact {
    const { id, partition, offset } = fact;
    const isLater = (copiesOf.get(id)?.findIndex((copy) => copy.offset === offset) ?? 0) > 0;
    return isLater ? { ...fact, id: `${id}@${partition}/${offset}` } : fact;
  }
  const laterCopies = history.acknowledged.flatMap((message) =>
    (copiesOf.get(message.id) ?? [])
      .slice(1)
      .map((copy) => ({ ...message, id: named(copy).id, confirmedCall: Infinity })),
  );
  return {
    ...history,
    acknowledged: history.acknowledged.concat(laterCopies),
    effects: history.effects.map(named),
    commits: history.commits.map(named),
    letters: history.letters.map(named),
  };
}

function commitsOutOfOrder(history: History, messages: ReadonlyMap<string, Acknowledged>): string[] {
  if (!history.areCommitsInOrder) return [];
  const committed = firstOfEach(history.commits).flatMap(({ id }) => messages.get(id) ?? []);
  return Array.from(groupBy(committed, ({ key }) => key)).flatMap(([key, ofKey]) =>
    overtakings(ofKey).map((text) => `key ${key}: in the database, ${text}`),
  );
}

/** Later messages that started between a dead message's failure and its discard, in its partition. */
function passedHolds(
  { effects }: History,
  messages: ReadonlyMap<string, Acknowledged>,
  dead: ReadonlySet<string>,
): string[] {
  const holds = new Map<string, Effect>();
  const discarded = new Set<string>();
  return effects.flatMap((line) => {
    const message = messages.get(line.id);
    if (!message) return [];
    if (line.event === 'discard') discarded.add(line.id);
    const hold = holds.get(message.key);
    if (!hold || discarded.has(hold.id)) {
      if (line.event === 'fail' && dead.has(line.id)) holds.set(message.key, line);
      return [];
    }
    const isLater = messages.get(hold.id)!.confirmedCall < message.firstCall;
    return line.event === 'start' && isLater && line.partition === hold.partition
      ? `${line.id} passed ${hold.id}`
      : [];
  });
}

/** A success may repeat only if a fault kept that very invocation from recording it. */
function excuseFor(history: History, number: number): keyof Verdict['plainRepeats'] | undefined {
  const invocation = history.invocations[number];
  if (invocation?.ending === 'killed') return 'afterKills';
  if (invocation?.ending !== 'failed') return undefined;
  const wasCutOff = history.dynamoFaults.some(
    ({ from, to }) => from <= invocation.to && invocation.from <= to,
  );
  return wasCutOff ? 'afterDynamoFaults' : undefined;
}

function judgeOrder(
  { effects, partitionsAdded }: History,
  messages: ReadonlyMap<string, Acknowledged>,
  linesOf: ReadonlyMap<string, Effect[]>,
  dead: ReadonlySet<string>,
): { violations: string[]; overtakenAfterMove: number } {
  const violations: string[] = [];
  let overtakenAfterMove = 0;
  const messageOf = ({ id }: Effect): Acknowledged => messages.get(id)!;
  const hasMoved = ({ id, partition }: Effect): boolean =>
    partitionsAdded > 0 && linesOf.get(id)!.some((line) => line.partition !== partition);
  const judged = effects.filter((line) => messages.has(line.id) && !dead.has(line.id) && !hasMoved(line));

  for (const [key, ofKey] of groupBy(judged, (line) => messageOf(line).key)) {
    const byPartition = groupBy(ofKey, ({ partition }) => partition);
    if (byPartition.size > partitionsAdded + 1)
      violations.push(`key ${key} came by ${byPartition.size} partitions`);

    overtakenAfterMove += overtakings(firstOfEach(starts(ofKey)).map(messageOf)).length;
    for (const lines of byPartition.values()) {
      const first = overtakings(firstOfEach(starts(lines)).map(messageOf));
      const last = overtakings(firstOfEach(starts(lines).reverse()).reverse().map(messageOf));
      overtakenAfterMove -= first.length;
      const found = [
        ...first,
        ...last.map((text) => `in the last pass, ${text}`),
        ...prematureStarts(lines, messageOf),
      ];
      for (const text of found) violations.push(`key ${key}: ${text}`);
    }
  }
  return { violations, overtakenAfterMove };
}

/** One message must precede another if it was confirmed from a call made before the other's first. */
function overtakings(sequence: readonly Acknowledged[]): string[] {
  const found: string[] = [];
  let newest: Acknowledged | undefined;
  for (const message of sequence) {
    if (newest && message.confirmedCall < newest.firstCall) found.push(`${newest.id} overtook ${message.id}`);
    if (!newest || message.firstCall > newest.firstCall) newest = message;
  }
  return found;
}

/** Handlers that started beside another of their key, or after one that had not succeeded. */
function prematureStarts(lines: readonly Effect[], messageOf: (line: Effect) => Acknowledged): string[] {
  return lines.flatMap((line, at) => {
    const before = lines[at - 1];
    if (!before) return [];
    if (line.event !== 'start') {
      const isOwnStart = before.id === line.id && before.invocation === line.invocation;
      return isOwnStart ? [] : `${before.id} ran beside ${line.id}`;
    }
    // A transaction can commit without its handler hearing of it.
    const isUnsettled = before.event !== 'done' && messageOf(before).kind !== 'transactional';
    const hadSucceeded = (): boolean =>
      lines.slice(0, at).some(({ id, event }) => id === before.id && event === 'done');
    const isLater = messageOf(before).confirmedCall < messageOf(line).firstCall;
    return isUnsettled && isLater && !hadSucceeded()
      ? `${line.id} started before ${before.id} was settled`
      : [];
  });
}

const starts = (lines: readonly Effect[]): Effect[] => lines.filter(({ event }) => event === 'start');

const firstOfEach = <Fact extends Copy>(facts: readonly Fact[]): Fact[] =>
  Array.from(groupBy(facts, idOf).values(), ([first]) => first!);
