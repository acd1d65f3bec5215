import { randomUUID } from 'node:crypto';
import { chunks, groupBy } from '../collections.ts';
import type { Clock } from '../ports/clock.ts';
import type { Line, WaitingStore } from '../ports/waiting.ts';

/**
 * How long a process goes by its copy of the directory. Whoever opens a line lets this time pass before
 * acknowledging, so the invocation that gets the key's next record knows of the line.
 */
export const TRUST_MS = 1_000;
/** A name this old without a line was listed by a process that crashed before opening the line. */
const LEFT_OVER_AFTER_MS = 3_600_000;
const PAGES_AT_ONCE = 32;
const LINES_AT_ONCE = 1_000;
/** Reading this many names costs what reading one line does: 4 KB is DynamoDB's unit. */
const NAMES_PER_READ = 64;

type Name = Pick<Line, 'id' | 'epoch'>;

/** A line that may exist. It has no epoch if the directory was not asked. */
type Candidate = Pick<Line, 'id'> & Partial<Name>;

interface Page {
  readonly version: number;
  /** By line id. */
  readonly epochs: Map<string, string[]>;
  /** How many lines have been looked for on it since it became outdated. */
  misses: number;
}

/** 256 pages, each with room for 5,000 names. */
const pageOf = (id: string): string => id.slice(0, 2);

const listedAt = ({ epoch }: Pick<Name, 'epoch'>): number => Number.parseInt(epoch, 10);

function readName(name: string): Name {
  const [id = '', epoch = ''] = name.split('/');
  return { id, epoch };
}

/** One process's copy of which keys of a group have a line. It saves a read for each key of each batch. */
export class Directory {
  readonly #store: WaitingStore;
  readonly #clock: Pick<Clock, 'now'>;
  readonly #group: string;
  readonly #pages = new Map<string, Page>();
  #versions = new Map<string, number>();
  #readAt = -Infinity;

  constructor(store: WaitingStore, clock: Pick<Clock, 'now'>, group: string) {
    this.#store = store;
    this.#clock = clock;
    this.#group = group;
  }

  /** Those of the lines that may exist. `idsOf` is not called for a group that has never had one. */
  async find(idsOf: () => ReadonlySet<string>): Promise<Candidate[]> {
    const versions = await this.#currentVersions();
    if (versions.size === 0) return [];
    const idsByPage = groupBy(idsOf(), pageOf);
    const unasked: Candidate[] = [];
    for (const [page, ids] of idsByPage) {
      const copy = this.#pages.get(page);
      if (!copy || copy.version === versions.get(page)) continue;
      // A long page is read again only once its lines' own reads have cost as much. Otherwise, while lines come and
      // go, each batch would cost more the more lines there are.
      copy.misses += ids.length;
      if (copy.misses * NAMES_PER_READ >= copy.epochs.size) continue;
      unasked.push(...ids.map((id) => ({ id })));
      idsByPage.delete(page);
    }
    await this.#refresh([...idsByPage.keys()], versions);
    const listed = [...idsByPage].flatMap(([page, ids]) =>
      ids.flatMap((id) => (this.#pages.get(page)?.epochs.get(id) ?? []).map((epoch) => ({ id, epoch }))),
    );
    return [...unasked, ...listed];
  }

  /** When the group's oldest line was opened. Infinity if it has none. */
  async oldestLineAt(): Promise<number> {
    const versions = await this.#currentVersions();
    for (const some of chunks([...versions.keys()], PAGES_AT_ONCE)) await this.#refresh(some, versions);
    let oldest: Name | undefined;
    for (const { epochs } of this.#pages.values())
      for (const [id, all] of epochs)
        for (const epoch of all)
          if (!oldest || listedAt({ epoch }) < listedAt(oldest)) oldest = { id, epoch };
    if (!oldest) return Infinity;
    const [line] = await this.#store.readLines([oldest.id]);
    if (line?.epoch !== oldest.epoch) await this.removeIfLeftOver(oldest);
    return listedAt(oldest);
  }

  /** Call it before the line is opened, so that no line exists unlisted. Gives the line's epoch. */
  async add(id: string): Promise<string> {
    const epoch = `${this.#clock.now()}-${randomUUID().slice(0, 8)}`;
    // guard: list-before-open
    await this.#store.list(this.#group, pageOf(id), `${id}/${epoch}`);
    return epoch;
  }

  /** It never rejects: a name without a line costs only a read. */
  async remove({ id, epoch }: Name): Promise<void> {
    await this.#store.unlist(this.#group, pageOf(id), `${id}/${epoch}`).catch(() => {});
  }

  /** For a name that was found without its line. */
  async removeIfLeftOver(name: Name): Promise<void> {
    if (this.#clock.now() - listedAt(name) > LEFT_OVER_AFTER_MS) await this.remove(name);
  }

  async #currentVersions(): Promise<Map<string, number>> {
    // By the clock, as a frozen process's timers do not run.
    const now = this.#clock.now();
    // guard: trust-ends
    if (now < this.#readAt || now >= this.#readAt + TRUST_MS) {
      const versions = await this.#store.readVersions(this.#group);
      [this.#versions, this.#readAt] = [versions, now];
    }
    return this.#versions;
  }

  async #refresh(pages: readonly string[], versions: ReadonlyMap<string, number>): Promise<void> {
    const outdated = pages.filter(
      (page) => (this.#pages.get(page)?.version ?? 0) !== (versions.get(page) ?? 0),
    );
    if (outdated.length === 0) return;
    const names = (await this.#store.readPages(this.#group, outdated)).map(readName);
    for (const page of outdated)
      this.#pages.set(page, { version: versions.get(page) ?? 0, epochs: new Map(), misses: 0 });
    for (const { id, epoch } of names) {
      const { epochs } = this.#pages.get(pageOf(id))!;
      epochs.set(id, [...(epochs.get(id) ?? []), epoch]);
    }
  }
}

/** Every line of a group whose id comes after `after`, some at a time and by id. */
export async function* allLines(
  store: WaitingStore,
  group: string,
  after: string = '',
): AsyncGenerator<Line[]> {
  const pages = [...(await store.readVersions(group)).keys()].filter((page) => page >= pageOf(after));
  for (const some of chunks(pages.sort(), PAGES_AT_ONCE)) {
    const ids = new Set((await store.readPages(group, some)).map((name) => readName(name).id));
    for (const next of chunks([...ids].filter((id) => id > after).sort(), LINES_AT_ONCE))
      yield (await store.readLines(next)).sort((a, b) => (a.id < b.id ? -1 : 1));
  }
}
