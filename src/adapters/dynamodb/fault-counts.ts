import { toMs } from '../../define/settings.ts';
import type { DynamoClient } from './client.ts';

/** Counts one more call that met one of the self-test's faults. The count is in the table, to outlast a crash. */
export async function countCall(
  client: DynamoClient,
  table: string | undefined,
  fault: string,
  now: number,
): Promise<{ calls: number; firstAt: number }> {
  const { Attributes } = await client.send('UpdateItem', {
    TableName: table,
    Key: { pk: { S: `fault#${fault}` } },
    UpdateExpression: 'ADD calls :one SET firstAt = if_not_exists(firstAt, :now), expiresAt = :expiresAt',
    ExpressionAttributeValues: {
      ':one': { N: '1' },
      ':now': { N: String(now) },
      ':expiresAt': { N: String(Math.round((now + toMs('7d')) / 1000)) },
    },
    ReturnValues: 'ALL_NEW',
  });
  return { calls: Number(Attributes?.calls?.N), firstAt: Number(Attributes?.firstAt?.N) };
}
