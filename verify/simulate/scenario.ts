import type { TriggerBehaviour } from '../../src/local/trigger-behaviour.ts';
import type { Dice } from './dice.ts';

export const REQUEST_FAULTS = [
  'refused',
  'lost',
  'unanswered',
  'late',
  'doubled',
  'slow',
  'posthumous',
] as const;
export type RequestFault = (typeof REQUEST_FAULTS)[number];
const OTHER_FAULTS = ['throttled', 'death', 'freeze', 'rebalance', 'lost-commit', 'rewind'] as const;
export type Fault = RequestFault | (typeof OTHER_FAULTS)[number];

/** How a handler goes wrong. The first four last until the handlers are mended, and the others pass. */
const TEMPERS = [
  'poison',
  'permanent',
  'killer',
  'stuck',
  'flaky',
  'fickle',
  'relapsing',
  'fails-once',
  'refuses-once',
  'slow',
  'tardy',
  'throttling',
  'key-throttling',
] as const;
export type Temper = (typeof TEMPERS)[number] | 'fine';

/** What a handler does when it goes right. */
const DEEDS = [
  'plain',
  'transact',
  'publish',
  'publish-unawaited',
  'publish-later',
  'publish-and-transact',
] as const;
export type Deed = (typeof DEEDS)[number];

/** A topic with types declares the first three, and `on` has handlers for the first two. */
export const TYPES = ['Placed', 'Paid', 'Noted', 'Unknown'] as const;

/** The letters' retention of 30 days, and a week. */
export const DEFAULT_TTL_MS = 37 * 24 * 3_600_000;
const DEFAULT_PATIENCE_MS = 30 * 60_000;

export interface Message {
  /** One of two. */
  readonly producer: number;
  readonly bizId: string;
  readonly type?: (typeof TYPES)[number];
  /** Copies of a bizId with different variants have different payloads. */
  readonly variant: number;
  readonly key: string | undefined;
  readonly shape: 'envelope' | 'junk' | 'tombstone';
  readonly priority: 'high' | 'normal' | 'low';
  readonly sentAfterMs: number;
  readonly delayMs: number | undefined;
  /** A Kafka transaction of its own. */
  readonly transaction?: { readonly ends: 'committed' | 'aborted'; readonly openMs: number };
}

export interface Outage {
  readonly of: 'dynamodb' | 'kafka' | 'postgres' | 'downstream';
  readonly afterMs: number;
  readonly forMs: number;
  /** The bizIds that do not need the downstream. */
  readonly spares: readonly string[];
}

/** A fault that often hits one kind of request, which brings out races that chance alone seldom meets. */
export interface Aim {
  /** The start of its name. */
  readonly request: string;
  readonly fault: RequestFault;
  readonly rate: number;
}

/** One `millrace dlq` command. */
export interface Command {
  readonly verb: 'replay' | 'discard';
  readonly filter: {
    readonly key?: string | undefined;
    readonly state?: 'discarded';
    readonly reason?: 'undecodable';
    readonly conflicts?: boolean;
  };
}

/** One `millrace keys` command, for every key that it applies to. */
export interface KeysCommand {
  readonly verb: 'retry' | 'give-up' | 'wake' | 'release';
}

/** A time of faults, in which operators act. */
export interface Storm {
  readonly lastsMs: number;
  readonly commands: readonly (Command & { readonly afterMs: number })[];
}

