// Some races need five things to go wrong together. A focus makes the first four likely, and leaves the rest to chance.
import type { Dice } from './dice.ts';
import {
  isBatched,
  REQUEST_FAULTS,
  TYPES,
  type Aim,
  type Command,
  type Message,
  type Scenario,
  type Temper,
} from './scenario.ts';

type Focus = (dice: Dice) => Partial<Scenario>;

const REPLAY: Command = { verb: 'replay', filter: {} };
const DISCARD: Command = { verb: 'discard', filter: {} };
const CONFLICTS: Command = { verb: 'replay', filter: { conflicts: true } };

/** Short and quiet, so that much happens to few records. */
const BRISK: Partial<Scenario> = {
  ordering: 'key',
  attempts: 1,
  retryLater: [],
  hasOutbox: true,
  lanes: false,
  pollsMs: [30],
  storm: { lastsMs: 20_000, commands: [] },
  laterStorm: undefined,
  rates: {},
  aims: [],
  outages: [],
  downstreamMs: undefined,
  reactions: [],
  keysCommands: [],
  expires: false,
  recurs: false,
};

/** Messages of one key, unless `change` says otherwise. */
function traffic(
  dice: Dice,
  count: number,
  spreadMs: number,
  tempers: readonly Temper[],
  change: (index: number) => Partial<Message> = () => ({}),
): Pick<Scenario, 'messages' | 'handlers'> {
  const messages = Array.from({ length: count }, (_, index): Message => ({
    producer: 0,
    bizId: `m${index}`,
    variant: 0,
    key: 'a',
    shape: 'envelope',
    priority: 'normal',
    sentAfterMs: dice.between(0, spreadMs),
    delayMs: undefined,
    ...change(index),
  }));
  const handlers = messages.map(
    ({ bizId }) =>
      [bizId, { temper: dice.pick(tempers), deed: dice.pick(['plain', 'plain', 'transact']) }] as const,
  );
  return { messages, handlers: Object.fromEntries(handlers) };
}

const aim = (request: string, fault: Aim['fault'], rate: number = 0.4): Aim => ({ request, fault, rate });

const reactions = (dice: Dice, choices: readonly (readonly Command[])[]): Command[][] =>
  Array.from({ length: 5 }, () => [...dice.pick(choices)]);

/** Holds, entries and operators, with writes to the line that land late. */
const heldKey: Focus = (dice) => ({
  ...traffic(dice, 3, dice.pick([0, 4_000]), ['fickle']),
  onDeadLetter: 'hold-key',
  patience: 20_000,
  reactions: reactions(dice, [[REPLAY], [REPLAY], [DISCARD], [REPLAY, DISCARD]]),
  rates: dice.pick([{}, { death: 0.02 }, { rebalance: 0.6 }]),
  aims: [
    aim(
      dice.pick(['line', 'line: open', 'line: move', 'line: close', 'line: close', 'append to retry']),
      dice.pick(['late', 'slow', 'posthumous', 'posthumous', 'unanswered']),
    ),
  ],
  expires: dice.chance(0.2),
});

/** An entry is dead-lettered and replayed, while its removal is on its way. */
const lateRemoval: Focus = (dice) => ({
  ...traffic(dice, 2, 0, ['relapsing']),
  onDeadLetter: 'hold-key',
  timeout: 500,
  patience: 20_000,
  reactions: reactions(dice, [[REPLAY]]),
  aims: [aim('remove an entry', dice.pick(['doubled', 'posthumous']), 0.7), aim('append to dead', 'refused')],
});

/** A crash leaves a gap before an entry, whose letter then cannot be written. */
const gapInLine: Focus = (dice) => ({
  ...traffic(dice, 3, 0, ['fine']),
  handlers: {
    m0: { temper: 'fails-once', deed: 'plain' },
    m1: { temper: 'fine', deed: 'plain' },
    m2: { temper: 'permanent', deed: 'plain' },
  },
  onDeadLetter: 'hold-key',
  timeout: 500,
  patience: 20_000,
  aims: [aim('line: move', 'refused'), aim('append to dead', 'refused', 0.7)],
});

/** A write to one line lands on the key's next. */
const nextLine: Focus = (dice) => ({
  ...traffic(dice, 3, 8_000, ['permanent']),
  onDeadLetter: 'hold-key',
  timeout: 500,
  reactions: [[DISCARD]],
  aims: [aim('line: close', 'posthumous', 0.6)],
});

/** In a batch handler's call, a later copy stands in for a letter, with a new record of its key behind it. */
const standIn: Focus = (dice) => ({
  ...traffic(dice, 4, 0, ['refuses-once'], (index) => ({
    bizId: `m${index === 2 ? 0 : index}`,
    sentAfterMs: index < 2 ? 0 : 500,
  })),
  onDeadLetter: 'hold-key',
  handler: dice.pick(['one-by-one', 'bulk']),
  batchSize: 10,
});

