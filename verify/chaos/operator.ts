import { setTimeout as sleep } from 'node:timers/promises';
import { systemClock } from '../../src/adapters/system-clock.ts';
import { listLetters } from '../../src/operate/letters/list.ts';
import { discardLetters } from '../../src/operate/letters/resolve.ts';
import type { Trial } from './trial.ts';

const PAUSE_MS = 1_000;

/** Discards the dead letters as they come, which releases their keys. Gives its stop. */
export function startDiscarding({ resources: { log }, consumer, effects }: Trial): () => Promise<void> {
  const resources = { log, consumers: [consumer], clock: systemClock };
  let isStopped = false;

  async function discard(): Promise<void> {
    const { letters } = await listLetters(resources, { consumer: consumer.group });
    if (letters.length === 0) return;
    for (const { bizId, partition, offset } of letters)
      effects.noteDiscard({ id: bizId!, partition, offset });
    await discardLetters(resources, {
      consumer: consumer.group,
      filter: { ids: letters.map(({ id }) => id) },
    });
  }

  async function run(): Promise<void> {
    // It rejects while a broker is down, and is then simply tried again.
    for (; !isStopped; await sleep(PAUSE_MS)) await discard().catch(() => {});
  }

  const running = run();
  return () => {
    isStopped = true;
    return running;
  };
}