/** What a seed decides before anything runs. */
export interface Scenario {
  readonly mode: 'on-demand' | 'provisioned';
  readonly trigger: TriggerBehaviour;
  /** Most runs leave out the look for transactions, whose requests would make their races rarer. */
  readonly watchesTransactions: boolean;
  /** From when Kafka knows a transactional producer of the source topic, if it ever does. */
  readonly firstTransactionAfterMs: number | undefined;
  readonly ordering: 'key' | 'partition' | 'none';
  readonly concurrency: number;
  /** Handler calls a second. */
  readonly rateLimit: number | undefined;
  /** Whether `around` wraps each handler call. */
  readonly hasMiddleware: boolean;
  readonly attempts: number;
  readonly timeout: number;
  readonly patience: number;
  readonly retryLater: readonly number[];
  readonly onDeadLetter: 'hold-key' | 'continue';
  readonly ttl: number;
  /** The last two are kinds of `handleBatch`, which cannot commit transactions. */
  readonly handler: 'handle' | 'on' | 'one-by-one' | 'bulk';
  /** How often a bulk request throws a failure, rather than reporting it. */
  readonly throwShare: number;
  readonly hasTypes: boolean;
  /** By `position`, messages are written without faults, as a doubled record could not be told from its twin. */
  readonly dedupBy: 'bizId' | 'position';
  /** Each handler call writes in a transaction of the database, whose inbox goes by bizId. */
  readonly hasInbox: boolean;
  readonly lanes: boolean;
  /** The consumer's. The producers always have one. */
  readonly hasOutbox: boolean;
  readonly partitions: number;
  readonly batchSize: number;
  /** The longest waits of a poller before a delivery, of which each takes one. */
  readonly pollsMs: readonly number[];
  /** How often a new process is started although one is idle. */
  readonly coldShare: number;
  /** How far a process's clock may be from the true time. */
  readonly skewMs: number;
  /** False breaks an assumption: a function lives on past its deadline. */
  readonly killsAtDeadline: boolean;
  readonly storm: Storm;
  /** A second one, once the handlers are mended. */
  readonly laterStorm: Storm | undefined;
  readonly rates: Readonly<Partial<Record<Fault, number>>>;
  readonly aims: readonly Aim[];
  readonly outages: readonly Outage[];
  /** In a storm, the downstream takes one call at a time, and each for this long. */
  readonly downstreamMs: number | undefined;
  /** What operators do as soon as a letter is stored in a storm, for each of the first letters. */
  readonly reactions: readonly (readonly Command[])[];
  /** What operators do to waiting keys in a storm, each so long after the next record has been deferred. */
  readonly keysCommands: readonly (KeysCommand & { readonly afterMs: number })[];
  readonly replaysConflicts: boolean;
  /** Whether retention removes the oldest letters before they are resolved, which strands their keys. */
  readonly lettersExpire: boolean;
  /** Whether the claims expire while keys are held, after which some messages are sent again. */
  readonly expires: boolean;
  /** Whether all is sent again once the claims have expired, or by `position` to a recreated topic. */
  readonly recurs: boolean;
  readonly handlers: Readonly<Record<string, { readonly temper: Temper; readonly deed: Deed }>>;
  readonly messages: readonly Message[];
  readonly abortedMessages: readonly Message[];
}

export const isBatched = ({ handler }: Pick<Scenario, 'handler'>): boolean =>
  handler === 'one-by-one' || handler === 'bulk';

