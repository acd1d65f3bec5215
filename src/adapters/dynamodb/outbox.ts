import type { WriteRequest } from '@aws-sdk/client-dynamodb';
import { chunks } from '../../collections.ts';
import { describeError } from '../../errors.ts';
import type { Clock } from '../../ports/clock.ts';
import type { Outbox, OutboxItem, ParkedItem } from '../../ports/outbox.ts';
import type { DynamoClient } from './client.ts';
import { readNumber, type Item } from './items.ts';
import {
  fromStored,
  headKey,
  identify,
  LARGE,
  PARKED,
  partKeysOf,
  shardKey,
  sortKey,
  toStored,
} from './outbox-item.ts';
import { backOff } from './requests.ts';

const WRITES_PER_BATCH = 25;
const BATCH_ROUNDS = 6;
const MAX_ERROR_LENGTH = 1_000;
/**
 * Parts without a head count as orphans this long after their due time. By then no write of the head can still be
 * in flight.
 */
const STRAY_AFTER_MS = 24 * 3_600_000;

export interface DynamoOutbox extends Outbox {
  /** Deletes the parts whose head was refused, or was removed without them. It starts nothing after `stopAt`. */
  removeStrays(clock: Pick<Clock, 'now'>, stopAt: number): Promise<void>;
}

export function outboxTable(table: string | undefined): string {
  if (table) return table;
  throw new Error('No outbox is named. Set MILLRACE_OUTBOX to the outbox table.');
}

/** Stores all but the head of an item, and gives the head. */
export async function storeParts(client: DynamoClient, table: string, item: OutboxItem): Promise<Item> {
  const { head, extras } = toStored(item);
  const [entry, ...parts] = extras;
  const put = (Item: Item): Promise<unknown> => client.send('PutItem', { TableName: table, Item });
  if (entry) await put(entry);
  await Promise.all(parts.map(put));
  return head;
}

const keyOf = ({ pk, sk }: Item): Item => ({ pk, sk }) as Item;

/** A placeholder for an item that cannot be read, so that it can be parked and listed. */
function unreadable(head: Item, error: unknown): ParkedItem {
  const record = { key: null, value: null, headers: [], timestamp: 0 };
  return { ...identify(head), topic: head.topic?.S ?? '', record, error: describeError(error) };
}

