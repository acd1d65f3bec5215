import { NO_CONTROL, type Control, type Controls, type Trouble } from '../../ports/controls.ts';
import type { DynamoClient } from './client.ts';
import { checkVersion, numberValue, readNumber, readString, VERSION, type Item } from './items.ts';
import { conditionHolds } from './requests.ts';

const controlKey = (group: string): Item => ({ pk: { S: `control#${group}` } });
const troubleKey = (group: string): Item => ({ pk: { S: `trouble#${group}` } });

/** An error's text can hold customer data, so the item expires. */
const TROUBLE_KEPT_S = 24 * 3_600;

export function dynamoControls(client: DynamoClient, table: string): Controls {
  return {
    async get(group) {
      const { Item: item } = await client.send('GetItem', {
        TableName: table,
        Key: controlKey(group),
        ConsistentRead: true,
      });
      if (!item) return NO_CONTROL;
      checkVersion(item);
      const detail = JSON.parse(readString(item, 'detail')) as Partial<Control>;
      return { ...NO_CONTROL, ...detail, version: readNumber(item, 'version') };
    },

    async put(group, { version, ...rest }) {
      const detail = { S: JSON.stringify(rest) };
      const follows = version === 1 ? 'attribute_not_exists(#version)' : '#version = :before';
      return conditionHolds(
        client.send('PutItem', {
          TableName: table,
          Item: { ...controlKey(group), v: VERSION, version: numberValue(version), detail },
          // The second clause lets the client's retry of a write that succeeded succeed too.
          ConditionExpression: `${follows} OR (#version = :version AND #detail = :detail)`,
          ExpressionAttributeNames: { '#version': 'version', '#detail': 'detail' },
          ExpressionAttributeValues: {
            ':version': numberValue(version),
            ':detail': detail,
            ...(version !== 1 && { ':before': numberValue(version - 1) }),
          },
        }),
      );
    },

    async noteTrouble(group, trouble) {
      const expiresAt = numberValue(Math.ceil(trouble.time / 1000) + TROUBLE_KEPT_S);
      const Item = { ...troubleKey(group), v: VERSION, detail: { S: JSON.stringify(trouble) }, expiresAt };
      await client.send('PutItem', { TableName: table, Item });
    },

    async lastTrouble(group) {
      const { Item: item } = await client.send('GetItem', { TableName: table, Key: troubleKey(group) });
      if (!item) return undefined;
      checkVersion(item);
      return JSON.parse(readString(item, 'detail')) as Trouble;
    },
  };
}