/** Many invocations claim in one block, whose packs are merged. */
const manyPacks: Focus = (dice) => ({
  ...traffic(dice, 8, 0, ['fine', 'fine', 'refuses-once']),
  onDeadLetter: 'continue',
  dedupBy: 'position',
  timeout: 500,
  batchSize: 1,
  rates: { 'lost-commit': 0.4, rewind: dice.pick([0, 0.2]) },
  aims: [aim('merge packs', 'doubled', 0.7)],
});

/** One replays a letter as another discards it. */
const twoOperators: Focus = (dice) => {
  // Only some keys have their replays and their signals in different partitions, where they can race.
  const key = `k${dice.between(1, 20)}`;
  return {
    ...traffic(dice, 2, 0, ['refuses-once', 'permanent'], () => ({ key })),
    onDeadLetter: 'hold-key',
    timeout: 6_000,
    downstreamMs: 5_000,
    partitions: 3,
    reactions: [[REPLAY, DISCARD]],
    aims: [aim('read lines', 'slow')],
  };
};

/** An operator ends a wait, and the signal comes twice, or after the line has moved on. */
const endedWait: Focus = (dice) => ({
  ...traffic(dice, 3, 0, dice.pick([['poison'], ['fails-once', 'poison'], ['flaky', 'key-throttling']])),
  onDeadLetter: dice.pick(['hold-key', 'continue']),
  timeout: 500,
  patience: dice.pick([0, 20_000]),
  retryLater: dice.pick([[], [8_000, 8_000, 8_000]]),
  keysCommands: [{ verb: dice.pick(['retry', 'give-up']), afterMs: dice.between(0, 500) }],
  reactions: reactions(dice, [[], [REPLAY]]),
  rates: { 'lost-commit': dice.pick([0, 0.5]) },
  aims: [aim('append to retry', dice.pick(['doubled', 'late']))],
});

/** One bizId with two payloads, or under two keys. */
const rivals: Focus = (dice) => {
  const keys = dice.pick([['a'], ['a', 'b', 'c']]);
  const ttl = dice.chance(0.3) ? { ttl: 60_000 } : {};
  const drawn = {
    ...traffic(dice, 4, 3_000, ['fickle'], () => ({
      bizId: 'm0',
      variant: keys.length > 1 && dice.chance(0.7) ? 0 : dice.between(0, 1),
      key: dice.pick(keys),
    })),
    ...ttl,
    patience: dice.pick([0, 5_000]),
    replaysConflicts: true,
    reactions: reactions(dice, [[], [REPLAY], [CONFLICTS], [CONFLICTS]]),
    partitions: 3,
    aims: [aim('append to dead', 'refused')],
  };
  const isResent = keys.length === 1 && drawn.messages.map(({ variant }) => variant).join('') === '0111';
  return isResent ? { ...drawn, ...resentConflict(drawn.messages) } : drawn;
};

/** The first payload is dead-lettered, the second runs as a conflict's replay, and its producer then sends it again. */
function resentConflict(messages: readonly Message[]): Partial<Scenario> {
  return {
    messages: messages.map((each, index) => ({ ...each, sentAfterMs: index < 2 ? 0 : 5_000 * index })),
    ordering: 'none',
    patience: 0,
    reactions: [[CONFLICTS], [CONFLICTS]],
  };
}

/** A key passes between processes within the second for which they trust their directory. */
const handOver: Focus = (dice) => ({
  ...traffic(
    dice,
    3,
    dice.pick([0, 2_000]),
    dice.pick([['fickle', 'fine'], ['refuses-once'], ['poison', 'fine']]),
  ),
  timeout: 500,
  patience: 20_000,
  batchSize: dice.pick([1, 2]),
  coldShare: 0.1,
  retryLater: dice.pick([[], [], [8_000, 8_000]]),
  skewMs: 0,
  aims: [
    aim(dice.pick(['read claims', 'read a receipt', 'read entries']), 'slow', 0.6),
    aim('append to dead', 'refused'),
  ],
  rates: { rebalance: 0.6, 'lost-commit': dice.pick([0, 0.3]) },
  reactions: reactions(dice, [[], [REPLAY]]),
});

/** A replay arrives while its key's later records run. */
const replayUnderTraffic: Focus = (dice) => ({
  ...traffic(dice, 5, 3_000, ['refuses-once', 'fine']),
  onDeadLetter: 'continue',
  timeout: 2_000,
  reactions: reactions(dice, [[REPLAY]]),
});

/** Receipts go missing or come late, and another invocation waits for the lease to end. */
const lostReceipts: Focus = (dice) => ({
  ...traffic(dice, 3, 0, dice.pick([['fine'], ['fine', 'tardy']])),
  timeout: 500,
  skewMs: 2_000,
  storm: { lastsMs: 45_000, commands: [] },
  pollsMs: [500],
  rates: { rebalance: dice.pick([0, 0.6]), 'lost-commit': 0.5, death: dice.pick([0, 0.05]) },
  aims: dice.pick([
    [aim('write receipt', dice.pick(['lost', 'late', 'posthumous']))],
    [aim('write receipt', 'refused', 1)],
    [aim('transact', 'posthumous')],
  ]),
});

