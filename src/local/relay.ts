import { setTimeout as delay } from 'node:timers/promises';
import type { DynamoClient } from '../adapters/dynamodb/client.ts';
import { scanSignals } from '../adapters/dynamodb/outbox-signals.ts';
import { dynamoOutbox } from '../adapters/dynamodb/outbox.ts';
import { systemClock } from '../adapters/system-clock.ts';
import { pollOutbox, type DatabaseRelayRun } from '../publish/database-relay.ts';
import { followSignals, type RelayRun } from '../publish/relay-run.ts';

const MIN_PAUSE_MS = 500;
/** A large table, or a slow server, is scanned less often. */
const PAUSE_PER_SCAN_TIME = 5;
const MAX_PAUSE_MS = 10_000;
/** About how long stopping can take when there is a backlog. */
const ROUND_MS = 5_000;

export interface LocalRelayOptions extends Pick<RelayRun, 'log' | 'onParked' | 'onFailure'> {
  readonly client: DynamoClient;
  readonly table: string;
}

/**
 * Runs the DynamoDB outbox's relay in this process, scanning the table in place of the stream and the scheduled
 * sweep. Returns a function that stops it.
 */
export function startLocalRelay({ client, table, ...rest }: LocalRelayOptions): () => Promise<void> {
  const relay = { ...rest, outbox: dynamoOutbox(client, table), clock: systemClock };
  const stopping = new AbortController();
  const { signal } = stopping;

  async function poll(): Promise<void> {
    while (!signal.aborted) {
      const startedAt = Date.now();
      const signals = await scanSignals(client, table).catch((error: unknown) => relay.onFailure(error));
      const now = Date.now();
      const due = signals?.filter(({ dueAt }) => dueAt <= now) ?? [];
      await followSignals({ ...relay, stopAt: now + ROUND_MS }, due);
      const pauseMs = Math.min(MIN_PAUSE_MS + PAUSE_PER_SCAN_TIME * (now - startedAt), MAX_PAUSE_MS);
      await delay(pauseMs, undefined, { signal }).catch(() => {});
    }
  }

  const polling = poll();
  return () => {
    stopping.abort();
    return polling;
  };
}

/** Runs a declared relay in this process. Returns a function that stops it. */
export function startDatabaseRelay(run: Omit<DatabaseRelayRun, 'clock'>): () => Promise<void> {
  let isOver = false;
  const polling = pollOutbox({ ...run, clock: systemClock }, () => isOver);
  return () => {
    isOver = true;
    return polling;
  };
}
