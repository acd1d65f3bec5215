import { openSync, readFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { EFFECTS_FILE } from './app/logged.ts';
import type { Copy, Effect } from './history.ts';

/** Follows the file that a consumer's handlers append to. */
export class EffectLog {
  readonly #reader: number;
  readonly #writer: number;
  readonly #effects: Effect[] = [];
  /** By id. */
  readonly #starts = new Map<string, number>();
  #calls = 0;
  #firstTimeSuccess: Effect | undefined;
  #unfinishedLine = '';

  constructor(folder: string) {
    // A write moves the position of its descriptor, so the writer has another.
    this.#writer = openSync(join(folder, EFFECTS_FILE), 'a');
    this.#reader = openSync(join(folder, EFFECTS_FILE), 'r');
  }

  read(): readonly Effect[] {
    const lines = (this.#unfinishedLine + readFileSync(this.#reader, 'utf8')).split('\n');
    this.#unfinishedLine = lines.pop()!;
    for (const line of lines) {
      const [event, id, ...numbers] = line.split(' ') as [Effect['event'], string];
      const [partition, offset, invocation] = numbers.map(Number) as [number, number, number];
      const effect = { event, id, partition, offset, invocation };
      this.#effects.push(effect);
      if (event === 'done' && this.#starts.get(id) === 1) this.#firstTimeSuccess = effect;
      if (event !== 'start') continue;
      this.#starts.set(id, (this.#starts.get(id) ?? 0) + 1);
      this.#calls++;
    }
    return this.#effects;
  }

  noteDiscard({ id, partition, offset }: Copy): void {
    writeSync(this.#writer, `discard ${id} ${partition} ${offset} -1\n`);
  }

  /** How many messages have reached a handler. */
  reached(): number {
    this.read();
    return this.#starts.size;
  }

  /** The same, with each retry and repeat. */
  calls(): number {
    this.read();
    return this.#calls;
  }

  /** The latest success of a message that had not run before. */
  firstTimeSuccess(): Effect | undefined {
    this.read();
    return this.#firstTimeSuccess;
  }
}
