import { setTimeout as sleep } from 'node:timers/promises';
import { backoffMs } from '../../backoff.ts';
import { chunks } from '../../collections.ts';
import type { DynamoClient } from './client.ts';
import type { Item } from './items.ts';
import { isRefusal } from './wire.ts';

/** The client retries failed requests, but not the failed parts of a reply whose status is 200. */
export const BATCH_ROUNDS = 4;
const KEYS_PER_READ = 100;
const BACKOFF = { firstMs: 50, maxMs: 1_000 };

/** Counts what one store sends through a client, retries included. */
export class Requests {
  count = 0;
  readonly send: DynamoClient['send'];

  constructor(client: DynamoClient) {
    const counting = { onAttempt: (): number => this.count++ };
    this.send = (operation, input) => client.send(operation, input, counting);
  }
}

/**
 * A strongly consistent batch read, in no particular order. Unprocessed keys are retried, so a missing item
 * really is absent.
 */
export async function readItems(requests: Requests, table: string, keys: readonly Item[]): Promise<Item[]> {
  const pages = Array.from(chunks(keys, KEYS_PER_READ), (some) => readSome(requests, table, some, 1));
  return (await Promise.all(pages)).flat();
}

async function readSome(requests: Requests, table: string, keys: Item[], round: number): Promise<Item[]> {
  const RequestItems = { [table]: { Keys: keys, ConsistentRead: true } };
  const reply = await requests.send('BatchGetItem', { RequestItems });
  const items = reply.Responses?.[table] ?? [];
  const unread = reply.UnprocessedKeys?.[table]?.Keys ?? [];
  if (unread.length === 0) {
    if (reply.Responses) return items;
    throw new Error('DynamoDB answered a read with an empty reply.');
  }
  // DynamoDB returns at most 1 MB from each partition at a time. A reply that made progress does not count as a
  // failed round.
  const next = unread.length < keys.length ? round : round + 1;
  if (next > BATCH_ROUNDS)
    throw new Error(
      `DynamoDB left ${unread.length} items unread in ${round} tries: is "${table}" throttled?`,
    );
  await backOff(round);
  return [...items, ...(await readSome(requests, table, unread, next))];
}

/** Waits before a retry that the client does not make by itself, with full jitter. */
export function backOff(round: number): Promise<void> {
  return sleep(Math.random() * backoffMs(BACKOFF, round));
}

/** False if DynamoDB refused the write for its condition. Any other failure leaves the result unknown, and rejects. */
export async function conditionHolds(write: Promise<unknown>): Promise<boolean> {
  try {
    await write;
    return true;
  } catch (error) {
    if (isRefusal(error, 'ConditionalCheckFailedException')) return false;
    throw error;
  }
}
