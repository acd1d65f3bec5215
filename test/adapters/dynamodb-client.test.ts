import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { DynamoDBClient, TransactWriteItemsCommand } from '@aws-sdk/client-dynamodb';
import { AwsV4Signer } from 'aws4fetch';
import { beforeEach, describe, expect, it, onTestFinished, vi } from 'vitest';
import { dynamoClient } from '../../src/adapters/dynamodb/client.ts';
import { scan } from '../../src/adapters/dynamodb/scan.ts';
import { sdkTarget } from '../../src/adapters/dynamodb/sdk.ts';
import { findTarget } from '../../src/adapters/dynamodb/target.ts';

const CREDENTIALS = { accessKeyId: 'dummy', secretAccessKey: 'dummy-secret', sessionToken: 'dummy-token' };
const GET = { TableName: 'claims', Key: { pk: { S: 'zoë' } } };

beforeEach(() => {
  for (const name of Object.keys(process.env)) if (name.startsWith('AWS_')) vi.stubEnv(name, undefined);
  vi.stubEnv('AWS_EC2_METADATA_DISABLED', 'true');
  vi.stubEnv('AWS_CONFIG_FILE', '/dev/null');
  vi.stubEnv('AWS_LAMBDA_FUNCTION_NAME', 'charge');
  vi.stubEnv('AWS_REGION', 'eu-west-1');
  vi.stubEnv('AWS_ACCESS_KEY_ID', CREDENTIALS.accessKeyId);
  vi.stubEnv('AWS_SECRET_ACCESS_KEY', CREDENTIALS.secretAccessKey);
  vi.stubEnv('AWS_SESSION_TOKEN', CREDENTIALS.sessionToken);
  return () => vi.unstubAllEnvs();
});

