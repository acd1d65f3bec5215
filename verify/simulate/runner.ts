import { once } from 'node:events';
import { availableParallelism } from 'node:os';
import { fileURLToPath } from 'node:url';
import { setFlagsFromString } from 'node:v8';
import { Worker } from 'node:worker_threads';
import { build, type Plugin } from 'esbuild';
import type { Failure, Tally } from './trial.ts';
import type { Findings, Task } from './worker.ts';

const RUNS_A_TASK = 50;

/** A bundle, so that a plugin can change the source on its way in and the shipped code needs no switch. */
export async function bundleSimulation(plugins: Plugin[] = []): Promise<URL> {
  const { outputFiles } = await build({
    entryPoints: [fileURLToPath(new URL('worker.ts', import.meta.url))],
    bundle: true,
    write: false,
    platform: 'node',
    format: 'esm',
    mainFields: ['module', 'main'],
    banner: {
      js: `const require = (await import('node:module')).createRequire(${JSON.stringify(import.meta.url)});`,
    },
    plugins,
  });
  return new URL(`data:text/javascript;base64,${Buffer.from(outputFiles[0]!.contents).toString('base64')}`);
}

interface RunOptions {
  readonly jobs?: number | undefined;
  readonly onProgress?: (runs: number) => void;
  readonly onFailure?: (failure: Failure) => void;
  readonly onNoticed?: (guard: string, failure: Failure) => void;
}

/** Spreads the seeds over the cores. It goes on after a failure, and stops early only when every removal has been noticed. */
export async function runSeeds(
  bundle: URL,
  { first, runs, guards }: Task,
  { jobs = availableParallelism(), onProgress, onFailure, onNoticed }: RunOptions = {},
): Promise<Findings> {
  const tally: Tally = {};
  const failures: Failure[] = [];
  const noticed: Record<string, Failure> = {};
  const unnoticed = (): string[] | undefined => guards?.filter((name) => !noticed[name]);
  let ended = 0;
  let begun = 0;

  async function work(thread: Worker): Promise<void> {
    while (begun < runs && unnoticed()?.length !== 0) {
      const task: Task = {
        first: first + begun,
        runs: Math.min(RUNS_A_TASK, runs - begun),
        guards: unnoticed(),
      };
      begun += task.runs;
      thread.postMessage(task);
      const [found] = (await once(thread, 'message')) as [Findings];
      for (const [name, count] of Object.entries(found.tally)) tally[name] = (tally[name] ?? 0) + count;
      for (const [name, failure] of Object.entries(found.noticed)) {
        if (!noticed[name]) onNoticed?.(name, failure);
        noticed[name] ??= failure;
      }
      for (const failure of found.failures) {
        onFailure?.(failure);
        // The histories of very many failures would fill the memory.
        failures.push(failures.length === 0 ? failure : { ...failure, account: '' });
      }
      ended += found.runs;
      onProgress?.(ended);
    }
  }

  // Runs make much short-lived garbage, and no core is spare to help collect it.
  setFlagsFromString(
    '--min-semi-space-size=128 --max-semi-space-size=128 --initial-old-space-size=1024 --no-parallel-scavenge',
  );
  const threads = Array.from({ length: Math.min(jobs, runs) }, () => new Worker(bundle, { execArgv: [] }));
  try {
    const working = threads.map(work);
    // Without a guard a run may never end, so no thread is waited for once nothing is left to notice.
    await Promise.race(working);
    if (unnoticed()?.length !== 0) await Promise.all(working);
  } finally {
    await Promise.all(threads.map((thread) => thread.terminate()));
  }
  return { runs: ended, tally, noticed, failures };
}
