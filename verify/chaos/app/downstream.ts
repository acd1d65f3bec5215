import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

export type Ailment = 'down' | 'slow';

const HEALTHY_MS = 4;
/** Past the handlers' time-out, so that some calls end late and others not at all. */
const SLOW_MS = 2_500;

const has = (ailment: Ailment): boolean => existsSync(`${process.env.TRIAL_FOLDER}/${ailment}`);

/** A service that is down, or slow, while a file of that name exists. */
export async function callDownstream(signal: AbortSignal): Promise<void> {
  if (has('down')) throw new Error('503 Service Unavailable');
  // Of varying length, so that records which wrongly ran side by side would end out of order.
  await sleep(Math.random() * (has('slow') ? SLOW_MS : HEALTHY_MS), undefined, { signal });
}
