import { setTimeout as sleep } from 'node:timers/promises';
import type { TableDescription } from '@aws-sdk/client-dynamodb';
import type { DynamoClient } from './client.ts';
import { isRefusal } from './wire.ts';

const TTL = 'expiresAt';
const MAX_CREATION_SECONDS = 300;

/** The partition key, and the sort key if there is one. Both are strings. */
type Keys = readonly [string] | readonly [string, string];

/** Creates the claim table, or completes an earlier attempt, and waits until it is usable. True if it is new. */
export async function ensureTable(client: DynamoClient, table: string): Promise<boolean> {
  const created = await ensureKeyed(client, table, ['pk']);
  await ensureExpiry(client, table);
  return created;
}

/** The same for the outbox, whose items never expire. */
export function ensureOutboxTable(client: DynamoClient, table: string): Promise<boolean> {
  return ensureKeyed(client, table, ['pk', 'sk']);
}

async function ensureKeyed(client: DynamoClient, table: string, keys: Keys): Promise<boolean> {
  const created = !(await describe(client, table)) && (await create(client, table, keys));
  checkKeys(table, keys, await untilActive(client, table));
  return created;
}

/** A new table may not be found at first. */
async function untilActive(client: DynamoClient, table: string): Promise<TableDescription> {
  for (let seconds = 0; seconds < MAX_CREATION_SECONDS; seconds++) {
    const description = await describe(client, table);
    if (description?.TableStatus === 'ACTIVE') return description;
    await sleep(1_000);
  }
  throw new Error(`Table "${table}" is still not active after ${MAX_CREATION_SECONDS} s.`);
}

async function describe(client: DynamoClient, table: string): Promise<TableDescription | undefined> {
  try {
    return (await client.send('DescribeTable', { TableName: table })).Table;
  } catch (error) {
    if (isRefusal(error, 'ResourceNotFoundException')) return undefined;
    throw error;
  }
}

/** False if someone else got there first. */
async function create(client: DynamoClient, table: string, keys: Keys): Promise<boolean> {
  try {
    await client.send('CreateTable', {
      TableName: table,
      BillingMode: 'PAY_PER_REQUEST',
      KeySchema: keys.map((name, index) => ({
        AttributeName: name,
        KeyType: index === 0 ? 'HASH' : 'RANGE',
      })),
      AttributeDefinitions: keys.map((name) => ({ AttributeName: name, AttributeType: 'S' })),
    });
    return true;
  } catch (error) {
    if (isRefusal(error, 'ResourceInUseException')) return false;
    throw error;
  }
}

function checkKeys(table: string, keys: Keys, description: TableDescription | undefined): void {
  const types = new Map(description?.AttributeDefinitions?.map((a) => [a.AttributeName, a.AttributeType]));
  const key = description?.KeySchema?.map(({ AttributeName: name }) => `${name} (${types.get(name)})`);
  if (key?.join() === keys.map((name) => `${name} (S)`).join()) return;
  const sortKey = keys[1] ? `the string sort key "${keys[1]}"` : 'no sort key';
  throw new Error(
    `Table "${table}" is keyed by ${key?.join(' and ')}, but millrace needs the string partition key ` +
      `"${keys[0]}" and ${sortKey}. Choose another table name.`,
  );
}

async function ensureExpiry(client: DynamoClient, table: string): Promise<void> {
  if (await hasExpiry(client, table)) return;
  try {
    const TimeToLiveSpecification = { Enabled: true, AttributeName: TTL };
    await client.send('UpdateTimeToLive', { TableName: table, TimeToLiveSpecification });
  } catch (error) {
    // DynamoDB refuses to enable it twice, as two setups at once would.
    if (!(await hasExpiry(client, table))) throw error;
  }
}

export async function hasExpiry(client: DynamoClient, table: string): Promise<boolean> {
  const reply = await client.send('DescribeTimeToLive', { TableName: table });
  const { TimeToLiveStatus: status, AttributeName: attribute } = reply.TimeToLiveDescription ?? {};
  if (status !== 'ENABLED' && status !== 'ENABLING') return false;
  if (attribute === TTL) return true;
  throw new Error(
    `Table "${table}" expires items by "${attribute}", but millrace needs "${TTL}". Choose another table name.`,
  );
}
