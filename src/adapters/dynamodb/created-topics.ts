import { digest } from '../../hash.ts';
import type { DynamoClient } from './client.ts';
import { VERSION, type Item } from './items.ts';

/** The topics that one stack has created on one cluster. Kafka itself has no place to note that. */
export interface CreatedTopics {
  add(topic: string): Promise<void>;
  has(topic: string): Promise<boolean>;
  remove(topic: string): Promise<void>;
}

export function dynamoCreatedTopics(
  client: DynamoClient,
  TableName: string,
  { stackId, brokers }: { readonly stackId: string; readonly brokers: string },
): CreatedTopics {
  const creator = digest(JSON.stringify([stackId, brokers.split(',').sort()]));
  const keyOf = (topic: string): Item => ({ pk: { S: `topic#${creator}#${topic}` } });
  return {
    async add(topic) {
      await client.send('PutItem', { TableName, Item: { ...keyOf(topic), v: VERSION } });
    },
    async has(topic) {
      return (
        (await client.send('GetItem', { TableName, Key: keyOf(topic), ConsistentRead: true })).Item !==
        undefined
      );
    },
    async remove(topic) {
      await client.send('DeleteItem', { TableName, Key: keyOf(topic) });
    },
  };
}
