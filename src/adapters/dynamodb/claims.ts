import { setImmediate as nextTurn } from 'node:timers/promises';
import type {
  BatchStatementErrorCodeEnum,
  BatchStatementResponse,
  PutItemInput,
} from '@aws-sdk/client-dynamodb';
import {
  MAX_CLAIMS_PER_CALL,
  type Claim,
  type ClaimStore,
  type InsertResult,
  type LegacyLink,
} from '../../ports/claim-store.ts';
import { linkByKey } from '../../ports/outbox.ts';
import { dynamoBlocks } from './blocks.ts';
import {
  claimFromItem,
  claimKey,
  claimToItem,
  holderValue,
  insertStatements,
  whileHeld,
} from './claim-item.ts';
import type { DynamoClient } from './client.ts';
import {
  checkVersion,
  expiryValue,
  numberValue,
  readBytes,
  readString,
  VERSION,
  type Item,
} from './items.ts';
import { outboxTable, storeParts } from './outbox.ts';
import { backOff, BATCH_ROUNDS, conditionHolds, readItems, Requests } from './requests.ts';
import { hasExpiry } from './table.ts';
import { transact } from './transactions.ts';

const TRANSIENT_FAILURES = new Set<BatchStatementErrorCodeEnum | undefined>([
  'ThrottlingError',
  'ProvisionedThroughputExceeded',
  'RequestLimitExceeded',
  'TransactionConflict',
  'InternalServerError',
]);

/** Higher than any `seq` that a run writes, so a sealed receipt refuses all its run's later writes. */
const SEALED = numberValue(Number.MAX_SAFE_INTEGER + 1);

const receiptKey = (run: string): Item => ({ pk: { S: `receipt#${run}` } });

const PLACE_PREFIX = 'line#';
const placeKey = (line: string): Item => ({ pk: { S: PLACE_PREFIX + line } });

function placeFromItem(item: Item): [line: string, last: LegacyLink] {
  checkVersion(item);
  const last = { key: readString(item, 'claim'), place: readString(item, 'place') };
  return [readString(item, 'pk').slice(PLACE_PREFIX.length), last];
}

/** AWS rejects such a batch as a whole, though local servers may accept it. */
function checkBatch(keys: readonly string[]): void {
  if (keys.length > MAX_CLAIMS_PER_CALL) {
    throw new RangeError(`A call takes at most ${MAX_CLAIMS_PER_CALL} claims, but got ${keys.length}.`);
  }
  if (new Set(keys).size < keys.length) throw new RangeError('A call must not repeat a claim key.');
}

function insertResult({ Error: failure }: BatchStatementResponse): InsertResult {
  if (!failure) return 'inserted';
  if (failure.Code === 'DuplicateItem') return 'refused';
  return new Error(`DynamoDB did not insert a claim: ${failure.Code} (${failure.Message ?? 'no details'})`);
}

function slotsOf(receipt: Item): Uint8Array {
  checkVersion(receipt);
  return readBytes(receipt, 'slots');
}

