import { appendFileSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { flushOutput, reserveStandardOutput, tell } from '../../src/cli/output.ts';
import { runBounded, type Defer } from '../support/bounded.ts';

const startedAt = Date.now();

/** Within `supervise`: registers a clean-up, which runs however the program ends. */
export let atEnd: Defer;

/** Within `supervise`: a folder for logs, which stays unless the check passes. */
export let evidenceFolder: string;

export const secondsSince = (time: number): number => Math.round((Date.now() - time) / 1000);

export function narrate(text: string): void {
  tell(`${String(secondsSince(startedAt)).padStart(4)} s  ${text}`);
  appendFileSync(join(evidenceFolder, 'run.log'), `${Date.now()} ${text}\n`);
}

export async function until(condition: () => boolean | Promise<boolean>, everyMs = 10): Promise<void> {
  while (!(await condition())) await sleep(everyMs);
}

/**
 * Runs a check as the whole program, with standard output kept for its report. Start it with `node --import tsx`:
 * on Ctrl-C the `tsx` command kills a busy program outright, which would leave the brokers running.
 */
export function supervise(limitMs: number, check: () => Promise<string[]>): Promise<never> {
  reserveStandardOutput();
  evidenceFolder = mkdtempSync(join(tmpdir(), 'millrace-chaos-'));
  let hasPassed = false;
  process.once('exit', () =>
    hasPassed ? rmSync(evidenceFolder, { recursive: true }) : tell(`The evidence is in ${evidenceFolder}.`),
  );
  return runBounded(limitMs, async (defer) => {
    atEnd = defer;
    atEnd(flushOutput);
    const faults = await check();
    hasPassed = faults.length === 0;
    return faults;
  });
}
