import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { bundle, siblingModule } from '../src/build/bundle.ts';
import { scratchFolder } from '../src/local/scratch.ts';
import type { Pair } from './sides/side.ts';
import type { Reply, Timing } from './worker.ts';
import { freshBatch, type Workload } from './workload.ts';

/** A file in `sides/`. */
export type FunctionName =
  | 'ours'
  | 'ours-in-memory'
  | 'ours-position'
  | 'ours-batch'
  | 'ours-publish'
  | 'ours-postgres'
  | 'ours-postgres-batch'
  | 'pg-message'
  | 'pg-bulk'
  | 'peer'
  | 'peer-publish'
  | 'bare-loop'
  | 'bulk-loop';

export const AGAINST_POWERTOOLS: Pair<FunctionName> = { ours: 'ours', peer: 'peer' };

/** Powertools imports them only for those formats. */
const UNUSED_CODECS = ['avro-js', 'protobufjs'];

export interface Container {
  invoke(workload: Workload): Promise<Timing>;
}

const bundles = new Map<string, string>();

/** By the function that the CDK construct calls. BENCH_BUNDLES keeps them in that folder, for a profiler. */
function bundled(name: string): string {
  if (!bundles.has(name)) {
    const outdir = join(process.env.BENCH_BUNDLES ?? scratchFolder(), name);
    const externalModules = name.startsWith('sides/peer') ? UNUSED_CODECS : [];
    bundles.set(
      name,
      bundle(siblingModule(import.meta.url, name), outdir, { bundling: { externalModules } }).file,
    );
  }
  return bundles.get(name)!;
}

/** A new process, so that no side pays for another's garbage or warms up its code. */
export async function withContainer<T>(
  name: FunctionName,
  env: NodeJS.ProcessEnv,
  action: (container: Container) => Promise<T>,
): Promise<T> {
  const child = fork(bundled('worker'), [bundled(`sides/${name}`)], {
    env: { ...env, AWS_LAMBDA_FUNCTION_NAME: 'bench', NODE_COMPILE_CACHE: undefined },
    execArgv: ['--no-warnings', ...(env.BENCH_NODE_FLAGS?.split(' ') ?? [])],
    stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
  });
  const exited = once(child, 'exit');

  function nextMessage<Message>(): Promise<Message> {
    return new Promise((resolve, reject) => {
      const onExit = (): void => reject(new Error(`The "${name}" side failed; its error is above.`));
      child.once('exit', onExit).once('message', (message) => {
        child.off('exit', onExit);
        resolve(message as Message);
      });
    });
  }

  try {
    await nextMessage();
    return await action({
      // Made and checked here, so that the function's process holds only what it would on Lambda.
      async invoke(workload) {
        const batch = freshBatch(workload);
        child.send(batch.event);
        const { timing, booked } = await nextMessage<Reply>();
        batch.check(new Map(booked));
        return timing;
      },
    });
  } finally {
    if (child.connected) child.disconnect();
    await exited;
  }
}

export function withContainers<T>(
  names: Pair<FunctionName>,
  env: NodeJS.ProcessEnv,
  action: (containers: Pair<Container>) => Promise<T>,
): Promise<T> {
  return withContainer(names.ours, env, (ours) =>
    withContainer(names.peer, env, (peer) => action({ ours, peer })),
  );
}