export function dynamoClaims(client: DynamoClient, table: string, outbox?: string): ClaimStore {
  if (!/^[\w.-]{3,255}$/.test(table)) {
    throw new Error(`"${table}" is not a DynamoDB table name: use 3 to 255 of a-z, A-Z, 0-9, "_", "-", ".".`);
  }

  const requests = new Requests(client);
  const insertStatement = insertStatements(table);
  let lastInsertsBegan: Promise<void> = Promise.resolve();

  function putIf(input: Omit<PutItemInput, 'TableName'>): Promise<boolean> {
    return conditionHolds(requests.send('PutItem', { TableName: table, ...input }));
  }

  async function sendInserts(claims: readonly Claim[]): Promise<BatchStatementResponse[]> {
    // Start one request per turn of the event loop. Otherwise the client serializes and signs them all before it
    // sends the first.
    await (lastInsertsBegan = lastInsertsBegan.then(() => nextTurn()));
    const Statements = claims.map(insertStatement);
    const { Responses = [] } = await requests.send('BatchExecuteStatement', { Statements });
    // Responses are matched to claims by position, so a short reply cannot be used at all.
    if (Responses.length === claims.length) return Responses;
    throw new Error(`DynamoDB answered ${Responses.length} of ${claims.length} statements.`);
  }

  async function insert(claims: readonly Claim[], round: number): Promise<InsertResult[]> {
    let responses: BatchStatementResponse[];
    try {
      responses = await sendInserts(claims);
    } catch (error) {
      return claims.map(() => error as Error);
    }
    const results = responses.map(insertResult);
    const transient = responses.map((response) => TRANSIENT_FAILURES.has(response.Error?.Code));
    if (round === BATCH_ROUNDS || !transient.includes(true)) return results;

    await backOff(round);
    const again = claims.filter((_, index) => transient[index]);
    const retried = await insert(again, round + 1);
    return results.map((result, index) => (transient[index] ? retried.shift()! : result));
  }

  return {
    get requests() {
      return requests.count;
    },

    removesExpired: () => hasExpiry(client, table),

    async insert(claims) {
      checkBatch(claims.map((claim) => claim.key));
      return claims.length === 0 ? [] : insert(claims, 1);
    },

    async read(keys) {
      checkBatch(keys);
      return (await readItems(requests, table, keys.map(claimKey))).map(claimFromItem);
    },

    // Also false if the first attempt succeeded, its answer was lost, and the client's retry was refused. The record
    // is then handed back, which is safe.
    replace: (seen, next) =>
      putIf({
        Item: claimToItem(next),
        ConditionExpression: `#holder = :holder AND ${seen.done ? 'attribute_exists' : 'attribute_not_exists'}(#done)`,
        ExpressionAttributeNames: { '#holder': 'holder', '#done': 'done' },
        ExpressionAttributeValues: { ':holder': holderValue(seen) },
      }),

    async complete(held, writes, items) {
      const done = {
        ...whileHeld(table, held, { ':done': { BOOL: true } }),
        Key: claimKey(held.key),
        UpdateExpression: 'SET #done = :done',
      };
      // A large message's parts are written before the transaction. If that never commits, the relay's sweep
      // deletes them.
      const messages = linkByKey(items).map(async (item) => {
        const TableName = outboxTable(outbox);
        return { Put: { TableName, Item: await storeParts(client, TableName, item) } };
      });
      return transact(requests, [...writes, ...(await Promise.all(messages))], [{ Update: done }]);
    },

    ...dynamoBlocks(requests, table),

    async readLastPlaces(lines) {
      checkBatch(lines);
      return new Map((await readItems(requests, table, lines.map(placeKey))).map(placeFromItem));
    },

    writeReceipt: ({ run, seq, slots, expiresAt }) =>
      putIf({
        Item: {
          ...receiptKey(run),
          v: VERSION,
          seq: numberValue(seq),
          slots: { B: slots },
          expiresAt: expiryValue(expiresAt),
        },
        // An equal `seq` passes, so the client's retry of a write that succeeded also succeeds.
        ConditionExpression: 'attribute_not_exists(#seq) OR #seq <= :seq',
        ExpressionAttributeNames: { '#seq': 'seq' },
        ExpressionAttributeValues: { ':seq': numberValue(seq) },
      }),

    async readSlots(run) {
      const { Item: receipt } = await requests.send('GetItem', {
        TableName: table,
        Key: receiptKey(run),
        ConsistentRead: true,
      });
      return receipt ? slotsOf(receipt) : new Uint8Array();
    },

    async seal(run, expiresAt) {
      const { Attributes: receipt } = await requests.send('UpdateItem', {
        TableName: table,
        Key: receiptKey(run),
        UpdateExpression:
          'SET #seq = :sealed, #v = if_not_exists(#v, :v), #slots = if_not_exists(#slots, :none), ' +
          '#expiresAt = if_not_exists(#expiresAt, :expiresAt)',
        ExpressionAttributeNames: { '#seq': 'seq', '#v': 'v', '#slots': 'slots', '#expiresAt': 'expiresAt' },
        ExpressionAttributeValues: {
          ':sealed': SEALED,
          ':v': VERSION,
          ':none': { B: new Uint8Array() },
          ':expiresAt': expiryValue(expiresAt),
        },
        ReturnValues: 'ALL_NEW',
      });
      // Taking this for an empty receipt would run finished records again.
      if (!receipt) throw new Error(`DynamoDB sealed the receipt of run ${run} without returning it.`);
      return slotsOf(receipt);
    },
  };
}
