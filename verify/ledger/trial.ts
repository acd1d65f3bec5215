// examples/sql-ledger on real Kafka and PostgreSQL, while its processes, its database and its claims are lost.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import pg from 'pg';
import { sendAll } from '../../demo/send-all.ts';
import { dynamoClient } from '../../src/adapters/dynamodb/client.ts';
import { dynamoOutbox } from '../../src/adapters/dynamodb/outbox.ts';
import { ensureOutboxTable, ensureTable } from '../../src/adapters/dynamodb/table.ts';
import { kafkaLog } from '../../src/adapters/kafka/log.ts';
import { kafkaSettings } from '../../src/adapters/kafka/settings.ts';
import { bundle, siblingModule } from '../../src/build/bundle.ts';
import { loadCatalog } from '../../src/build/catalog.ts';
import { chunks, groupBy } from '../../src/collections.ts';
import { planTopics } from '../../src/define/plan.ts';
import { scratchFolder } from '../../src/local/scratch.ts';
import type { PostgresServer } from '../../src/local/services/index.ts';
import { pendingLetters } from '../../src/operate/letters/pending.ts';
import { setUpTopics } from '../../src/operate/setup.ts';
import { OUTBOX_SHARDS } from '../../src/ports/outbox.ts';
import { schema } from '../../src/postgres/schema.ts';
import { toOutgoing } from '../../src/publish/outgoing.ts';
import { drainShard } from '../../src/publish/relay.ts';
import { Dice } from '../simulate/dice.ts';
import { Runner } from './runner.ts';

const EXAMPLE = join(import.meta.dirname, '../../examples/sql-ledger');
const ACCOUNTS = Array.from({ length: 100 }, (_, index) => `account-${index}`);
const SENT_AT_ONCE = 100;
const REPEATED_SHARE = 0.1;

export interface Plan {
  readonly transfers: number;
  /** Of the consumer that transfers. The one that writes statements gets a fifth as many more. */
  readonly kills: number;
  readonly restarts: number;
  readonly seed: number;
}

export interface Findings {
  /** What the trial did to the consumers. */
  readonly trouble: Record<string, number>;
  /** Each must be 0. */
  readonly faults: Record<string, number>;
}

interface Transfer {
  readonly id: string;
  readonly from: string;
  readonly to: string;
  readonly cents: number;
}

