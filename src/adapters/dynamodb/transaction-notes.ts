import type { TransactionNotes } from '../../ports/aborts.ts';
import type { DynamoClient } from './client.ts';
import { checkVersion, VERSION, type Item } from './items.ts';
import { conditionHolds } from './requests.ts';

const noteKey = (topic: string): Item => ({ pk: { S: `transactions#${topic}` } });

export function dynamoTransactionNotes(client: DynamoClient, table: string): TransactionNotes {
  return {
    async get(topic) {
      const { Item: item } = await client.send('GetItem', {
        TableName: table,
        Key: noteKey(topic),
        ConsistentRead: true,
      });
      if (item) checkVersion(item);
      return item?.seen?.BOOL;
    },

    async put(topic, hasTransactions) {
      await conditionHolds(
        client.send('PutItem', {
          TableName: table,
          Item: { ...noteKey(topic), v: VERSION, seen: { BOOL: hasTransactions } },
          ...(!hasTransactions && { ConditionExpression: 'attribute_not_exists(pk)' }),
        }),
      );
    },
  };
}
