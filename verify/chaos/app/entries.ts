// What the consumers' handlers have in common.
import { PermanentError, type HandlerContext, type Message } from 'millrace';
import { callDownstream } from './downstream.ts';
import { logged } from './logged.ts';

export const COMMITS_TABLE = 'commits';

/** A short time-out keeps a killed process's lease short, and large batches keep a long run cheap. */
export const OPTIONS = { app: 'chaos', timeout: '2s', batchSize: 250 } as const;

const kindOf = ({ payload }: Message): string => (payload as { kind: string }).kind;

export function refusePoison(message: Message): void {
  if (kindOf(message) === 'poison') throw new PermanentError('This entry can never be booked.');
}

export function bookEntry(message: Message, { signal, transact }: HandlerContext): Promise<void> {
  return logged(message, async () => {
    await callDownstream(signal);
    refusePoison(message);
    if (kindOf(message) !== 'transactional') return;
    const { topic, bizId, partition, offset } = message;
    // Unconditional, so that a second commit would show.
    const Update = {
      TableName: COMMITS_TABLE,
      Key: { pk: { S: `${topic} ${bizId} ${partition} ${offset}` } },
      UpdateExpression: 'ADD commits :one',
      ExpressionAttributeValues: { ':one': { N: '1' } },
    };
    await transact([{ Update }]);
  });
}
