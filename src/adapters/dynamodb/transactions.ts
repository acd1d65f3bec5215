import type { CancellationReason, TransactWriteItem } from '@aws-sdk/client-dynamodb';
import { DetailedError } from '../../errors.ts';
import { backOff, type Requests } from './requests.ts';
import { isRefusal } from './wire.ts';

/** Many, because handlers that update the same account or counter conflict routinely. */
const ROUNDS = 10;
const TRANSIENT = new Set<string | undefined>([
  'None',
  'TransactionConflict',
  'ThrottlingError',
  'ProvisionedThroughputExceeded',
]);

/**
 * DynamoDB refused the transaction as invalid, so no retry can help. Its message can quote the items, and goes
 * into the detail.
 */
class InvalidTransactionError extends DetailedError {
  override name = 'InvalidTransactionError';
}

function reasonsOf(error: unknown): CancellationReason[] {
  return isRefusal(error, 'TransactionCanceledException') ? (error.CancellationReasons ?? []) : [];
}

function cancellationCodes(error: unknown): (string | undefined)[] {
  return reasonsOf(error).map(({ Code }) => Code);
}

function asInvalid(error: unknown): InvalidTransactionError | undefined {
  // A failed condition takes priority: it may be why another write is invalid, and the handler will want to see
  // it.
  if (cancellationCodes(error).includes('ConditionalCheckFailed')) return undefined;
  const reason = reasonsOf(error).find(({ Code }) => Code === 'ValidationError');
  const { name, message } = error as Error;
  if (!reason && name !== 'ValidationException') return undefined;
  return new InvalidTransactionError(
    'DynamoDB refused the transaction as invalid. The dead letter says why.',
    reason?.Message ?? message,
  );
}

/** DynamoDB does not say which table it lacks. */
function tablesOf(items: readonly TransactWriteItem[]): string {
  const names = items.map(
    ({ Put, Update, Delete, ConditionCheck }) => (Put ?? Update ?? Delete ?? ConditionCheck)?.TableName,
  );
  return `One of these tables is missing: ${[...new Set(names)].join(', ')}`;
}

/**
 * Commits all the items in one transaction. Returns false if a condition of the `guards` fails, and rejects if
 * one of the `writes` does.
 */
export async function transact(
  requests: Requests,
  writes: readonly TransactWriteItem[],
  guards: readonly TransactWriteItem[],
): Promise<boolean> {
  const TransactItems = [...writes, ...guards];
  for (let round = 1; ; round++) {
    try {
      await requests.send('TransactWriteItems', { TransactItems });
      return true;
    } catch (error) {
      const codes = cancellationCodes(error);
      if (round < ROUNDS && codes.length > 0 && codes.every((code) => TRANSIENT.has(code))) {
        await backOff(round);
        continue;
      }
      if (codes.includes('ConditionalCheckFailed', writes.length)) return false;
      if (isRefusal(error, 'ResourceNotFoundException')) error.message += `. ${tablesOf(TransactItems)}`;
      const invalid = asInvalid(error);
      if (invalid || !isRefusal(error, 'TransactionCanceledException')) throw invalid ?? error;
      throw (await import('./sdk.ts')).asSdkCancellation(error);
    }
  }
}
