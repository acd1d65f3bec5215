import type { TransactWriteItem } from '@aws-sdk/client-dynamodb';
import { storedBytes } from '../../kafka-sizes.ts';
import type { LineEntry, WaitingStore } from '../../ports/waiting.ts';
import { claimToItem, whileHeld } from './claim-item.ts';
import type { DynamoClient } from './client.ts';
import { checkVersion, numberValue, VERSION, type Item } from './items.ts';
import {
  entryFromItems,
  entryKey,
  entryPartKeys,
  entryToItems,
  lineFromItem,
  lineKey,
  lineWrite,
} from './line-item.ts';
import { conditionHolds, readItems, Requests } from './requests.ts';
import { transact } from './transactions.ts';

/** This many entries of the largest size fit in the 16 MB of one reply. */
const ENTRIES_PER_READ = 25;
const PAGE_PREFIX = 'p';

const versionsKey = (group: string): Item => ({ pk: { S: `directory#${group}` } });
const pageKey = (group: string, page: string): Item => ({ pk: { S: `directory#${group}#${page}` } });

/** In the claims' table. None of its items expires. */
export function dynamoWaiting(client: DynamoClient, TableName: string): WaitingStore {
  const requests = new Requests(client);

  async function get(Key: Item): Promise<Item | undefined> {
    const { Item } = await requests.send('GetItem', { TableName, Key, ConsistentRead: true });
    if (Item) checkVersion(Item);
    return Item;
  }

  async function update(
    Key: Item,
    action: 'ADD' | 'DELETE',
    name: string,
    value: Item[string],
  ): Promise<void> {
    await requests.send('UpdateItem', {
      TableName,
      Key,
      UpdateExpression: `SET #v = :v ${action} #name :value`,
      ExpressionAttributeNames: { '#v': 'v', '#name': name },
      ExpressionAttributeValues: { ':v': VERSION, ':value': value },
    });
  }

  // Changes the page, and then raises its version. Both updates are harmless if the client repeats them.
  const changePage =
    (action: 'ADD' | 'DELETE'): WaitingStore['list'] =>
    async (group, page, name) => {
      await update(pageKey(group, page), action, 'names', { SS: [name] });
      await update(versionsKey(group), 'ADD', PAGE_PREFIX + page, numberValue(1));
    };

  async function removeParts(head: Item): Promise<void> {
    const remove = (Key: Item): Promise<unknown> => requests.send('DeleteItem', { TableName, Key });
    await Promise.all(entryPartKeys(head).map(remove));
  }

  /** Undefined if the entry has been removed since its head was read. */
  async function load(head: Item): Promise<LineEntry | undefined> {
    const parts = await Promise.all(entryPartKeys(head).map(get));
    if (parts.every((part) => part !== undefined)) return entryFromItems(head, parts);
    if ((await get({ pk: head.pk! }))?.ticket?.S !== head.ticket?.S) return undefined;
    throw new Error(`DynamoDB item "${head.pk?.S}" is damaged: a part of its record is missing.`);
  }

  return {
    get requests() {
      return requests.count;
    },

    async readVersions(group) {
      const versions = Object.entries((await get(versionsKey(group))) ?? {});
      return new Map(
        versions.flatMap(([name, { N }]) =>
          N && name.startsWith(PAGE_PREFIX) ? [[name.slice(PAGE_PREFIX.length), Number(N)]] : [],
        ),
      );
    },

    async readPages(group, pages) {
      const items = await readItems(
        requests,
        TableName,
        pages.map((page) => pageKey(group, page)),
      );
      items.forEach(checkVersion);
      return items.flatMap(({ names }) => names?.SS ?? []);
    },

    list: changePage('ADD'),
    unlist: changePage('DELETE'),

    readLines: async (ids) => (await readItems(requests, TableName, ids.map(lineKey))).map(lineFromItem),

    async write(change) {
      const { line, claim, entry } = change;
      const guards: TransactWriteItem[] = [lineWrite(TableName, change)];
      if (claim) guards.push({ Put: { ...whileHeld(TableName, claim.held), Item: claimToItem(claim.next) } });
      if (!entry) return transact(requests, [], guards);

      const { head, parts } = entryToItems(line, entry);
      await Promise.all(parts.map((Item) => requests.send('PutItem', { TableName, Item })));
      const isWritten = await transact(requests, [{ Put: { TableName, Item: head } }], guards);
      // Delete the parts only after a definite refusal. After a time-out the transaction may still commit, and
      // would need them.
      if (!isWritten) await removeParts(head);
      return isWritten;
    },

    async readEntries(line, from, to, maxBytes) {
      const entries: LineEntry[] = [];
      let bytes = 0;
      for (let start = from; start < to; start += ENTRIES_PER_READ) {
        const length = Math.min(ENTRIES_PER_READ, to - start);
        const keys = Array.from({ length }, (_, offset) => entryKey(line, start + offset));
        const heads = new Map((await readItems(requests, TableName, keys)).map((head) => [head.pk?.S, head]));
        for (const { pk } of keys) {
          const head = heads.get(pk?.S);
          const entry = head && (await load(head));
          if (!entry) continue;
          entries.push(entry);
          bytes += storedBytes(entry.record);
          if (bytes >= maxBytes) return { entries, end: entry.index + 1 };
        }
      }
      return { entries, end: to };
    },

    async removeEntry(line, entry) {
      // Delete the head first. A crash in between then leaves orphaned parts, and never an entry without its
      // record.
      await conditionHolds(
        requests.send('DeleteItem', {
          TableName,
          Key: entryKey(line, entry.index),
          ConditionExpression: '#ticket = :ticket',
          ExpressionAttributeNames: { '#ticket': 'ticket' },
          ExpressionAttributeValues: { ':ticket': { S: entry.ticket } },
        }),
      );
      await removeParts(entryToItems(line, entry).head);
    },
  };
}
