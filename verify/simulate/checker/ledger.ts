import {
  ABORTED,
  bizIdOf,
  messageOf,
  nameOf,
  typeOf,
  type Entry,
  type Label,
  type Stored,
} from '../history.ts';
import type { Deed, Scenario } from '../scenario.ts';

export type Of<Kind extends Entry['kind']> = Extract<Entry, { kind: Kind }>;

/** Gives a function that sees each entry before the ledger does, and throws `Broken`. */
export type Rule = (ledger: Ledger) => (entry: Entry) => void;

export class Broken extends Error {
  readonly promise: string;

  constructor(promise: string, what: string) {
    super(what);
    this.promise = promise;
  }
}

export interface Invocation {
  /** Those of its batch, and those that it read from lines. */
  readonly labels: Label[];
  readonly batch: readonly Stored[];
  readonly calls: Call[];
  isDisturbed: boolean;
  /** Set if the process ended: the records whose handlers were to blame, if any were. */
  culprits?: readonly Label[];
}

/** One call of a handler. */
export interface Call extends Of<'started'> {
  end?: Of<'ended'>;
  isCommitted?: boolean;
}

/** What has happened so far. */
export class Ledger {
  readonly scenario: Scenario;
  readonly functionTimeoutMs: number;
  readonly invocations = new Map<number, Invocation>();
  readonly calls = new Map<number, Call>();
  readonly running = new Set<Call>();
  /** The source records that are not ignored, by origin. */
  readonly source = new Map<string, Stored>();
  readonly letters: Stored[] = [];
  /** The records that a line has held. */
  readonly lined = new Set<Label>();
  /** In order. A transaction succeeds when it commits. */
  readonly successes: Label[] = [];
  /** `<stream> <label>`, for what Kafka and the outbox have held. */
  readonly inKafka = new Set<string>();
  readonly inOutbox = new Set<string>();
  /** The messages that have a copy or a replay from after their `dedup.ttl`, which is a new message. */
  readonly renewed = new Set<string>();
  /** By origin: the greatest replay count among its discarded letters. */
  readonly discards = new Map<string, number>();
  readonly endedWaits: Of<'ending-wait'>[] = [];
  /** The offset of the oldest letter that retention has left. */
  firstLetter = 0;
  readonly #firstStoredAt = new Map<string, number>();

  constructor(scenario: Scenario, functionTimeoutMs: number) {
    this.scenario = scenario;
    this.functionTimeoutMs = functionTimeoutMs;
  }

  note(entry: Entry): void {
    const invocation = 'invocation' in entry ? this.invocations.get(entry.invocation ?? 0) : undefined;
    switch (entry.kind) {
      case 'stored':
        return this.#store(entry);
      case 'outboxed':
        return void this.inOutbox.add(`${entry.stream} ${entry.label}`);
      case 'lined':
        return void this.lined.add(entry.label);
      case 'ending-wait':
        return void this.endedWaits.push(entry);
      case 'letters-expired':
        return void (this.firstLetter = entry.before);
      case 'invoked': {
        const { batch } = entry;
        const labels = batch.map(({ label }) => label);
        return void this.invocations.set(entry.invocation, { batch, labels, calls: [], isDisturbed: false });
      }
      case 'woken':
        return void invocation?.labels.push(...entry.labels);
      case 'started': {
        const call = { ...entry };
        this.calls.set(call.call, call);
        this.running.add(call);
        return void invocation?.calls.push(call);
      }
      case 'ended': {
        const call = this.calls.get(entry.call)!;
        call.end = entry;
        this.running.delete(call);
        if (!entry.failure && !this.transacts(call.label)) this.successes.push(call.label);
        return;
      }
      case 'committed':
        this.calls.get(entry.call)!.isCommitted = true;
        return void this.successes.push(entry.label);
      case 'died':
        return invocation && this.#die(invocation, entry);
      case 'fault':
        if (invocation) invocation.isDisturbed = true;
        return;
      default:
        return;
    }
  }

  isDone(label: Label): boolean {
    return this.successes.includes(label);
  }

  isLettered(label: Label, reason?: string): boolean {
    return this.letters.some((letter) => letter.label === label && (!reason || letter.reason === reason));
  }

  /** Whether retention has removed each letter of this record from that replay on. False if it has had none. */
  hasExpired({ origin, replays }: Pick<Stored, 'origin' | 'replays'>): boolean {
    const last = this.letters.findLast((letter) => letter.origin === origin && letter.replays >= replays);
    return last !== undefined && last.offset < this.firstLetter;
  }

  /** How often an operator has asked for that. */
  timesAsked(verb: Of<'ending-wait'>['verb'], label: Label): number {
    return this.endedWaits.filter((each) => each.verb === verb && each.label === label).length;
  }

  deedOf(label: Label): Deed {
    return this.scenario.handlers[bizIdOf(label)]!.deed;
  }

  transacts(label: Label): boolean {
    return this.scenario.hasInbox || this.deedOf(label).endsWith('transact');
  }

  isJunk(label: Label): boolean {
    return this.scenario.messages.some(({ bizId, shape }) => bizId === bizIdOf(label) && shape === 'junk');
  }

  /** For its type, or as its Kafka transaction is aborted. */
  isIgnored(label: Label): boolean {
    const type = typeOf(label);
    return (
      label.includes(ABORTED) || type === 'Unknown' || (type === 'Noted' && this.scenario.handler === 'on')
    );
  }

  /** Whether its message is sent with two payloads. */
  hasRival(label: Label): boolean {
    const { dedupBy, messages } = this.scenario;
    return (
      dedupBy === 'bizId' && messages.some((each) => nameOf(each) === messageOf(label) && each.variant > 0)
    );
  }

  /** The source records of its message, in the order in which they were stored. */
  copiesOf(label: Label): Stored[] {
    return [...this.source.values()].filter((record) => messageOf(record.label) === messageOf(label));
  }

  #store({ record, time }: Of<'stored'>): void {
    const { stream, label, origin, replays, signal } = record;
    this.inKafka.add(`${stream} ${label}`);
    if (this.isIgnored(label)) return;
    if (signal === 'discard') this.discards.set(origin, Math.max(replays, this.discards.get(origin) ?? 0));
    if (stream === 'dead') this.letters.push(record);
    if (stream === 'source') this.source.set(origin, record);
    if (stream !== 'source' && (stream !== 'retry' || signal)) return;
    const message = messageOf(label);
    const firstAt = this.#firstStoredAt.get(message) ?? time;
    this.#firstStoredAt.set(message, firstAt);
    if (time - firstAt >= this.scenario.ttl - 2 * this.scenario.skewMs) this.renewed.add(message);
  }

  #die(invocation: Invocation, { culprit, cause }: Of<'died'>): void {
    const hung = invocation.calls.filter((call) => this.running.delete(call)).map(({ label }) => label);
    invocation.culprits = culprit ? [culprit] : cause.startsWith('exits') ? hung : [];
  }
}

export const sharesKey = (a: Stored, b: Stored): boolean =>
  a.key !== undefined && a.key === b.key && a.lane === b.lane;
