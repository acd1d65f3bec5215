import type { AbortSources } from '../../src/aborts/watch.ts';
import { memoryClaims } from '../../src/adapters/memory/claims.ts';
import { memoryLog, type MemoryTransaction } from '../../src/adapters/memory/log.ts';
import { memoryOutbox } from '../../src/adapters/memory/outbox.ts';
import { memoryQuotas } from '../../src/adapters/memory/quotas.ts';
import { memoryTransactionNotes } from '../../src/adapters/memory/transaction-notes.ts';
import { memoryWaiting } from '../../src/adapters/memory/waiting.ts';
import type { Claim, ClaimStore, InsertResult } from '../../src/ports/claim-store.ts';
import type { FallbackMarks } from '../../src/ports/fallback-marks.ts';
import {
  DELIVERY_TIMEOUT_MS,
  type Log,
  type LogRecord,
  type OutgoingRecord,
  type RecordContent,
} from '../../src/ports/log.ts';
import { shardOf, type Outbox, type OutboxItem } from '../../src/ports/outbox.ts';
import type { Quotas } from '../../src/ports/quotas.ts';
import type { Line, LineWrite, WaitingStore } from '../../src/ports/waiting.ts';
import type { Signal } from '../../src/publish/relay-run.ts';
import {
  CALL_HEADER,
  LABEL_HEADER,
  originAt,
  SIGNAL,
  withoutTime,
  type Label,
  type Stored,
  type Stream,
  type Waiting,
} from './history.ts';
import { Database } from './database.ts';
import type { Machine } from './machine.ts';
import type { Message } from './scenario.ts';
import type { Stage } from './stage.ts';

export const GROUP = 'shop.payments.charge';
export const TOPICS: Readonly<Record<Stream | 'marks', string>> = {
  source: 'payments',
  retry: `${GROUP}.retry`,
  dead: `${GROUP}.dlq`,
  marks: `${GROUP}.resolved`,
  'follow-ups': 'receipts',
};
const LANES = ['.high', '.low'].map((lane) => TOPICS.source + lane);
const STREAMS = new Map<string, Stream | 'marks'>([
  ...Object.entries(TOPICS).map(([stream, topic]) => [topic, stream as Stream | 'marks'] as const),
  ...LANES.map((topic) => [topic, 'source'] as const),
]);

export const isConsumed = (topic: string): boolean =>
  STREAMS.get(topic) === 'source' || topic === TOPICS.retry;

export interface Delivered {
  readonly record: LogRecord;
  readonly stored: Stored;
  readonly transaction: MemoryTransaction | undefined;
}

const textOf = (bytes: Uint8Array): string =>
  (Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes)).toString();

function header({ headers }: RecordContent<Uint8Array>, name: string): string | undefined {
  const value = headers.find((each) => each.name === name)?.value;
  return value ? textOf(value) : undefined;
}

/** An Envelope holds its sender's headers in its value. */
function sendersHeader(record: RecordContent<Uint8Array>, name: string): string | undefined {
  const envelope = (): { headers: Record<string, string> } => JSON.parse(textOf(record.value!));
  return header(record, name) ?? envelope().headers[name];
}

const labelIn = (record: RecordContent<Uint8Array>): Label =>
  header(record, 'millrace-signal') ? SIGNAL : sendersHeader(record, LABEL_HEADER)!;

const callIn = (stream: Stream, record: RecordContent<Uint8Array>): number | undefined =>
  stream === 'follow-ups' ? Number(sendersHeader(record, CALL_HEADER)) : undefined;

/** By the documented headers. */
function readStored(stream: Stream, record: LogRecord): Stored {
  const signal = header(record, 'millrace-signal');
  const { discard, endWait } = JSON.parse(signal ?? '{}') as {
    discard?: { origin: string; replays: number };
    endWait?: { action: 'retry' | 'give-up' };
  };
  return {
    label: labelIn(record),
    stream,
    lane: stream === 'source' ? record.topic.slice(TOPICS.source.length) : '',
    partition: record.partition,
    offset: record.offset,
    key: signal ? undefined : record.key?.toString(),
    reason: header(record, 'millrace-reason'),
    isGivenUp: stream === 'dead' && !!header(record, 'millrace-error')?.startsWith('Given up'),
    origin: discard ? withoutTime(discard.origin) : (header(record, 'millrace-origin') ?? originAt(record)),
    replays: discard?.replays ?? Number(header(record, 'millrace-replays') ?? 0),
    signal: signal === undefined ? undefined : discard ? 'discard' : (endWait?.action ?? 'wake'),
    call: callIn(stream, record),
  };
}

