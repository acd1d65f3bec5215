// For each task, tries its seeds and posts the result.
import { on } from 'node:events';
import { parentPort } from 'node:worker_threads';
import { trial, type Failure, type Tally } from './trial.ts';

export interface Task {
  readonly first: number;
  readonly runs: number;
  /** The guards to remove, one at a time, from each run in which they matter. Needs a bundle with switches. */
  readonly guards?: readonly string[];
}

export interface Findings {
  readonly runs: number;
  readonly tally: Tally;
  /** With every guard in place. */
  readonly failures: readonly Failure[];
  /** By guard: the first run that failed without it. */
  readonly noticed: Readonly<Record<string, Failure>>;
}

/** What the switches of removal.ts call. */
class GuardSwitch {
  removed: string | undefined;
  /** The guards without which this run could have gone another way. */
  readonly mattered = new Set<string>();

  compare(name: string, value: unknown, withoutGuard: unknown): unknown {
    if ((value || false) !== (withoutGuard || false)) this.mattered.add(name);
    return value;
  }
}

const guardSwitch = new GuardSwitch();
Object.assign(globalThis, { guardSwitch });

// Handlers and requests fail by the thousand, and nobody reads their stacks.
Error.stackTraceLimit = 0;

const thrown: unknown[] = [];
process.on('unhandledRejection', (error) => thrown.push(error));

async function attempt(seed: number, removed?: string, tally?: Tally): Promise<Failure | undefined> {
  guardSwitch.removed = removed;
  guardSwitch.mattered.clear();
  const failure = await trial(seed, tally).catch((error: unknown) => void thrown.push(error));
  if (thrown.length === 0) return failure;
  const what = String(thrown.splice(0)[0]);
  // A removal that only breaks the code shows nothing about the checker.
  if (removed) throw new Error(`Seed ${seed} without ${removed} threw ${what}`);
  return { seed, promise: 'no uncaught error', what, account: '' };
}

async function perform({ first, runs, guards = [] }: Task): Promise<Findings> {
  const tally: Tally = {};
  const noticed: Record<string, Failure> = {};
  const failures: Failure[] = [];
  for (let seed = first; seed < first + runs; seed++) {
    const failure = await attempt(seed, undefined, tally);
    if (failure) failures.push(failure);
    for (const name of guards.filter(
      (each) => !failure && !noticed[each] && guardSwitch.mattered.has(each),
    )) {
      const without = await attempt(seed, name);
      if (without) noticed[name] = without;
    }
  }
  return { runs, tally, failures, noticed };
}

for await (const [task] of on(parentPort!, 'message')) parentPort!.postMessage(await perform(task as Task));