/** The services, `MILLRACE_TABLE` and `MILLRACE_OUTBOX` come from the environment, and the topics must be new. */
export async function runTrial(plan: Plan, server: PostgresServer): Promise<Findings> {
  const dice = new Dice(plan.seed);
  const env = { ...process.env, DATABASE_URL: server.url, NODE_COMPILE_CACHE: scratchFolder() };
  const [table, outboxTable] = [process.env.MILLRACE_TABLE!, process.env.MILLRACE_OUTBOX!];
  const client = dynamoClient();
  const log = kafkaLog(kafkaSettings(env));
  const pool = new pg.Pool({ connectionString: server.url }).on('error', () => {});
  const { handlers, topics } = await loadCatalog(EXAMPLE);
  const consumers = ['transfer', 'statements'].map(
    (scene) => handlers.find(({ consumer }) => consumer.definition.scene === scene)!.consumer.definition,
  );
  await Promise.all([
    ensureTable(client, table),
    ensureOutboxTable(client, outboxTable),
    setUpTopics(log, planTopics(topics, consumers)),
    pool.query(schema + readFileSync(join(EXAMPLE, 'tables.sql'), 'utf8')),
  ]);
  await pool.query('INSERT INTO accounts SELECT unnest($1::text[]), 0', [ACCOUNTS]);

  const transfers = Array.from({ length: plan.transfers }, (_, index): Transfer => {
    return {
      id: `t${index}`,
      from: dice.pick(ACCOUNTS),
      to: dice.pick(ACCOUNTS),
      cents: dice.between(1, 9_999),
    };
  });
  let sent = 0;
  const files = {
    worker: bundle(siblingModule(import.meta.url, '../../src/local/worker'), scratchFolder()).file,
    bundle: bundle(siblingModule(import.meta.url, 'function'), scratchFolder()).file,
  };
  const progress = (): number => sent / plan.transfers;
  const runners = consumers.map((consumer, index) => {
    const kills = index === 0 ? plan.kills : Math.ceil(plan.kills / 5);
    return new Runner({ ...files, env, consumer, log, dice, kills, progress });
  });
  const drain = async (): Promise<boolean> =>
    (await Promise.all(runners.map((runner) => runner.drain()))).includes(true);

  const trouble = { repeatsSent: 0, restarts: 0, claimsLost: 0 };
  async function restart(): Promise<void> {
    await sleep(dice.between(10, 80));
    await (++trouble.restarts % 2 ? server.crash() : server.stop());
    await sleep(dice.between(0, 2_000));
    await server.start();
  }

  try {
    for (const some of chunks(transfers, SENT_AT_ONCE)) {
      sent += some.length;
      const repeats = some.flatMap(() =>
        dice.chance(REPEATED_SHARE) ? transfers[dice.between(0, sent - 1)]! : [],
      );
      trouble.repeatsSent += repeats.length;
      await sendAll(
        log,
        [...some, ...repeats].map((transfer) =>
          toOutgoing(consumers[0]!.topic, transfer, { bizId: transfer.id, key: transfer.from }, Date.now()),
        ),
      );
      if (progress() > 0.5 && trouble.claimsLost === 0) {
        trouble.claimsLost++;
        await client.send('DeleteTable', { TableName: table });
        await ensureTable(client, table);
        for (const runner of runners) runner.readFromStart('second');
      }
      const restarts = trouble.restarts < Math.floor(progress() * (plan.restarts + 0.5));
      await Promise.all([drain(), restarts && restart()]);
    }
    // A record that was deferred comes back through the outbox.
    const relay = { outbox: dynamoOutbox(client, outboxTable), log, clock: Date };
    do for (let shard = 0; shard < OUTBOX_SHARDS; shard++) await drainShard(relay, shard);
    while (await drain());

    const letters = await Promise.all(consumers.map((consumer) => pendingLetters(log, consumer)));
    const [transfer, statements] = runners as [Runner, Runner];
    return {
      trouble: { kills: transfer.killed, statementKills: statements.killed, ...trouble, ...transfer.counts },
      faults: { ...(await faultsIn(pool, transfers)), deadLetters: letters.flat().length },
    };
  } finally {
    await Promise.all([...runners.map((runner) => runner.stop()), pool.end(), log.close()]);
    client.destroy();
  }
}

async function faultsIn(pool: pg.Pool, transfers: readonly Transfer[]): Promise<Findings['faults']> {
  const balances = new Map(ACCOUNTS.map((account) => [account, 0]));
  for (const { from, to, cents } of transfers) {
    balances.set(from, balances.get(from)! - cents);
    balances.set(to, balances.get(to)! + cents);
  }
  const accounts = await pool.query<{ id: string; cents: string }>('SELECT * FROM accounts');
  const { rows } = await pool.query<{ from: string; id: string }>(
    'SELECT account AS from, transfer AS id FROM statements ORDER BY line',
  );
  const stated = new Set(rows.map(({ id }) => id));
  const [sent, written] = [transfers, rows].map((all) => groupBy(all, ({ from }) => from));
  const idsOf = (some: readonly { id: string }[] = []): string[] => some.map(({ id }) => id);
  return {
    wrongBalances: accounts.rows.filter(({ id, cents }) => balances.get(id) !== Number(cents)).length,
    missingStatements: transfers.filter(({ id }) => !stated.has(id)).length,
    doubledStatements: rows.length - stated.size,
    accountsOutOfOrder: ACCOUNTS.filter(
      (id) => !isDeepStrictEqual(idsOf(sent!.get(id)), idsOf(written!.get(id))),
    ).length,
  };
}
