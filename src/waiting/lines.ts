import pLimit from 'p-limit';
import { REQUESTS_AT_ONCE } from '../claims/run-claims.ts';
import { settleAll } from '../collections.ts';
import { readWaiting, type Original } from '../dead-letters/format.ts';
import { sleep } from '../ports/clock.ts';
import type { LogWriter } from '../ports/log.ts';
import type { Outbox } from '../ports/outbox.ts';
import { storedBytes } from '../kafka-sizes.ts';
import type { LineEntry, LastFailure } from '../ports/waiting.ts';
import { LineHandle, type LineServices } from './line.ts';
import { endsWait, writeSignal, type Signal } from './signal.ts';

/** About what one of Lambda's events holds. */
const MAX_READ_BYTES = 6_000_000;
const LINES_READ_AT_ONCE = 8;
const MIN_ENTRIES_PER_LINE = 5;
const SIGNAL_TIMEOUT_MS = 10_000;

interface LinesOptions extends Omit<LineServices, 'hasEnded'> {
  readonly log: Pick<LogWriter, 'append'>;
  readonly outbox: Pick<Outbox, 'put'> | undefined;
  readonly retryTopic: string;
}

/** What the signals for one line have brought. */
export interface Woken {
  readonly line: LineHandle;
  readonly records: readonly { readonly entry: LineEntry; readonly original: Original }[];
  /** Set if the signal must be delivered again: when the line is due. */
  readonly againAt?: number;
  /** The last failure of the first record, if an operator has given up on it. */
  readonly givenUp?: LastFailure | undefined;
}

/** The lines that one invocation has met. docs/internals/protocols.md has the protocol and its races. */
export class Lines {
  readonly #options: LinesOptions;
  readonly #services: LineServices;
  readonly #handles = new Map<string, LineHandle>();
  readonly #toSignal = new Set<string>();
  readonly #requests = pLimit(REQUESTS_AT_ONCE);
  #bytesRead = 0;
  #hasEnded = false;
  #isFinished = false;

  constructor(options: LinesOptions) {
    this.#options = options;
    this.#services = { ...options, hasEnded: () => this.#hasEnded };
  }

  /** True in the usual batch, whose keys have no lines. */
  get isEmpty(): boolean {
    return this.#handles.size === 0 && this.#toSignal.size === 0;
  }

  /** Undefined if neither the directory nor a signal has named the line. */
  known(id: string): LineHandle | undefined {
    return this.#handles.get(id);
  }

  handle(id: string): LineHandle {
    const handle = this.#handles.get(id) ?? new LineHandle(this.#services, id);
    this.#handles.set(id, handle);
    return handle;
  }

