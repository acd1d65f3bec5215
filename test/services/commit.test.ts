import { postgres, schema, type Tx } from 'millrace/postgres';
import pg from 'pg';
import { onTestFinished } from 'vitest';
import { dynamoClaims } from '../../src/adapters/dynamodb/claims.ts';
import { dynamoClient } from '../../src/adapters/dynamodb/client.ts';
import { dynamoOutbox } from '../../src/adapters/dynamodb/outbox.ts';
import { ensureOutboxTable, ensureTable } from '../../src/adapters/dynamodb/table.ts';
import { dynamoWaiting } from '../../src/adapters/dynamodb/waiting.ts';
import type { ClaimStore } from '../../src/ports/claim-store.ts';
import { Proxy } from '../../verify/chaos/proxy.ts';
import { commitContract } from '../contracts/commit.ts';
import { describeWithPostgres, describeWithServices, uniqueName } from '../support/services.ts';

async function tables() {
  const client = dynamoClient();
  const [claims, outbox, accounts] = [uniqueName('claims'), uniqueName('outbox'), uniqueName('accounts')];
  await Promise.all([
    ensureTable(client, claims),
    ensureOutboxTable(client, outbox),
    ensureTable(client, accounts),
  ]);
  onTestFinished(async () => {
    for (const TableName of [claims, outbox, accounts]) await client.send('DeleteTable', { TableName });
  });
  const stores = { claims: dynamoClaims(client, claims, outbox), waiting: dynamoWaiting(client, claims) };
  return { client, accounts, stores, outbox: dynamoOutbox(client, outbox) };
}

describeWithServices('context.transact', () => {
  commitContract('DynamoDB', async () => {
    const { client, accounts: TableName, stores, outbox } = await tables();
    let answers = true;
    const complete: ClaimStore['complete'] = async (...call) => {
      const isDone = await stores.claims.complete(...call);
      if (answers) return isDone;
      answers = true;
      throw new Error('socket hang up');
    };
    return {
      ...stores,
      outbox,
      claims: { ...stores.claims, complete },
      credit: ({ transact }, amounts) =>
        transact(
          amounts.map((cents) => ({
            Put: {
              TableName,
              Item: { pk: { S: uniqueName('account') }, cents: { N: String(cents) } },
              ConditionExpression: cents < 0 ? 'attribute_exists(pk)' : undefined,
            },
          })),
        ),
      async total() {
        const { Items = [] } = await client.send('Scan', { TableName });
        return Items.reduce((sum, { cents }) => sum + Number(cents!.N), 0);
      },
      loseAnswer: () => (answers = false),
    };
  });
});

describeWithPostgres('context.tx', ({ databaseUrl }) => {
  commitContract('PostgreSQL', async () => {
    const url = new URL(databaseUrl);
    const proxy = await Proxy.before(Number(url.port));
    url.port = String(proxy.port);
    const name = uniqueName('commit').replace('-', '_');
    const pool = new pg.Pool({ connectionString: url.href, options: `-c search_path=${name}` });
    await pool.query(`CREATE SCHEMA ${name}; ${schema} CREATE TABLE accounts (cents int CHECK (cents >= 0))`);
    onTestFinished(() => pool.query(`DROP SCHEMA ${name} CASCADE`).then(() => pool.end()));
    return {
      ...(await tables()).stores,
      outbox: undefined,
      transaction: postgres(pool) as never,
      async credit(context, amounts) {
        for (const cents of amounts)
          await (context as unknown as { tx: Tx }).tx.query('INSERT INTO accounts VALUES ($1)', [cents]);
      },
      total: async () =>
        (await pool.query('SELECT coalesce(sum(cents), 0)::int AS n FROM accounts')).rows[0].n,
      loseAnswer: () => Object.assign(proxy, { damage: 'cut', onlyAt: 'COMMIT' }),
    };
  });
});
