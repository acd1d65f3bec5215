import type { DynamoClient } from './client.ts';
import type { Item } from './items.ts';
import type { InputOf } from './operations.ts';

/** Every item of a table, read a page at a time. */
export async function* scan(client: DynamoClient, input: InputOf<'Scan'>): AsyncGenerator<Item> {
  let after: Item | undefined;
  do {
    const page = await client.send('Scan', { ...input, ExclusiveStartKey: after });
    yield* page.Items ?? [];
    after = page.LastEvaluatedKey;
  } while (after);
}