async function serving(reply: (response: ServerResponse, count: number) => unknown) {
  const received: { headers: IncomingMessage['headers']; body: string }[] = [];
  const server = createServer((request, response) => {
    void text(request).then((body) => reply(response, received.push({ headers: request.headers, body })));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const endpoint = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const client = dynamoClient({ endpoint });
  onTestFinished(() => {
    client.destroy();
    server.close().closeAllConnections();
  });
  return { client, endpoint, received };
}

const refuse = (response: ServerResponse, type: string, fields = {}, status = 400) =>
  response
    .writeHead(status)
    .end(JSON.stringify({ __type: `com.amazonaws.dynamodb.v20120810#${type}`, ...fields }));

describe('the endpoint', () => {
  it.each([
    [{}, 'https://dynamodb.eu-west-1.amazonaws.com/'],
    [{ AWS_REGION: 'us-gov-west-1' }, 'https://dynamodb.us-gov-west-1.amazonaws.com/'],
    [{ AWS_REGION: 'cn-north-1' }, 'https://dynamodb.cn-north-1.amazonaws.com.cn/'],
    [{ AWS_REGION: 'us-iso-east-1' }, 'https://dynamodb.us-iso-east-1.c2s.ic.gov/'],
    [{ AWS_USE_FIPS_ENDPOINT: 'true' }, 'https://dynamodb-fips.eu-west-1.amazonaws.com/'],
    [{ AWS_USE_DUALSTACK_ENDPOINT: 'true' }, 'https://dynamodb.eu-west-1.api.aws/'],
    [{ AWS_ENDPOINT_URL: 'http://127.0.0.1:1' }, 'http://127.0.0.1:1/'],
    [
      { AWS_ENDPOINT_URL: 'http://127.0.0.1:1', AWS_ENDPOINT_URL_DYNAMODB: 'http://[::1]:2/db' },
      'http://[::1]:2/db',
    ],
  ])("with %o is the SDK's", async (env, url) => {
    for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
    const targets = [await findTarget(undefined), await sdkTarget(undefined)];
    expect(targets.map((target) => target.url.href.replace(/db\/$/, 'db'))).toEqual([url, url]);
  });

  it('is looked for again after a failure', async () => {
    const { client } = await serving((response) => response.end('{}'));
    vi.stubEnv('AWS_REGION', undefined);
    await expect(client.send('GetItem', GET)).rejects.toThrow('Region is missing');
    vi.stubEnv('AWS_REGION', 'eu-west-1');
    expect(await client.send('GetItem', GET)).toEqual({});
  });
});

it.each(['charge', undefined])('signs as another signer does, in the function %s', async (name) => {
  vi.stubEnv('AWS_LAMBDA_FUNCTION_NAME', name);
  const { client, endpoint, received } = await serving((response) => response.end('{}'));
  await client.send('GetItem', GET);
  const [{ headers, body }] = received;
  const { authorization, connection: _, host: __, ...signed } = headers;
  const signer = new AwsV4Signer({
    ...CREDENTIALS,
    url: endpoint,
    headers: signed,
    body,
    service: 'dynamodb',
    region: 'eu-west-1',
    datetime: headers['x-amz-date'],
    allHeaders: true,
  });
  expect(authorization).toBe(await signer.authHeader());
  expect(headers['x-amz-security-token']).toBe(CREDENTIALS.sessionToken);
});

it('sends and reads what the SDK does, and fails alike', async () => {
  const bytes = Uint8Array.of(9, 0, 255, 1).subarray(1);
  const Item = {
    B: { B: bytes },
    set: { BS: [Buffer.from('a'), bytes] },
    nested: { L: [{ M: { BS: { S: '"B":"' }, raw: { B: bytes } } }, { NULL: true }] },
  };
  const input = { ClientRequestToken: 'token', TransactItems: [{ Put: { TableName: 'accounts', Item } }] };
  const { client, endpoint, received } = await serving((response) => {
    const stored = JSON.parse(received[0].body).TransactItems[0].Put.Item;
    const CancellationReasons = [{ Code: 'ConditionalCheckFailed', Item: stored }];
    refuse(response, 'TransactionCanceledException', { Message: 'Cancelled', CancellationReasons });
  });
  const sdk = new DynamoDBClient({ endpoint });
  const theirs = await sdk.send(new TransactWriteItemsCommand(input)).catch((error) => error);
  const ours = await client.send('TransactWriteItems', input).catch((error) => error);

  expect(JSON.parse(received[1].body)).toEqual(JSON.parse(received[0].body));
  expect([ours.name, ours.message]).toEqual([theirs.name, theirs.message]);
  expect(ours.CancellationReasons).toEqual(theirs.CancellationReasons);
  expect(Item.B.B).toBe(bytes);
});

it.each([
  [400, 'ProvisionedThroughputExceededException', 3],
  [400, 'ThrottlingException', 3],
  [500, 'InternalServerError', 3],
  [400, 'ValidationException', 1],
  [400, 'InvalidSignatureException', 1],
])('tries a request that meets %d %s %d times', async (status, type, attempts) => {
  vi.spyOn(Math, 'random').mockReturnValue(0);
  onTestFinished(() => void vi.restoreAllMocks());
  const { client, received } = await serving((response) => refuse(response, type, {}, status));
  await expect(client.send('GetItem', GET)).rejects.toMatchObject({ name: type });
  expect(received).toHaveLength(attempts);
});

it("names the status of a proxy's error page", async () => {
  const { client } = await serving((response) => response.writeHead(403).end('<html>Forbidden</html>'));
  await expect(client.send('GetItem', GET)).rejects.toThrow('DynamoDB answered with status 403.');
});

it("signs by the server's clock once its own is refused", async () => {
  const { client, received } = await serving((response, count) => {
    if (count > 1) return response.end('{}');
    response.setHeader('date', 'Sat, 01 Jan 2050 12:00:00 GMT');
    return refuse(response, 'InvalidSignatureException', { message: 'Signature expired: it is too early' });
  });
  await client.send('GetItem', GET);
  expect(received[1].headers['x-amz-date']).toMatch(/^20500101T1200/);
});

it('does not retry a request that its caller has aborted', async () => {
  const caller = new AbortController();
  const { client, received } = await serving(() => caller.abort());
  await expect(client.send('GetItem', GET, { signal: caller.signal })).rejects.toThrow('aborted');
  expect(received).toHaveLength(1);
});

it('scans past an empty page', async () => {
  const pages = [{ Items: [], LastEvaluatedKey: GET.Key }, { Items: [GET.Key] }];
  const { client, received } = await serving((response, count) =>
    response.end(JSON.stringify(pages[count - 1])),
  );
  const items = [];
  for await (const item of scan(client, { TableName: 'claims' })) items.push(item);
  expect(items).toEqual([GET.Key]);
  expect(JSON.parse(received[1].body).ExclusiveStartKey).toEqual(GET.Key);
});
