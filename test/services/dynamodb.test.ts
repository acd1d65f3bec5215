import type { ScalarAttributeType } from '@aws-sdk/client-dynamodb';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { dynamoClaims } from '../../src/adapters/dynamodb/claims.ts';
import { dynamoControls } from '../../src/adapters/dynamodb/controls.ts';
import { dynamoClient } from '../../src/adapters/dynamodb/client.ts';
import { dynamoQuotas } from '../../src/adapters/dynamodb/quotas.ts';
import { ensureTable } from '../../src/adapters/dynamodb/table.ts';
import { dynamoWaiting } from '../../src/adapters/dynamodb/waiting.ts';
import { aLine, anEntry, waitingContract } from '../contracts/waiting.ts';
import { controlsContract } from '../contracts/controls.ts';
import { quotasContract } from '../contracts/quotas.ts';
import { claimStoreContract } from '../contracts/claim-store.ts';
import { aClaim, aReceipt, EXPIRES_AT } from '../support/claims.ts';
import { describeWithServices, uniqueName } from '../support/services.ts';

describeWithServices('DynamoDB', () => {
  const client = dynamoClient();
  const tables: string[] = [];
  const newTableName = () => tables[tables.push(uniqueName('table')) - 1]!;
  const table = newTableName();
  const claims = dynamoClaims(client, table);
  const stored = async (pk: string) =>
    (await client.send('GetItem', { TableName: table, Key: { pk: { S: pk } } })).Item!;

  beforeAll(async () => {
    await ensureTable(client, table);
  });
  afterAll(async () => {
    await Promise.allSettled(tables.map((TableName) => client.send('DeleteTable', { TableName })));
    client.destroy();
  });

  controlsContract('dynamodb', () => dynamoControls(client, table));
  quotasContract('dynamodb', () => dynamoQuotas(client, table));
  claimStoreContract('dynamodb', () => dynamoClaims(client, table));
  waitingContract('dynamodb', () => ({ store: dynamoWaiting(client, table), claims }));

  describe('the parts of a large entry', () => {
    const waiting = dynamoWaiting(client, table);
    async function opened() {
      const [line, entry] = [aLine(), anEntry(0, 800_000)];
      await waiting.write({ kind: 'open', line, entry });
      return { line, entry };
    }
    const partsOf = async ({ ticket }: { ticket: string }) =>
      (await Promise.all([1, 2].map((part) => stored(`part#${ticket}#${part}`)))).filter(Boolean);

    it('never expire, and go with it, or with a write that is refused', async () => {
      const { line, entry } = await opened();
      const rival = anEntry(0, 800_000);
      await waiting.write({ kind: 'open', line, entry: rival });
      const items = [await stored(`queue#${line.id}`), await stored(`entry#${line.id}#${line.epoch}#0`)];
      expect([...items, ...(await partsOf(entry))].map((item) => 'expiresAt' in item)).toEqual(
        Array(4).fill(false),
      );
      await waiting.removeEntry(line, entry);
      expect([await partsOf(entry), await partsOf(rival)]).toEqual([[], []]);
    });

    it('are missed aloud, so that the record is not taken for a finished one', async () => {
      const { line, entry } = await opened();
      await client.send('DeleteItem', { TableName: table, Key: { pk: { S: `part#${entry.ticket}#2` } } });
      await expect(waiting.readEntries(line, 0, 1, Infinity)).rejects.toThrow(
        'a part of its record is missing',
      );
    });
  });

  describe('items', () => {
    it('expire in epoch seconds, and sealing does not shorten that', async () => {
      const claim = aClaim();
      const receipt = aReceipt();
      await claims.insert([claim]);
      await claims.writeReceipt(receipt);
      await claims.seal(receipt.run, EXPIRES_AT - 60_000);
      await claims.seal(claim.run, EXPIRES_AT);
      for (const pk of [`claim#${claim.key}`, `receipt#${receipt.run}`, `receipt#${claim.run}`]) {
        expect(await stored(pk)).toMatchObject({
          v: { N: '1' },
          expiresAt: { N: String(EXPIRES_AT / 1000) },
        });
      }
    });

    it.each(['支', '\u0001', '\ud83d', '"'])(
      'hold a claim in one write unit, with a bizId of %j',
      async (char) => {
        const claim = aClaim({
          key: uniqueName('k').padEnd(64, 'k'),
          fingerprint: 'f'.repeat(64),
          group: 'g'.repeat(200),
          bizId: char.repeat(128),
          slot: 9999,
          done: true,
          forgetAt: EXPIRES_AT,
        });
        expect(await claims.insert([claim])).toEqual(['inserted']);
        const text = Object.entries(await stored(`claim#${claim.key}`)).map(
          ([name, value]) => name + (value.S ?? value.N ?? '1'),
        );
        expect(Buffer.byteLength(text.join(''))).toBeLessThanOrEqual(1024);
      },
    );

    it('of another format version are never misread', async () => {
      for (const kind of ['claim', 'receipt', 'queue', 'directory']) {
        await client.send('PutItem', { TableName: table, Item: { pk: { S: `${kind}#new` }, v: { N: '2' } } });
      }
      await expect(claims.read(['new'])).rejects.toThrow('"claim#new" has format version 2');
      const waiting = dynamoWaiting(client, table);
      await expect(waiting.readLines(['new'])).rejects.toThrow('"queue#new" has format version 2');
      await expect(waiting.readVersions('new')).rejects.toThrow('"directory#new" has format version 2');
      await expect(claims.readSlots('new')).rejects.toThrow('"receipt#new" has format version 2');
      await expect(claims.seal('new', EXPIRES_AT)).rejects.toThrow('"receipt#new" has format version 2');
    });

    it('are not reported as inserted when the table is missing', async () => {
      const [result] = await dynamoClaims(client, uniqueName('missing')).insert([aClaim()]);
      expect(String(result)).toContain('ResourceNotFound');
    });
  });

  describe('ensureTable', () => {
    async function existingTable(key: Record<string, ScalarAttributeType>) {
      const TableName = newTableName();
      const names = Object.keys(key);
      await client.send('CreateTable', {
        TableName,
        BillingMode: 'PAY_PER_REQUEST',
        KeySchema: names.map((AttributeName, index) => ({
          AttributeName,
          KeyType: index ? 'RANGE' : 'HASH',
        })),
        AttributeDefinitions: names.map((name) => ({ AttributeName: name, AttributeType: key[name] })),
      });
      return TableName;
    }
    const expiryOf = async (TableName: string) =>
      (await client.send('DescribeTimeToLive', { TableName })).TimeToLiveDescription;
    const ENABLED = { TimeToLiveStatus: 'ENABLED', AttributeName: 'expiresAt' };

    it('creates an on-demand table with expiry once, however many ask', async () => {
      const TableName = newTableName();
      const created = await Promise.all([ensureTable(client, TableName), ensureTable(client, TableName)]);
      expect(created.filter(Boolean)).toHaveLength(1);
      expect(await ensureTable(client, TableName)).toBe(false);
      const { Table } = await client.send('DescribeTable', { TableName });
      expect(Table?.BillingModeSummary?.BillingMode).toBe('PAY_PER_REQUEST');
      expect(await expiryOf(TableName)).toEqual(ENABLED);
    });

    it('completes a setup that was interrupted before expiry was on', async () => {
      const name = await existingTable({ pk: 'S' });
      expect(await ensureTable(client, name)).toBe(false);
      expect(await expiryOf(name)).toEqual(ENABLED);
    });

    it.each<[Record<string, ScalarAttributeType>, string]>([
      [{ id: 'S' }, 'id (S)'],
      [{ pk: 'N' }, 'pk (N)'],
      [{ pk: 'S', sk: 'S' }, 'pk (S) and sk (S)'],
    ])('refuses, and leaves alone, a table keyed by %j', async (key, described) => {
      const name = await existingTable(key);
      await expect(ensureTable(client, name)).rejects.toThrow(`is keyed by ${described}, but`);
      expect((await expiryOf(name))?.TimeToLiveStatus).toBe('DISABLED');
    });

    it('refuses a table that expires items by another attribute', async () => {
      const TableName = await existingTable({ pk: 'S' });
      const TimeToLiveSpecification = { Enabled: true, AttributeName: 'ttl' };
      await client.send('UpdateTimeToLive', { TableName, TimeToLiveSpecification });
      await expect(ensureTable(client, TableName)).rejects.toThrow('expires items by "ttl"');
    });
  });
});
