import { openSync, writeSync } from 'node:fs';
import type { Message } from 'millrace';

export const EFFECTS_FILE = 'effects.log';

let invocation = -1;
let descriptor: number | undefined;

/** Middleware: the harness numbers each event that it sends. */
export function noteInvocation({ event }: { event: object }): void {
  ({ invocation } = event as { invocation: number });
}

/**
 * Notes when `work` starts and how it ends. A consumer's processes append to one file, each line with one system
 * call, so the lines are in the order of events and outlive a SIGKILL.
 */
export async function logged(message: Message, work: () => Promise<void>): Promise<void> {
  const { bizId, partition, offset } = message;
  const log = (descriptor ??= openSync(`${process.env.TRIAL_FOLDER}/${EFFECTS_FILE}`, 'a'));
  const note = (event: string): number =>
    writeSync(log, `${event} ${bizId} ${partition} ${offset} ${invocation}\n`);
  note('start');
  try {
    await work();
  } catch (error) {
    note('fail');
    throw error;
  }
  note('done');
}