/** The in-memory Kafka and DynamoDB, and each process's unreliable way to them. */
export class Services {
  /** By topic and partition. */
  readonly records = new Map<string, Delivered[][]>();
  readonly outbox = memoryOutbox();
  readonly store = memoryClaims({
    outbox: { ...this.outbox, put: (item) => this.#put(item) },
    onWrites: ([write]) => {
      const { label, call } = write!.Put!.Item!;
      this.#stage.record({ kind: 'committed', label: label!.S!, call: Number(call!.N) });
    },
  });
  readonly waiting = memoryWaiting(this.store);
  readonly database: Database;
  onRecords: (topic: string) => void = () => {};
  onDeferred: () => void = () => {};
  /** By partition: the group's offsets on the retry topic. */
  retryOffsets: readonly number[] = [];
  onOutboxItem: (signal: Signal) => void = () => {};
  readonly #stage: Stage;
  readonly #log = memoryLog();
  readonly #transactionNotes = memoryTransactionNotes();
  readonly #quotas = memoryQuotas();
  readonly #firstTransactionAt: number;
  readonly #fallbackMarks = new Map<string, number>();
  readonly #written = new WeakSet<LineWrite>();
  readonly #ids = new Map<string, string>();
  /** By a line's epoch and an index in it: the record that was last stored there. */
  readonly #lined = new Map<string, Label>();
  #firstLetter = 0;

  constructor(stage: Stage) {
    this.#stage = stage;
    this.database = new Database(stage);
    this.#firstTransactionAt = stage.timeline.now + (stage.scenario.firstTransactionAfterMs ?? Infinity);
    for (const name of [...Object.values(TOPICS), ...(stage.scenario.lanes ? LANES : [])]) {
      const partitions = isConsumed(name) ? stage.scenario.partitions : 1;
      void this.#log.createTopic({ name, partitions, config: {} });
      this.records.set(
        name,
        Array.from({ length: partitions }, () => []),
      );
    }
  }

  async append(
    by: string,
    topic: string,
    records: readonly OutgoingRecord[],
    transaction?: MemoryTransaction,
  ): Promise<void> {
    await (transaction ?? this.#log).append(topic, records);
    const stream = STREAMS.get(topic);
    if (stream === undefined || stream === 'marks') return;
    for (const [partition, known] of (this.records.get(topic) ?? []).entries()) {
      const offset = (known.at(-1)?.record.offset ?? -1) + 1;
      for (const record of (await this.#log.read({ topic, partition, offset })).records) {
        const stored = readStored(stream, record);
        known.push({ record, stored, transaction });
        this.#stage.record({ kind: 'stored', by, record: stored });
      }
    }
    this.onRecords(topic);
  }

  transact(record: OutgoingRecord, { ends, openMs }: NonNullable<Message['transaction']>): void {
    const transaction = this.#log.beginTransaction();
    void this.append('another team', TOPICS.source, [record], transaction);
    this.#stage.timeline.after(openMs, () => {
      transaction.end(ends);
      this.#stage.record({ kind: 'note', by: 'kafka', what: `has ${labelIn(record)} ${ends}` });
      this.onRecords(TOPICS.source);
    });
  }

  abortsOf(machine: Machine): AbortSources {
    const notes = this.#transactionNotes;
    return {
      log: this.logOf(machine),
      notes: {
        get: (topic) => this.#ask(machine, 'get the note of transactions', () => notes.get(topic)),
        put: (...note) => this.#ask(machine, 'note transactions', () => notes.put(...note)),
      },
    };
  }

  logOf(machine: Machine): Log {
    const ask = <Answer>(name: string, perform: () => Promise<Answer>, timeoutMs = 10_000): Promise<Answer> =>
      machine.request({ service: 'kafka', name, timeoutMs, perform });
    return {
      ...this.#log,
      append: (topic, records, timeoutMs = DELIVERY_TIMEOUT_MS) =>
        ask(`append to ${STREAMS.get(topic)}`, () => this.append(machine.name, topic, records), timeoutMs),
      ranges: (topic) =>
        ask('ranges', async () => {
          const ranges = await this.#log.ranges(topic);
          return topic === TOPICS.dead ? [{ ...ranges[0]!, start: this.#firstLetter }] : ranges;
        }),
      committed: () => ask('fetch offsets', async () => new Map(this.retryOffsets.entries())),
      read: (from) => ask('fetch', () => this.#log.read(from)),
      usesTransactions: (_topic, _partitions, timeoutMs) =>
        ask(
          'describe producers',
          async () => this.#stage.timeline.now >= this.#firstTransactionAt,
          timeoutMs,
        ),
      // As much as a record or two, so that a batch takes several reads.
      readAborts: (from, _bytes, timeoutMs) =>
        ask('fetch committed', () => this.#log.readAborts(from, 400), timeoutMs),
    };
  }

  outboxOf(machine: Machine): Outbox {
    const { outbox } = this;
    return {
      ...outbox,
      put: (item) => this.#ask(machine, 'put in the outbox', () => this.#put(item)),
      // A sweep reads 64 shards, and a trip to each empty one would be most of a run's steps.
      due: async (shard, now) =>
        (await outbox.due(shard, now)).length === 0
          ? []
          : this.#ask(machine, 'read the outbox', () => outbox.due(shard, now)),
      remove: (items) => this.#ask(machine, 'remove from the outbox', () => outbox.remove(items)),
    };
  }

  marksOf(machine: Machine): FallbackMarks {
    const marks = this.#fallbackMarks;
    return {
      read: (topic) => this.#ask(machine, 'read a fallback mark', async () => marks.get(topic) ?? 0),
      extend: (topic, endsAt) =>
        this.#ask(machine, 'extend a fallback mark', async () => {
          marks.set(topic, Math.max(endsAt, marks.get(topic) ?? 0));
        }),
      hasDue: (shard, time) =>
        this.#ask(machine, 'read a shard', async () => (await this.outbox.due(shard, time)).length > 0),
    };
  }

  quotasOf(machine: Machine): Quotas {
    const quotas = this.#quotas;
    return {
      requests: 0,
      read: (name) => this.#ask(machine, 'read the timetable', () => quotas.read(name)),
      reserve: (...request) => this.#ask(machine, 'reserve calls', () => quotas.reserve(...request)),
    };
  }

  claimsOf(machine: Machine): ClaimStore {
    const { store } = this;
    const ask = <Answer>(name: string, perform: () => Promise<Answer>): Promise<Answer> =>
      this.#ask(machine, name, perform);
    return {
      requests: 0,
      // As in the real adapter, a failed insert is an unknown result and no rejection.
      insert: (claims) =>
        ask(`insert ${claims.length}`, () => this.#insert(machine, claims)).catch((error: Error) =>
          claims.map(() => error),
        ),
      read: (keys) => ask('read claims', () => store.read(keys)),
      replace: (seen, next) => ask(`take over ${seen.bizId}`, () => store.replace(seen, next)),
      complete: (held, ...rest) => ask(`transact ${held.bizId}`, () => store.complete(held, ...rest)),
      addPack: (...request) => ask('insert a pack', () => store.addPack(...request)),
      readBlocks: (keys) => ask('read blocks', () => store.readBlocks(keys)),
      replacePacks: (...request) => ask('merge packs', () => store.replacePacks(...request)),
      readLastPlaces: (lines) => ask('read last places', () => store.readLastPlaces(lines)),
      readSlots: (run) => ask('read a receipt', () => store.readSlots(run)),
      seal: (run, expiresAt) => ask('seal a receipt', () => store.seal(run, expiresAt)),
      writeReceipt: async (receipt) => {
        const { invocation = 0 } = machine;
        const isStored = await ask(`write receipt ${receipt.seq}`, () => store.writeReceipt(receipt));
        const claims = [...store.claims.values()].filter(({ run }) => run === receipt.run);
        if (isStored)
          this.#stage.record({ kind: 'receipt-confirmed', invocation, slots: receipt.slots, claims });
        return isStored;
      },
    };
  }

  waitingOf(machine: Machine): WaitingStore {
    const { waiting } = this;
    const ask = <Answer>(name: string, perform: () => Promise<Answer>): Promise<Answer> =>
      this.#ask(machine, name, perform);
    return {
      requests: 0,
      readVersions: (...request) => ask('read the directory', () => waiting.readVersions(...request)),
      readPages: (...request) => ask('read pages', () => waiting.readPages(...request)),
      list: (...request) => ask('list a line', () => waiting.list(...request)),
      unlist: (...request) => ask('unlist a line', () => waiting.unlist(...request)),
      readLines: (...request) => ask('read lines', () => waiting.readLines(...request)),
      write: (change) => ask(`line: ${change.kind} ${change.line.key ?? ''}`, () => this.#write(change)),
      readEntries: async (...request) => {
        const { invocation = 0 } = machine;
        const page = await ask('read entries', () => waiting.readEntries(...request));
        this.#stage.record({
          kind: 'woken',
          invocation,
          labels: page.entries.map(({ record }) => labelIn(record)),
        });
        return page;
      },
      removeEntry: (...request) => ask('remove an entry', () => waiting.removeEntry(...request)),
    };
  }

  /** Its offsets start again from 0. */
  recreate(name: string): void {
    void this.#log.deleteTopic(name);
    void this.#log.createTopic({ name, partitions: this.#stage.scenario.partitions, config: {} });
    for (const records of this.records.get(name)!) records.length = 0;
  }

  /** Retention removes a topic's oldest records first. */
  expireLetters(): void {
    const { length } = this.records.get(TOPICS.dead)![0]!;
    this.#firstLetter = this.#stage.dice.between(Math.min(this.#firstLetter + 1, length), length);
    this.#stage.record({ kind: 'letters-expired', before: this.#firstLetter });
  }

  labelAt(epoch: string, index: number): Label {
    return this.#lined.get(`${epoch}/${index}`)!;
  }

  stillWaiting(): Waiting {
    const { lines, entries } = this.waiting;
    return {
      lines: [...lines.values()].map(({ key, front }) => ({ key, isHeld: front.hold !== undefined })),
      entries: [...entries.values()].map(({ record }) => labelIn(record)),
    };
  }

  /** DynamoDB's TTL deletes each expired item on its own: at once, much later, or not in this run. */
  deleteExpired(withinMs: number): void {
    const { dice, timeline } = this.#stage;
    for (const items of [this.store.claims, this.store.receipts, this.store.blocks]) {
      for (const key of items.keys()) {
        if (dice.chance(0.3)) continue;
        timeline.after(dice.pick([0, dice.between(0, 200), dice.between(0, withinMs)]), () => {
          const item = items.get(key);
          const parts = item && 'packs' in item ? item.packs : [item];
          if (parts.every((part) => (part?.expiresAt ?? Infinity) <= timeline.now)) items.delete(key);
        });
      }
    }
  }

  #ask<Answer>(machine: Machine, name: string, call: () => Promise<Answer>): Promise<Answer> {
    const stage = this.#stage;
    const by = machine.invocation === undefined ? machine.name : `run ${machine.invocation}`;
    const narrate = (answer: Answer): Answer => {
      stage.record({ kind: 'note', by: 'dynamodb', what: `${by}: ${name}${describe(answer)}` });
      return answer;
    };
    return machine.request({
      service: 'dynamodb',
      name,
      timeoutMs: stage.dice.pick([1_000, 4_000, 12_000]),
      perform: stage.narrates ? () => call().then(narrate) : call,
    });
  }

  async #insert(machine: Machine, claims: readonly Claim[]): Promise<InsertResult[]> {
    const throttled = claims.filter(() => this.#stage.strikes('throttled'));
    if (throttled.length > 0) machine.fault(`${throttled.length} of the inserts throttled`);
    const results = await this.store.insert(claims.filter((claim) => !throttled.includes(claim)));
    return claims.map((claim) => (throttled.includes(claim) ? new Error('Throttled') : results.shift()!));
  }

  async #write(change: LineWrite): Promise<boolean> {
    // Each is a transaction, and DynamoDB knows a repeat of one by the token that the SDK gives it.
    if (this.#written.has(change)) return true;
    if (!(await this.waiting.write(change))) return false;
    this.#written.add(change);
    const { hold, lastFailure } = change.kind === 'move' ? change.front : change.line.front;
    if (change.entry) {
      const label = labelIn(change.entry.record);
      this.#lined.set(`${change.line.epoch}/${change.entry.index}`, label);
      this.#stage.record({ kind: 'lined', label });
    } else if (hold && change.claim) this.#stage.record({ kind: 'held', origin: hold.origin });
    if (lastFailure) this.onDeferred();
    return true;
  }

  async #put(given: OutboxItem): Promise<void> {
    // Without a key the random id would pick the shard, and a seed would no longer say what happens.
    if (!given.record.key && !this.#ids.has(given.id)) this.#ids.set(given.id, `keyless ${this.#ids.size}`);
    const item = { ...given, id: this.#ids.get(given.id) ?? given.id };
    const { dueAt, record, topic } = item;
    await this.outbox.put(item);
    const stream = STREAMS.get(topic) as Stream;
    this.#stage.record({
      kind: 'outboxed',
      label: labelIn(record),
      stream,
      dueAt,
      call: callIn(stream, record),
    });
    this.onOutboxItem({ shard: shardOf(item), dueAt });
  }
}

function describe(answer: unknown): string {
  if (typeof answer === 'boolean') return answer ? '' : ' (refused)';
  if (answer instanceof Uint8Array) return ` (slots ${Buffer.from(answer).toString('hex') || 'absent'})`;
  if (!Array.isArray(answer)) return '';
  return ` (${(answer as Part[]).map(describePart).join(', ')})`;
}

type Part = string | Error | Claim | Line | OutboxItem;

function describePart(part: Part): string {
  // A line's name has a random part.
  if (typeof part === 'string' || part instanceof Error) return String(part).replace(/\/.*/, '');
  if ('record' in part) return labelIn(part.record);
  if ('crashes' in part)
    return `${part.bizId} ${part.done ? 'done' : part.run === part.ticket ? 'waits' : `crashes ${part.crashes}`}`;
  const { turn, first, hold } = part.front;
  return `${part.key ?? 'own'} ${first} to ${part.next}, turn ${turn}${hold ? ', held' : ''}`;
}
