// What is left to the AWS SDK. It is loaded on demand.
import { DynamoDBClient, ListTablesCommand, TransactionCanceledException } from '@aws-sdk/client-dynamodb';
import type { Target } from './target.ts';
import type { DynamoError } from './wire.ts';

interface BuiltRequest {
  readonly protocol: string;
  readonly hostname: string;
  readonly port?: number;
  readonly path: string;
}

/** Asks the SDK, which knows profiles, single sign-on, containers' roles and every partition. It sends nothing. */
export async function sdkTarget(endpoint: string | undefined): Promise<Target> {
  const client = new DynamoDBClient({ endpoint });
  // The SDK tells its endpoint only by building a request.
  const { protocol, hostname, port, path } = await new Promise<BuiltRequest>((resolve, reject) => {
    client.middlewareStack.add(
      () =>
        ({ request }) =>
          new Promise(() => resolve(request as BuiltRequest)),
      { step: 'build' },
    );
    client.send(new ListTablesCommand()).catch(reject);
  });
  return {
    url: new URL(`${protocol}//${hostname}:${port ?? ''}${path}`),
    region: await client.config.region(),
    credentials: () => client.config.credentials(),
  };
}

/** A handler may catch its failed condition with `instanceof`. */
export function asSdkCancellation({ message, $metadata, CancellationReasons }: DynamoError): Error {
  return new TransactionCanceledException({ message, $metadata, CancellationReasons });
}
