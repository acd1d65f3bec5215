import { defineConsumer, defineTopic } from 'millrace';
import { postgres } from 'millrace/postgres';
import pg from 'pg';
import { callDownstream } from './downstream.ts';
import { OPTIONS, refusePoison } from './entries.ts';
import { logged, noteInvocation } from './logged.ts';

/** It writes first, so that each failure has a row to roll back. */
export const handler = defineConsumer({
  ...OPTIONS,
  scene: 'on-postgres',
  topic: defineTopic({ name: 'payments' }),
  transaction: postgres(new pg.Pool({ connectionString: process.env.DATABASE_URL })),
  handle: (message, { tx, signal }) =>
    logged(message, async () => {
      const { bizId, partition, offset } = message;
      await tx.query('INSERT INTO commits VALUES ($1, $2, $3)', [bizId, partition, offset]);
      await callDownstream(signal);
      refusePoison(message);
    }),
}).before(noteInvocation);