export function dynamoOutbox(client: DynamoClient, table: string): DynamoOutbox {
  async function get(Key: Item): Promise<Item | undefined> {
    return (await client.send('GetItem', { TableName: table, Key, ConsistentRead: true })).Item;
  }

  /** Undefined if another relay has removed the item since its head was read. Rejects only if DynamoDB fails. */
  async function load(head: Item): Promise<OutboxItem | ParkedItem | undefined> {
    let keys: Item[];
    try {
      keys = partKeysOf(head);
    } catch (error) {
      return unreadable(head, error);
    }
    const parts = await Promise.all(keys.map(get));
    if (!parts.every((part) => part !== undefined)) {
      return (await get(keyOf(head))) && unreadable(head, 'It is damaged: a part of its body is missing.');
    }
    try {
      return fromStored(head, parts);
    } catch (error) {
      return unreadable(head, error);
    }
  }

  async function* pages(pk: string, before: string, after?: Item): AsyncGenerator<Item[]> {
    let ExclusiveStartKey = after;
    do {
      const page = await client.send('Query', {
        TableName: table,
        KeyConditionExpression: 'pk = :pk AND sk < :before',
        ExpressionAttributeValues: { ':pk': { S: pk }, ':before': { S: before } },
        ConsistentRead: true,
        ExclusiveStartKey,
      });
      yield page.Items ?? [];
      ExclusiveStartKey = page.LastEvaluatedKey;
    } while (ExclusiveStartKey);
  }

  async function* list(
    pk: string,
    after: Pick<OutboxItem, 'dueAt' | 'id'> | undefined,
  ): AsyncGenerator<{ head: Item; item: OutboxItem }> {
    const start = after && { pk: { S: pk }, sk: { S: sortKey(after.dueAt, after.id) } };
    for await (const heads of pages(pk, '~', start)) {
      for (const head of heads) {
        const item = await load(head);
        if (item) yield { head, item };
      }
    }
  }

  async function deleteAll(keys: readonly Item[]): Promise<void> {
    for (const some of chunks(keys, WRITES_PER_BATCH)) {
      let left: WriteRequest[] = some.map((Key) => ({ DeleteRequest: { Key } }));
      for (let round = 1; left.length > 0; round++) {
        if (round > BATCH_ROUNDS)
          throw new Error(`DynamoDB left ${left.length} outbox items undeleted: is "${table}" throttled?`);
        if (round > 1) await backOff(round);
        const reply = await client.send('BatchWriteItem', { RequestItems: { [table]: left } });
        left = reply.UnprocessedItems?.[table] ?? [];
      }
    }
  }

  /** Deletes the `LARGE` entries last. After a crash in between, the next sweep still finds the remaining parts. */
  async function deleteParts(entries: readonly Item[]): Promise<void> {
    await deleteAll(entries.flatMap(partKeysOf));
    await deleteAll(entries.map(keyOf));
  }

  /**
   * Reads the shard and the parked list in one transaction. Two reads could both miss a head that is being parked
   * or released.
   */
  function hasHead(entry: Item): Promise<boolean> {
    const places = [shardKey(readNumber(entry, 'shard')), PARKED];
    return hasAny(places.map((pk) => keyOf({ ...entry, pk: { S: pk } })));
  }

  /**
   * Whether the page lacks an item that must be sent first. A query is not isolated from transactions: of two
   * messages committed together, it can return only the second. A predecessor that no longer exists has been
   * sent.
   */
  async function missesEarlierItem(heads: readonly Item[]): Promise<boolean> {
    const found = new Set(heads.map(({ sk }) => sk?.S));
    for (const { pk, follows } of heads) {
      if (!follows?.S || found.has(follows.S)) continue;
      const isStored = await hasAny([{ pk, sk: follows } as Item]).catch((error: Error) => {
        // The read conflicted with the transaction that is writing the item.
        if (error.name === 'TransactionCanceledException') return true;
        throw error;
      });
      if (isStored) return true;
    }
    return false;
  }

  /** A transactional read. Unlike a query, it sees all of a transaction's writes or none. */
  async function hasAny(keys: readonly Item[]): Promise<boolean> {
    const TransactItems = keys.map((Key) => ({ Get: { TableName: table, Key, ProjectionExpression: 'pk' } }));
    const { Responses } = await client.send('TransactGetItems', { TransactItems });
    // A reply without responses does not show that the items are absent.
    return !Responses || Responses.some((response) => response?.Item);
  }

  /**
   * Moves a head only if it still exists. Otherwise a slow relay could restore an item that another has sent, and
   * whose parts are gone.
   */
  async function move(from: Item, to: Item): Promise<void> {
    const TransactItems = [
      { Delete: { TableName: table, Key: from, ConditionExpression: 'attribute_exists(pk)' } },
      { Put: { TableName: table, Item: to } },
    ];
    await client.send('TransactWriteItems', { TransactItems }).catch(async (error: unknown) => {
      if (await get(from)) throw error;
    });
  }

  function park(from: Item, head: Item, { dueAt, id }: OutboxItem, error: string): Promise<void> {
    return move(from, {
      ...head,
      pk: { S: PARKED },
      sk: { S: sortKey(dueAt, id) },
      error: { S: error.slice(0, MAX_ERROR_LENGTH).toWellFormed() },
    });
  }

  async function loadOrPark(head: Item, onParked?: (item: ParkedItem) => void): Promise<OutboxItem[]> {
    const item = await load(head);
    if (!item) return [];
    const { pk, sk } = headKey(item);
    if (!('error' in item) && pk?.S === head.pk?.S && sk?.S === head.sk?.S) return [item];
    // Park an item that is stored under the wrong key. `remove` would miss it, so it would be sent again for
    // ever.
    const parked: ParkedItem = { error: 'It is stored under the wrong key.', ...item };
    await park(keyOf(head), head, parked, parked.error);
    onParked?.(parked);
    return [];
  }

  async function due(
    shard: number,
    now: number,
    onParked?: (item: ParkedItem) => void,
    round: number = 1,
  ): Promise<OutboxItem[]> {
    for await (const heads of pages(shardKey(shard), sortKey(now + 1, ''))) {
      if (await missesEarlierItem(heads)) {
        if (round === BATCH_ROUNDS)
          throw new Error(`A transaction is still writing to shard ${shard} of "${table}".`);
        await backOff(round);
        return due(shard, now, onParked, round + 1);
      }
      // A page is at most 1 MB of heads, so even with their parts it is a few records of the largest size.
      const items = (await Promise.all(heads.map((head) => loadOrPark(head, onParked)))).flat();
      if (items.length > 0) return items;
    }
    return [];
  }

  return {
    async put(item) {
      await client.send('PutItem', { TableName: table, Item: await storeParts(client, table, item) });
    },

    due,

    async remove(items) {
      // Heads first. A crash in between then leaves orphaned parts, which the sweep deletes, and never an item
      // without its body.
      await deleteAll(items.map((item) => headKey(item)));
      await deleteParts(items.flatMap((item) => toStored(item).extras.slice(0, 1)));
    },

    async removeStrays(clock, stopAt) {
      for await (const entries of pages(LARGE, sortKey(clock.now() - STRAY_AFTER_MS, ''))) {
        for (const entry of entries) {
          if (clock.now() >= stopAt) return;
          if (!(await hasHead(entry))) await deleteParts([entry]);
        }
      }
    },

    park: (item, error) => park(headKey(item), toStored(item).head, item, error),

    async *parked(after) {
      for await (const { head, item } of list(PARKED, after)) yield { ...item, error: head.error?.S ?? '' };
    },

    async *unsent(shard, after) {
      for await (const { item } of list(shardKey(shard), after)) yield item;
    },

    async release(item) {
      // Read the stored head, since `item` may be only the placeholder for an unreadable one.
      const parked = await get(headKey(item, PARKED));
      if (!parked) return;
      const { error: _, ...head } = parked;
      await move(keyOf(parked), { ...head, ...headKey(item) });
    },

    async discard(item) {
      // Delete only the head. The sweep deletes the orphaned parts.
      const { Attributes } = await client.send('DeleteItem', {
        TableName: table,
        Key: headKey(item, PARKED),
        ReturnValues: 'ALL_OLD',
      });
      return Attributes !== undefined;
    },
  };
}
