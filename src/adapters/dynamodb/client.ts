// The SDK's request pipeline would be most of a consumer's CPU time and a third of its cold start, so requests are
// signed and sent here. They are retried as in the SDK's standard mode.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { backoffMs } from '../../backoff.ts';
import { Connection } from './connection.ts';
import type { InputOf, Operation, OutputOf } from './operations.ts';
import { findTarget } from './target.ts';
import { DynamoError, isRefusal, readBody, writeBody } from './wire.ts';

const ATTEMPTS = 3;
const BACKOFF = { firstMs: 100, maxMs: 1_000 };
const THROTTLED_BACKOFF = { firstMs: 500, maxMs: 1_000 };
const THROTTLES = new Set([
  'LimitExceededException',
  'ProvisionedThroughputExceededException',
  'RequestLimitExceeded',
  'ThrottlingException',
  'TransactionInProgressException',
]);

export interface DynamoClientOptions {
  /** The limit on each of a request's three attempts. */
  readonly timeoutMs?: number | undefined;
  /** @default the one that the AWS SDK would choose */
  readonly endpoint?: string;
}

export interface SendOptions {
  readonly signal?: AbortSignal;
  readonly onAttempt?: () => void;
}

export interface DynamoClient {
  /** Rejects with a `DynamoError` if DynamoDB refuses the request, and with another error if no reply comes. */
  readonly send: <Name extends Operation>(
    operation: Name,
    input: InputOf<Name>,
    options?: SendOptions,
  ) => Promise<OutputOf<Name>>;
  /** Closes the sockets. */
  destroy(): void;
}

/** It reads the environment at its first request. */
export function dynamoClient({ timeoutMs = 4000, endpoint }: DynamoClientOptions = {}): DynamoClient {
  let connection: Connection | undefined;
  let connecting: Promise<Connection> | undefined;
  const connect = (): Promise<Connection> =>
    (connecting ??= findTarget(endpoint)
      .then((target) => (connection = new Connection(target, timeoutMs)))
      .finally(() => (connecting = undefined)));

  return {
    async send(operation, input, { signal, onAttempt } = {}) {
      // With a token, the retry of a transaction that committed succeeds without applying it again.
      const isTransaction = operation === 'TransactWriteItems';
      const body = writeBody(isTransaction ? { ClientRequestToken: randomUUID(), ...input } : input);
      const open = connection ?? (await connect());
      for (let attempt = 1; ; attempt++) {
        onAttempt?.();
        try {
          return (await exchange(open, operation, body, signal)) as never;
        } catch (error) {
          if (attempt === ATTEMPTS || signal?.aborted || !isTransient(error)) throw error;
          await sleep(Math.random() * backoffMs(isThrottle(error) ? THROTTLED_BACKOFF : BACKOFF, attempt));
        }
      }
    },
    destroy: () => connection?.close(),
  };
}

async function exchange(
  connection: Connection,
  operation: Operation,
  body: string,
  signal: AbortSignal | undefined,
): Promise<unknown> {
  const reply = await connection.post(operation, body, signal);
  if (reply.status === 200) return readBody(reply.text);
  const error = new DynamoError(reply);
  if (isMistimed(error)) connection.skewMs = Date.parse(reply.date ?? '') - Date.now() || 0;
  throw error;
}

/** This clock is off, or Lambda froze the process between signing and sending. */
const isMistimed = (error: unknown): boolean =>
  isRefusal(error, 'InvalidSignatureException') && /^Signature (expired|not yet current)/.test(error.message);

const isThrottle = (error: unknown): boolean =>
  error instanceof DynamoError && (THROTTLES.has(error.name) || error.$metadata.httpStatusCode === 429);

/** A network error has a code. A failed search for credentials has none. */
function isTransient(error: unknown): boolean {
  if (!(error instanceof DynamoError)) return (error as NodeJS.ErrnoException).code !== undefined;
  return error.$fault === 'server' || isThrottle(error) || isMistimed(error);
}
