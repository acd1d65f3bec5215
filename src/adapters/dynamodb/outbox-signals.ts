import type { Signal } from '../../publish/relay-run.ts';
import type { DynamoClient } from './client.ts';
import { scan } from './scan.ts';

type Keys = Readonly<Record<string, { readonly S?: string | undefined }>>;

/** One for an item's head in a shard; none for a part or a parked item. */
export function signalsOf(keys: Keys | undefined): Signal[] {
  const shard = /^shard#(\d+)$/.exec(keys?.pk?.S ?? '')?.[1];
  const dueAt = Number.parseInt(keys?.sk?.S ?? '', 10);
  return shard === undefined || Number.isNaN(dueAt) ? [] : [{ shard: Number(shard), dueAt }];
}

/**
 * Finds due items by a scan, where nothing reads the table's stream. For a small table that is one request, and a
 * sweep makes 65.
 */
export async function scanSignals(client: DynamoClient, table: string): Promise<Signal[]> {
  const signals: Signal[] = [];
  for await (const keys of scan(client, { TableName: table, ProjectionExpression: 'pk, sk' }))
    signals.push(...signalsOf(keys));
  return signals;
}
