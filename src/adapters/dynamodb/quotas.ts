import type { Quotas, Timetable } from '../../ports/quotas.ts';
import type { DynamoClient } from './client.ts';
import { checkVersion, numberValue, readNumber, VERSION, type Item } from './items.ts';
import { Requests } from './requests.ts';
import { isRefusal } from './wire.ts';

// A reservation sets `freeAt = max(freeAt, now) + ms`, but update expressions have no `max`, so each case is its
// own conditional write. `freeAt` and `latestNow` only rise, so for a given `now` other processes can move the
// item only from IDLE to BUSY to AHEAD. Tried in that order, one of the three always succeeds.
const IDLE = {
  ConditionExpression: 'attribute_not_exists(pk) OR freeAt < :now',
  UpdateExpression: 'SET freeAt = :now + :ms, latestNow = :now, v = if_not_exists(v, :v)',
};
const BUSY = {
  ConditionExpression: 'freeAt >= :now AND latestNow <= :now',
  UpdateExpression: 'SET freeAt = freeAt + :ms, latestNow = :now',
};
const AHEAD = { ConditionExpression: 'latestNow > :now', UpdateExpression: 'SET freeAt = freeAt + :ms' };

const quotaKey = (name: string): Item => ({ pk: { S: `quota#${name}` } });

function timetableIn(item: Item): Timetable {
  checkVersion(item);
  return { freeAt: readNumber(item, 'freeAt'), latestNow: readNumber(item, 'latestNow') };
}

export function dynamoQuotas(client: DynamoClient, TableName: string): Quotas {
  const requests = new Requests(client);
  let wasIdle = true;
  return {
    get requests() {
      return requests.count;
    },

    async read(name) {
      const { Item: item } = await requests.send('GetItem', {
        TableName,
        Key: quotaKey(name),
        ConsistentRead: true,
      });
      return item && timetableIn(item);
    },

    async reserve(name, now, ms) {
      // A refused write is charged too, so the likely case goes first.
      for (const write of wasIdle ? [IDLE, BUSY, AHEAD] : [BUSY, IDLE, BUSY, AHEAD]) {
        try {
          // If the client retries a write that succeeded, it reserves twice. That wastes quota, and never exceeds
          // it.
          const { Attributes: item = {} } = await requests.send('UpdateItem', {
            TableName,
            Key: quotaKey(name),
            ...write,
            ExpressionAttributeValues: {
              ':now': numberValue(now),
              ':ms': numberValue(ms),
              ...(write === IDLE && { ':v': VERSION }),
            },
            ReturnValues: 'ALL_NEW',
          });
          wasIdle = write === IDLE;
          return timetableIn(item);
        } catch (error) {
          if (!isRefusal(error, 'ConditionalCheckFailedException')) throw error;
        }
      }
      throw new Error(`DynamoDB item "quota#${name}" is damaged. Delete it, and it is made again.`);
    },
  };
}
