import type { ReadBacklog } from '../../ports/backlog.ts';
import type { DynamoClient } from './client.ts';
import type { Item } from './items.ts';
import { identify, shardKey } from './outbox-item.ts';

/** Undefined if no outbox is named. */
export function dynamoBacklog(client: DynamoClient, table: string | undefined): ReadBacklog | undefined {
  if (!table) return undefined;
  return async (shard, limit) => {
    const { Items = [], LastEvaluatedKey } = await client.send('Query', {
      TableName: table,
      KeyConditionExpression: 'pk = :pk',
      ExpressionAttributeValues: { ':pk': { S: shardKey(shard) } },
      ProjectionExpression: 'sk, topic',
      Limit: limit,
    });
    return {
      items: (Items as Item[]).map((head) => ({ topic: head.topic?.S ?? '', ...identify(head) })),
      isCut: LastEvaluatedKey !== undefined,
    };
  };
}
