import type { FallbackMarks } from '../../ports/fallback-marks.ts';
import type { DynamoClient, SendOptions } from './client.ts';
import { numberValue, VERSION, type Item } from './items.ts';
import { shardKey, sortKey } from './outbox-item.ts';
import { conditionHolds } from './requests.ts';

/** Sends wait for these reads, so they get less time than the client's own retries would take. */
const READ_TIMEOUT_MS = 3_000;

const markKey = (topic: string): Item => ({ pk: { S: `fallback#${topic}` }, sk: { S: 'mark' } });
const briefly = (): SendOptions => ({ signal: AbortSignal.timeout(READ_TIMEOUT_MS) });

/** It reads only `pk`, `sk` and `endsAt`, so a producer needs no right to read messages. */
export function dynamoFallbackMarks(client: DynamoClient, TableName: string): FallbackMarks {
  return {
    async read(topic) {
      const request = {
        TableName,
        Key: markKey(topic),
        ProjectionExpression: 'endsAt',
        ConsistentRead: true,
      };
      const { Item } = await client.send('GetItem', request, briefly());
      return Number(Item?.endsAt?.N ?? 0);
    },

    async extend(topic, endsAt) {
      await conditionHolds(
        client.send('PutItem', {
          TableName,
          Item: { ...markKey(topic), v: VERSION, endsAt: numberValue(endsAt) },
          ConditionExpression: 'attribute_not_exists(pk) OR endsAt < :endsAt',
          ExpressionAttributeValues: { ':endsAt': numberValue(endsAt) },
        }),
      );
    },

    async hasDue(shard, time) {
      return Boolean(
        (
          await client.send(
            'Query',
            {
              TableName,
              KeyConditionExpression: 'pk = :pk AND sk < :before',
              ExpressionAttributeValues: {
                ':pk': { S: shardKey(shard) },
                ':before': { S: sortKey(time + 1, '') },
              },
              Select: 'SPECIFIC_ATTRIBUTES',
              ProjectionExpression: 'sk',
              ConsistentRead: true,
              Limit: 1,
            },
            briefly(),
          )
        ).Items?.length,
      );
    },
  };
}
