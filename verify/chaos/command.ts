import { spawn } from 'node:child_process';
import { text } from 'node:stream/consumers';
import { siblingModule } from '../../src/build/bundle.ts';
import { atEnd } from './supervise.ts';

export interface CommandTarget {
  /** The handler file. */
  readonly file: string;
  readonly env: NodeJS.ProcessEnv;
}

/** Runs a command of `millrace` over the last day, and gives all that it printed. */
export async function millrace({ file, env }: CommandTarget, ...words: string[]): Promise<string> {
  const main = siblingModule(import.meta.url, '../../src/cli/main');
  const args = ['--import', 'tsx', main, ...words, '--handlers', file, '--since', '1d'];
  const child = spawn(process.execPath, args, { env });
  atEnd(() => child.kill('SIGKILL'));
  return (await Promise.all([text(child.stdout), text(child.stderr)])).join('\n');
}