/** Two producers of one key, while Kafka often refuses. */
const fallbacks: Focus = (dice) => ({
  ...traffic(dice, 6, 2_000, ['fine'], (index) => ({ producer: index % 2 })),
  skewMs: 0,
  aims: [aim('append to source', 'refused')],
});

/** A message fails in a batch's transaction, and an earlier one of its key fails when it runs again. */
const rolledBack: Focus = (dice) => ({
  ...traffic(dice, 3, 0, ['fickle', 'flaky', 'permanent']),
  hasInbox: true,
  handler: dice.pick(['one-by-one', 'bulk']),
  patience: 20_000,
  batchSize: 10,
});

/** A duplicate waits behind a dead letter for longer than the inbox keeps its row. */
const heldDuplicate: Focus = (dice) => ({
  ...traffic(dice, 4, 0, ['fine'], (index) => ({
    bizId: `m${index === 2 ? 0 : index}`,
    sentAfterMs: 300 * index,
  })),
  handlers: {
    m0: { temper: 'fine', deed: 'plain' },
    m1: { temper: 'permanent', deed: 'plain' },
    m3: { temper: 'fine', deed: 'plain' },
  },
  hasInbox: true,
  onDeadLetter: 'hold-key',
  expires: true,
});

/** One call takes a conflict and a new message from a line, and the conflict's letter cannot be written. */
const conflictInLine: Focus = (dice) => ({
  ...traffic(dice, 3, 0, ['fine'], (index) => ({
    bizId: `m${index === 1 ? 0 : index}`,
    variant: index === 1 ? 1 : 0,
    sentAfterMs: 100 * index,
  })),
  handlers: { m0: { temper: 'refuses-once', deed: 'plain' }, m2: { temper: 'fine', deed: 'plain' } },
  hasInbox: true,
  handler: 'bulk',
  onDeadLetter: 'hold-key',
  reactions: [[REPLAY]],
  aims: [aim('append to dead', 'refused')],
});

const FOCUSES = [
  conflictInLine,
  heldDuplicate,
  rolledBack,
  heldKey,
  heldKey,
  lateRemoval,
  twoOperators,
  endedWait,
  gapInLine,
  nextLine,
  standIn,
  manyPacks,
  rivals,
  rivals,
  handOver,
  handOver,
  handOver,
  replayUnderTraffic,
  lostReceipts,
  fallbacks,
];

/** The same trouble for any mix of a batch handler, types and dedup by position. */
function varied(dice: Dice, scenario: Scenario): Scenario {
  if (!isBatched(scenario) && dice.chance(0.6)) return scenario;
  let { handler, handlers, messages, batchSize } = scenario;
  const hasTypes = dice.chance(0.4);
  if (handler === 'handle')
    handler = dice.pick([
      'one-by-one',
      'bulk',
      'bulk',
      'handle',
      hasTypes ? 'on' : 'handle',
      hasTypes ? 'on' : 'handle',
    ]);
  if (isBatched({ handler })) {
    batchSize = dice.pick([batchSize, 40]);
    handlers = Object.fromEntries(
      Object.entries(handlers).map(([bizId, { temper, deed }]) => [
        bizId,
        { temper, deed: deed.endsWith('transact') ? 'plain' : deed },
      ]),
    );
  }
  if (hasTypes) {
    const types = dice.pick([TYPES, ['Placed', 'Paid'], ['Placed', 'Placed', 'Placed', ...TYPES]]);
    messages = messages.map((each) =>
      each.shape === 'envelope' ? { ...each, type: dice.pick(types) } : each,
    );
  }
  const dedupBy = dice.chance(0.45) ? 'position' : scenario.dedupBy;
  return {
    ...scenario,
    handler,
    throwShare: dice.pick([0, 0.5, 1]),
    hasTypes,
    dedupBy,
    batchSize,
    messages,
    handlers,
  };
}

/** And with a `transaction`, in which each handler call writes. */
function withInbox(dice: Dice, scenario: Scenario): Scenario {
  const handlers = Object.entries(scenario.handlers).map(
    ([bizId, { temper, deed }]) =>
      [bizId, { temper, deed: deed.endsWith('transact') ? 'publish' : deed }] as const,
  );
  const outage = {
    of: 'postgres',
    afterMs: dice.between(0, 3_000),
    forMs: dice.between(500, 30_000),
    spares: [],
  } as const;
  const request = dice.pick(['sql commit', 'sql commit', 'sql', 'append to follow-ups']);
  return {
    ...scenario,
    hasInbox: true,
    dedupBy: 'bizId',
    handlers: Object.fromEntries(handlers),
    outages: [...scenario.outages, ...(dice.chance(0.2) ? [outage] : [])],
    aims: [...scenario.aims, ...(dice.chance(0.5) ? [aim(request, dice.pick(REQUEST_FAULTS))] : [])],
  };
}

export function focused(dice: Dice, drawn: Scenario): Scenario {
  const scenario = varied(
    dice,
    dice.chance(0.4) ? { ...drawn, ...BRISK, ...dice.pick(FOCUSES)(dice) } : drawn,
  );
  return scenario.hasInbox || dice.chance(0.2) ? withInbox(dice, scenario) : scenario;
}
