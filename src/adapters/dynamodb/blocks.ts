import type { Block, ClaimStore, Pack } from '../../ports/claim-store.ts';
import {
  checkVersion,
  expiryValue,
  numberValue,
  readNumber,
  readString,
  VERSION,
  type Item,
} from './items.ts';
import { conditionHolds, readItems, type Requests } from './requests.ts';

const PREFIX = 'block#';

type StoredPack = [
  run: string,
  leaseUntil: number,
  expiresAt: number,
  from: number,
  to: number,
  ranges: Pack['ranges'],
  marks: string,
];

const blockKey = (key: string): Item => ({ pk: { S: PREFIX + key } });

/** Stored as tuples, because field names would be a third of a small pack. */
function packsValue(packs: readonly Pack[]): Item[string] {
  const stored = packs.map(({ run, leaseUntil, expiresAt, from, to, ranges, marks }): StoredPack => [
    run,
    leaseUntil,
    expiresAt,
    from,
    to,
    ranges,
    marks,
  ]);
  return { L: stored.map((pack) => ({ S: JSON.stringify(pack) })) };
}

function blockFromItem(item: Item): Block {
  checkVersion(item);
  const packs = (item.packs?.L ?? []).map(({ S = '' }) => {
    const [run, leaseUntil, expiresAt, from, to, ranges, marks] = JSON.parse(S) as StoredPack;
    return { run, leaseUntil, expiresAt, from, to, ranges, marks };
  });
  return { key: readString(item, 'pk').slice(PREFIX.length), changes: readNumber(item, 'changes'), packs };
}

/** The claim store's part for dedup by position. */
export function dynamoBlocks(
  requests: Requests,
  TableName: string,
): Pick<ClaimStore, 'addPack' | 'readBlocks' | 'replacePacks'> {
  const names = { '#packs': 'packs', '#changes': 'changes' };
  return {
    // If the client retries a write that succeeded, the pack is appended twice. That is harmless, as readers take
    // the first.
    async addPack(key, pack) {
      const { Attributes } = await requests.send('UpdateItem', {
        TableName,
        Key: blockKey(key),
        UpdateExpression:
          'SET #packs = list_append(if_not_exists(#packs, :none), :pack), #v = if_not_exists(#v, :v), ' +
          '#expiresAt = :expiresAt ADD #changes :one',
        ExpressionAttributeNames: { ...names, '#v': 'v', '#expiresAt': 'expiresAt' },
        ExpressionAttributeValues: {
          ':none': { L: [] },
          ':pack': packsValue([pack]),
          ':v': VERSION,
          ':expiresAt': expiryValue(pack.expiresAt),
          ':one': numberValue(1),
        },
        ReturnValues: 'ALL_NEW',
      });
      if (!Attributes) throw new Error('DynamoDB stored a pack of claims without returning its block.');
      return blockFromItem(Attributes);
    },

    readBlocks: async (keys) => (await readItems(requests, TableName, keys.map(blockKey))).map(blockFromItem),

    replacePacks({ key, changes }, packs) {
      return conditionHolds(
        requests.send('UpdateItem', {
          TableName,
          Key: blockKey(key),
          UpdateExpression: 'SET #packs = :packs, #changes = :next',
          ConditionExpression: '#changes = :seen',
          ExpressionAttributeNames: names,
          ExpressionAttributeValues: {
            ':packs': packsValue(packs),
            ':seen': numberValue(changes),
            ':next': numberValue(changes + 1),
          },
        }),
      );
    },
  };
}
