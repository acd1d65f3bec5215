// A consumer with a transaction, against hand-written pg code with an inbox of one column.
import { equal } from 'node:assert';
import pg from 'pg';
import { schema } from '../src/postgres/schema.ts';
import type { Benchmark } from './compare.ts';
import type { FunctionName } from './container.ts';
import { caseOf, timeAndCount } from './position.ts';

const TABLES = `${schema} CREATE TABLE inbox (id text PRIMARY KEY); CREATE TABLE orders (id text, body jsonb);`;
const ROWS =
  'SELECT count(*) - (SELECT count(*) FROM inbox) - (SELECT count(*) FROM millrace_inbox) AS n FROM orders';

const benchmark = (id: string, ours: FunctionName, peer: FunctionName): Benchmark => ({
  id,
  peerName: 'by hand',
  async run(usual) {
    const admin = new pg.Client(usual.env.DATABASE_URL);
    await admin.connect();
    const setting = { ...usual, env: { ...usual.env, PGOPTIONS: '-c search_path=bench' } };
    try {
      await admin.query(
        `DROP SCHEMA IF EXISTS bench CASCADE; CREATE SCHEMA bench; SET search_path = bench; ${TABLES}`,
      );
      const result = await timeAndCount(setting, caseOf(id, { ours, peer }));
      equal((await admin.query<{ n: string }>(ROWS)).rows[0]!.n, '0', 'Not every order has its row.');
      return result;
    } finally {
      await admin.query('DROP SCHEMA bench CASCADE').finally(() => admin.end());
    }
  },
});

export const postgresBenchmarks: readonly Benchmark[] = [
  benchmark('postgres-message', 'ours-postgres', 'pg-message'),
  benchmark('postgres-batch', 'ours-postgres-batch', 'pg-message'),
  benchmark('postgres-bulk', 'ours-postgres-batch', 'pg-bulk'),
];