  /** Reads those of the batch's lines that may exist. */
  async lookUp(idsOf: () => ReadonlySet<string>): Promise<void> {
    const { directory, store } = this.#options;
    const names = (await directory.find(idsOf)).filter(({ id }) => !this.#handles.has(id));
    if (names.length === 0) return;
    for (const line of await store.readLines([...new Set(names.map(({ id }) => id))]))
      this.handle(line.id).see(line);
    const lineless = names.flatMap(({ id, epoch }) =>
      epoch === undefined || epoch === this.known(id)?.line?.epoch ? [] : { id, epoch },
    );
    await Promise.all(lineless.map((name) => this.#requests(() => directory.removeIfLeftOver(name))));
  }

  /** Reads the records that may run now, about `batchSize` of them in all. `signals` are by line. */
  async wake(
    signals: ReadonlyMap<string, readonly Signal[]>,
    batchSize: number,
  ): Promise<Map<string, Woken>> {
    const lines = await this.#options.store.readLines([...signals.keys()]);
    const count = Math.max(MIN_ENTRIES_PER_LINE, Math.floor(batchSize / lines.length));
    const limit = pLimit(LINES_READ_AT_ONCE);
    const woken = lines.map(async (line) => {
      const handle = this.handle(line.id);
      handle.see(line);
      return [line.id, await limit(() => this.#wake(handle, signals.get(line.id)!, count))] as const;
    });
    return new Map(await settleAll(woken));
  }

  /** For a line that holds a copy of a redelivered record: whoever stored it may have died before signalling. */
  signalAtEnd(id: string): void {
    this.#toSignal.add(id);
  }

  /** Moves the fronts, sends the signals, and waits until every process will know of the new lines. */
  async finish(): Promise<void> {
    const { clock, log, outbox, retryTopic } = this.#options;
    const direct: Signal[] = [];
    const finishLine = async (handle: LineHandle): Promise<void> => {
      if (!(await handle.advance())) throw new LineMovedError();
      if (this.#toSignal.has(handle.id)) await handle.reread();
      else if (!handle.owesSignal) return;
      const { line, isStatedDelay } = handle;
      if (!line || line.front.hold) return;
      const { dueAt, turn } = line.front;
      if (dueAt === undefined || !outbox) return void direct.push({ line: line.id });
      // With the same id each time, so that a redelivery adds no second signal.
      const id = `${line.id}-${line.openedAt}-${turn}`;
      const record = writeSignal(
        { line: line.id, dueAt, ...(isStatedDelay && { isStatedDelay }) },
        clock.now(),
      );
      await outbox.put({ id, dueAt, topic: retryTopic, record });
    };
    for (const id of this.#toSignal) this.handle(id);
    const handles = [...this.#handles.values()];
    await settleAll(handles.map((handle) => this.#requests(finishLine, handle)));
    const records = direct.map((signal) => writeSignal(signal, clock.now()));
    if (records.length > 0) await log.append(retryTopic, records, SIGNAL_TIMEOUT_MS);

    const knownAt = handles.reduce((latest, handle) => Math.max(latest, handle.knownAt), -Infinity);
    // guard: trust-wait
    while (clock.now() < knownAt) await sleep(clock, knownAt - clock.now());
    this.#isFinished = true;
  }

  /** Nothing is changed afterwards. False if the lines are not finished, so that nothing may be acknowledged. */
  end(): boolean {
    this.#hasEnded = true;
    return this.#isFinished || this.isEmpty;
  }

  async #wake(handle: LineHandle, signals: readonly Signal[], count: number): Promise<Woken> {
    const { store, clock, outbox } = this.#options;
    const nothing: Woken = { line: handle, records: [] };
    handle.owesSignal = true;
    const { hold } = handle;
    // A discard releases the key only if it is for the latest letter. A replay raises the hold's count before it runs,
    // so discarding the older letter cannot let the queued records run beside it.
    // guard: discard-count, discard-origin
    const isDiscarded = signals.some(
      ({ discard }) => hold && discard?.origin === hold.origin && discard.replays >= hold.replays,
    );
    if (isDiscarded && !(await handle.release())) return { ...nothing, againAt: clock.now() };
    const { line } = handle;
    if (!line) return nothing;

    const { first, dueAt, lastFailure } = line.front;
    const actions = signals.flatMap(({ endWait }) =>
      endWait && endsWait(endWait, line) ? endWait.action : [],
    );
    const isEarly =
      dueAt !== undefined && dueAt > clock.now() && !signals.some((signal) => dueAt <= (signal.dueAt ?? 0));
    if (isEarly && actions.length === 0) return outbox ? nothing : this.#leave(handle, dueAt);
    if (this.#bytesRead >= MAX_READ_BYTES) return this.#leave(handle, clock.now());

    // Read only the first record if it has failed before, as it may well fail again.
    const to = Math.min(line.next, first + (dueAt !== undefined || handle.hold ? 1 : count));
    const { entries, end } = await store.readEntries(line, first, to, MAX_READ_BYTES - this.#bytesRead);
    for (const { record } of entries) this.#bytesRead += storedBytes(record);
    if (entries.length === 0 && (end > first || !handle.hold)) handle.skipTo(end);
    // guard: held-entries-stay
    const records = entries
      .map((entry) => ({ entry, original: readWaiting(entry.record) }))
      // A hold is written before its letter, so a crash can leave the record itself at the front.
      .filter(({ entry, original }) => !handle.hold || handle.isHeldFor(original, entry.claim.key));
    return { line: handle, records, givenUp: actions.includes('give-up') ? lastFailure : undefined };
  }

  #leave(handle: LineHandle, againAt: number): Woken {
    handle.owesSignal = false;
    return { line: handle, records: [], againAt };
  }
}

/** No fault: the batch comes again, and finds the line as it is now. */
export class LineMovedError extends Error {
  override readonly name = 'LineMovedError';
}