/** Each run draws its own few faults and tempers, which finds more than all of them at once would. */
export function drawScenario(dice: Dice): Scenario {
  const some = <Item>(items: readonly Item[], share: number): Item[] =>
    items.filter(() => dice.chance(share));
  const many = <Item>(count: number, make: () => Item): Item[] => Array.from({ length: count }, make);
  const ordering = dice.pick(['key', 'key', 'key', 'key', 'partition', 'none']);
  const stormMs = dice.pick([20_000, 45_000, 90_000]);
  const rateOf = (fault: Fault): number =>
    fault === 'death' || fault === 'freeze' || fault === 'posthumous'
      ? dice.pick([0.005, 0.02, 0.06])
      : (REQUEST_FAULTS as readonly Fault[]).includes(fault)
        ? dice.pick([0.02, 0.08, 0.2])
        : dice.pick([0.1, 0.3, 0.6]);
  const retryLater = ordering === 'partition' ? [] : dice.pick([[], [], [], [], [1_500], [1_500, 20_000]]);
  const hasOutbox = retryLater.length > 0 || dice.chance(0.85);
  // Most runs need a record that waits or is dead-lettered.
  const tempers = [...some(TEMPERS, 0.15), ...some(['fails-once', 'refuses-once'] as const, 0.45)];
  const badShare = dice.pick([0.2, 0.5]);
  const deeds = some(DEEDS, 0.3).filter((deed) => hasOutbox || !/^(transact|publish-later)$/.test(deed));
  const messages = drawMessages(dice, stormMs);
  const replaysConflicts = dice.chance(0.6);
  const drawCommand = (): Command => {
    const key = dice.chance(0.3) ? dice.pick(messages).key : undefined;
    if (dice.chance(0.35)) return { verb: 'discard', filter: { key } };
    if (dice.chance(0.1)) return { verb: 'replay', filter: { key, state: 'discarded' } };
    return { verb: 'replay', filter: { key, conflicts: replaysConflicts && dice.chance(0.3) } };
  };
  const drawStorm = (lastsMs: number, count: number): Storm => ({
    lastsMs,
    commands: many(count, () => dice.between(0, dice.pick([lastsMs / 3, lastsMs]))).flatMap((afterMs) =>
      // Two operators at once can resolve one letter in two ways.
      many(dice.pick([1, 1, 2]), () => ({ ...drawCommand(), afterMs })),
    ),
  });
  // By the start of their names.
  const targets = ['insert', 'read', 'write receipt', 'write receipt', 'take over', 'append'];
  targets.push('line', 'line', 'line: open', 'line: move', 'remove', 'append to retry', 'append to source');
  targets.push('append to dead', 'put');
  if (deeds.some((deed) => deed.endsWith('transact'))) targets.push('transact', 'transact', 'transact');
  const mayWaitLong = hasOutbox && ordering !== 'partition' && dice.chance(0.1);

  return {
    mode: dice.pick(['on-demand', 'provisioned']),
    trigger: {},
    watchesTransactions: false,
    firstTransactionAfterMs: undefined,
    abortedMessages: [],
    ordering,
    concurrency: dice.pick([1, 2, 50]),
    rateLimit: dice.chance(0.06) ? dice.pick([1, 5, 50]) : undefined,
    hasMiddleware: dice.chance(0.15),
    attempts: dice.pick([1, 1, 2, 3]),
    timeout: dice.pick([500, 2_000, 6_000]),
    patience: mayWaitLong ? DEFAULT_PATIENCE_MS : dice.pick([0, 5_000, 20_000]),
    retryLater,
    onDeadLetter: dice.pick(['hold-key', 'hold-key', 'hold-key', 'continue']),
    ttl: dice.chance(0.1) ? 60_000 : DEFAULT_TTL_MS,
    handler: 'handle',
    throwShare: 0,
    hasTypes: false,
    dedupBy: 'bizId',
    hasInbox: false,
    lanes: dice.chance(0.15),
    hasOutbox,
    partitions: dice.between(1, 3),
    batchSize: dice.pick([1, 2, 4, 10, 40]),
    pollsMs: dice.pick([[100, 500, 4_000], [30]]),
    coldShare: dice.pick([0.1, 0.1, 0.4]),
    skewMs: dice.pick([0, 2_000]),
    killsAtDeadline: dice.chance(0.95),
    storm: drawStorm(stormMs, dice.pick([0, 0, 1, 2])),
    laterStorm: dice.chance(0.4) ? drawStorm(30_000, dice.pick([1, 2])) : undefined,
    rates: Object.fromEntries(
      some([...REQUEST_FAULTS, ...OTHER_FAULTS], dice.pick([0.2, 0.5])).map((fault) => [
        fault,
        rateOf(fault),
      ]),
    ),
    aims: many(dice.pick([0, 1, 1]), () => ({
      request: dice.pick(targets),
      fault: dice.chance(0.5) ? 'posthumous' : dice.pick(REQUEST_FAULTS),
      rate: 0.4,
    })),
    outages: some(['dynamodb', 'kafka', 'downstream'] as const, 0.12).map((of) => ({
      of,
      afterMs: dice.between(0, 8_000),
      forMs: dice.between(500, 30_000),
      spares: of === 'downstream' ? some(messages, dice.pick([0, 0.5])).map(({ bizId }) => bizId) : [],
    })),
    downstreamMs: dice.chance(0.08) ? dice.pick([300, 1_500]) : undefined,
    reactions: many(dice.pick([0, 1, 3]), () => many(dice.pick([1, 2]), drawCommand)),
    keysCommands: many(dice.pick([0, 0, 1, 3]), () => ({
      verb: dice.pick(['retry', 'retry', 'give-up', 'give-up', 'wake']),
      afterMs: dice.between(0, dice.pick([100, 2_000])),
    })),
    replaysConflicts,
    lettersExpire: dice.chance(0.1),
    expires: dice.chance(0.1),
    recurs: dice.chance(0.05),
    handlers: Object.fromEntries(
      messages.map(({ bizId }) => [
        bizId,
        {
          temper: tempers.length > 0 && dice.chance(badShare) ? dice.pick(tempers) : 'fine',
          deed: deeds.length > 0 && dice.chance(0.5) ? dice.pick(deeds) : 'plain',
        },
      ]),
    ),
    messages,
  };
}

function drawMessages(dice: Dice, stormMs: number): Message[] {
  const keys = ['a', 'b', 'c', undefined].slice(0, dice.between(1, 4));
  const spreadMs = dice.pick([0, 300, 3_000, stormMs / 2]);
  const copyShare = dice.pick([0, 0.2, 0.4]);
  // A few runs need more than one request's worth of claims.
  const count = dice.chance(0.01) ? dice.between(26, 40) : dice.between(2, 8);
  const messages: Message[] = [];
  while (messages.length < count) {
    const sentAfterMs = dice.between(0, spreadMs);
    const originals = messages.filter(({ shape }) => shape === 'envelope');
    if (originals.length > 0 && dice.chance(copyShare)) {
      const original = dice.pick(originals);
      const key = dice.chance(0.25) ? dice.pick(keys) : original.key;
      messages.push({ ...original, key, variant: dice.chance(0.3) ? 1 : 0, sentAfterMs });
      continue;
    }
    const shape = dice.chance(0.08) ? dice.pick(['junk', 'tombstone']) : 'envelope';
    messages.push({
      producer: dice.pick([0, 0, 1]),
      bizId: `m${messages.length}`,
      variant: 0,
      key: dice.pick(keys),
      shape,
      priority: dice.pick(['normal', 'normal', 'high', 'low']),
      sentAfterMs,
      delayMs: shape === 'envelope' && dice.chance(0.03) ? dice.pick([1_000, 10_000]) : undefined,
    });
  }
  return messages;
}
