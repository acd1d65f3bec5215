import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import {
  TransactionCanceledException,
  type BatchExecuteStatementInput,
  type BatchGetItemInput,
  type TransactWriteItemsInput,
} from '@aws-sdk/client-dynamodb';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { claimKey, claimToItem } from '../../src/adapters/dynamodb/claim-item.ts';
import { dynamoClaims } from '../../src/adapters/dynamodb/claims.ts';
import { dynamoClient } from '../../src/adapters/dynamodb/client.ts';
import { dynamoWaiting } from '../../src/adapters/dynamodb/waiting.ts';
import { servicesEnvironment } from '../../src/local/services/index.ts';
import { isPermanent } from '../../src/errors.ts';
import { aLine, anEntry } from '../contracts/waiting.ts';
import { aClaim, aReceipt, EXPIRES_AT } from '../support/claims.ts';

type Reply = (response: ServerResponse) => void;

const ok =
  (body: object): Reply =>
  (response) =>
    response.end(JSON.stringify(body));
const failure =
  (status: number, type: string): Reply =>
  (response) =>
    response.writeHead(status).end(JSON.stringify({ __type: `com.amazonaws.dynamodb.v20120810#${type}` }));
/** One result a statement: an error code, or null for success. */
const statements = (...codes: (string | null)[]) =>
  ok({ Responses: codes.map((Code) => (Code ? { Error: { Code } } : { TableName: 'claims' })) });

/** A claim store whose server gives these replies in turn, and then repeats the last. */
async function storeAnswering(replies: Reply[], timeoutMs?: number) {
  const received: (BatchExecuteStatementInput & BatchGetItemInput & TransactWriteItemsInput)[] = [];
  const server = createServer((request, response) => {
    void json(request).then((body) => {
      const reply = replies[received.length] ?? replies.at(-1)!;
      received.push(body as (typeof received)[number]);
      reply(response);
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const endpoint = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  for (const [name, value] of Object.entries(servicesEnvironment({ brokers: [], endpoint }))) {
    vi.stubEnv(name, value);
  }
  const client = dynamoClient({ timeoutMs });
  onTestFinished(() => {
    client.destroy();
    server.close().closeAllConnections();
    vi.unstubAllEnvs();
  });
  return {
    store: dynamoClaims(client, 'claims', 'outbox'),
    waiting: dynamoWaiting(client, 'claims'),
    received,
  };
}

const [a, b, c, d] = [aClaim({ key: 'a' }), aClaim({ key: 'b' }), aClaim({ key: 'c' }), aClaim({ key: 'd' })];
const errorNaming = (text: string) => expect.objectContaining({ message: expect.stringContaining(text) });
const errorCalled = (name: string) => expect.objectContaining({ name });

it('gets past a pool of connections that died while the function was frozen', async () => {
  const dead = new Set<unknown>();
  let isThawed = false;
  const { store } = await storeAnswering([
    (response) => {
      if (!isThawed) dead.add(response.socket);
      if (isThawed && dead.has(response.socket)) response.socket!.resetAndDestroy();
      else ok({})(response);
    },
  ]);
  await Promise.all(Array.from({ length: 8 }, () => store.readSlots('run')));
  expect(dead.size).toBeGreaterThan(3);
  isThawed = true;
  expect(await store.writeReceipt(aReceipt())).toBe(true);
});

describe('inserting claims', () => {
  it.each([
    'ThrottlingError',
    'ProvisionedThroughputExceeded',
    'RequestLimitExceeded',
    'TransactionConflict',
    'InternalServerError',
  ])('resends only the statements that met %s', async (code) => {
    const { store, received } = await storeAnswering([
      statements(code, null, code, 'DuplicateItem'),
      statements(code, 'DuplicateItem'),
      statements(null),
    ]);
    expect(await store.insert([a, b, c, d])).toEqual(['inserted', 'inserted', 'refused', 'refused']);
    const keys = received.map(({ Statements }) => Statements?.map(({ Parameters }) => Parameters?.[0]?.S));
    expect(keys.slice(1)).toEqual([['claim#a', 'claim#c'], ['claim#a']]);
    expect(store.requests).toBe(3);
  });

  it('gives up on a lasting throttle and names it', async () => {
    const { store } = await storeAnswering([
      statements(null, 'ThrottlingError'),
      statements('ThrottlingError'),
    ]);
    expect(await store.insert([a, b])).toEqual(['inserted', errorNaming('ThrottlingError')]);
    expect(store.requests).toBe(4);
  });

  it('neither retries nor takes for a duplicate a statement that is denied or invalid', async () => {
    const { store } = await storeAnswering([statements('AccessDenied', 'ValidationError', null)]);
    const expected = [errorNaming('AccessDenied'), errorNaming('ValidationError'), 'inserted'];
    expect(await store.insert([a, b, c])).toEqual(expected);
    expect(store.requests).toBe(1);
  });

  it('gives every claim the error of a failed request, and counts each attempt', async () => {
    const { store, received } = await storeAnswering([failure(500, 'InternalServerError')]);
    expect(await store.insert([a, b])).toEqual(Array(2).fill(errorCalled('InternalServerError')));
    expect([store.requests, received.length]).toEqual([3, 3]);
  });

  it('keeps earlier results when a resend fails as a whole', async () => {
    const { store } = await storeAnswering([
      statements(null, 'ThrottlingError'),
      failure(400, 'AccessDeniedException'),
    ]);
    expect(await store.insert([a, b])).toEqual(['inserted', errorCalled('AccessDeniedException')]);
  });

  it.each([
    ['a short reply', statements(null)],
    ['a reply without results', ok({})],
    ['a reply without a body', (response: ServerResponse) => response.end()],
  ])('trusts nothing in %s', async (_, reply) => {
    const { store } = await storeAnswering([reply]);
    expect(await store.insert([a, b])).toEqual(Array(2).fill(errorNaming('of 2 statements')));
  });

  it("keeps users' text out of the statement", async () => {
    const { store, received } = await storeAnswering([statements(null, null)]);
    await store.insert([a, aClaim({ key: "k'", bizId: "b'", group: "g'", run: "r'", fingerprint: "f'" })]);
    const [plain, quoted] = received[0]!.Statements!;
    expect(quoted!.Statement).toBe(plain!.Statement);
    expect(() => dynamoClaims(dynamoClient(), 'my "table"')).toThrow('is not a DynamoDB table name');
  });
});

describe('reading claims', () => {
  const UnprocessedKeys = { claims: { Keys: [claimKey('b')] } };

  it('asks again, consistently, for unprocessed keys', async () => {
    const { store, received } = await storeAnswering([
      ok({ Responses: { claims: [claimToItem(a)] }, UnprocessedKeys }),
      ok({ Responses: { claims: [claimToItem(b)] }, UnprocessedKeys: {} }),
    ]);
    expect(await store.read(['a', 'b'])).toEqual([a, b]);
    expect(received.map(({ RequestItems }) => RequestItems?.claims)).toEqual([
      { Keys: [claimKey('a'), claimKey('b')], ConsistentRead: true },
      { Keys: [claimKey('b')], ConsistentRead: true },
    ]);
  });

  it('goes on for as long as each reply brings some, as with large items', async () => {
    const all = Array.from({ length: 8 }, () => aClaim());
    const { store } = await storeAnswering(
      all.map((claim, at) =>
        ok({
          Responses: { claims: [claimToItem(claim)] },
          UnprocessedKeys: { claims: { Keys: all.slice(at + 1).map(({ key }) => claimKey(key)) } },
        }),
      ),
    );
    expect(await store.read(all.map(({ key }) => key))).toEqual(all);
  });

  it.each([
    ['stays unprocessed', { Responses: {}, UnprocessedKeys }, 'left 1 items unread'],
    ['gets an empty reply', {}, 'empty reply'],
  ])('does not call a claim absent that %s', async (_, body, message) => {
    const { store } = await storeAnswering([ok(body)]);
    await expect(store.read(['b'])).rejects.toThrow(message);
  });
});

describe("a line's requests", () => {
  const line = aLine();
  const parts = { claim: { held: a, next: a }, entry: anEntry(0, 400_000) };

  // AWS refuses an unused placeholder and a reserved word, which local servers let pass in a transaction.
  it('use each placeholder that they define, and name attributes only by them', async () => {
    const { waiting, received } = await storeAnswering([ok({})]);
    for (const kind of ['open', 'append', 'move', 'close'] as const)
      await waiting.write({ kind, line, front: line.front, ...parts });
    await waiting.removeEntry(line, parts.entry);
    await waiting.list('group', '00', 'name');
    await waiting.unlist('group', '00', 'name');

    const actions = received.flatMap((body) => body.TransactItems?.flatMap(Object.values) ?? [body]);
    expect(actions.filter((action) => action.ConditionExpression ?? action.UpdateExpression)).toHaveLength(
      13,
    );
    for (const { ConditionExpression = '', UpdateExpression = '', ...action } of actions) {
      const words = `${ConditionExpression} ${UpdateExpression}`.match(/[#:]?\w+/g) ?? [];
      const used = words.filter((word) => !/^(SET|ADD|DELETE|AND|attribute_not_exists|pk)$/.test(word));
      const defined = Object.keys({
        ...action.ExpressionAttributeNames,
        ...action.ExpressionAttributeValues,
      });
      expect(new Set(used)).toEqual(new Set(defined));
    }
  });

  it("leave an entry's parts when the transaction may yet land", async () => {
    const { waiting, received } = await storeAnswering([ok({}), failure(500, 'InternalServerError')]);
    await expect(waiting.write({ kind: 'open', line, ...parts })).rejects.toEqual(
      errorCalled('InternalServerError'),
    );
    expect(received.filter((body) => 'Key' in body)).toEqual([]);
  });
});

describe('single writes', () => {
  it('do not take a failure for a refusal', async () => {
    const { store } = await storeAnswering([failure(400, 'AccessDeniedException')]);
    await expect(store.replace(a, a)).rejects.toEqual(errorCalled('AccessDeniedException'));
    await expect(store.writeReceipt(aReceipt())).rejects.toEqual(errorCalled('AccessDeniedException'));
  });

  it('count the attempts before a success', async () => {
    const { store } = await storeAnswering([(response) => response.destroy(), ok({})]);
    expect(await store.writeReceipt(aReceipt())).toBe(true);
    expect(store.requests).toBe(2);
  });

  it('do not take an empty reply to a seal for an empty receipt', async () => {
    const { store } = await storeAnswering([ok({})]);
    await expect(store.seal('run', EXPIRES_AT)).rejects.toThrow('without returning it');
  });
});

it.each<[string, Reply]>([
  ['never answers', () => {}],
  ['stalls in the middle of its answer', (response) => response.write('{"Responses":[')],
])('hangs up on a server that %s', async (_, stall) => {
  const hangUps: Promise<unknown>[] = [];
  const reply: Reply = (response) => {
    hangUps.push(once(response, 'close'));
    stall(response);
  };
  const { store } = await storeAnswering([reply], 300);
  expect(await store.insert([a])).toEqual([errorCalled('TimeoutError')]);
  expect(store.requests).toBe(3);
  expect(await Promise.all(hangUps)).not.toHaveLength(0);
});

describe('a transaction', () => {
  const write = { Put: { TableName: 'accounts', Item: { id: { S: 'ann' } } } };
  const refusal =
    (type: string, fields: object): Reply =>
    (response) =>
      response
        .writeHead(400)
        .end(JSON.stringify({ __type: `com.amazonaws.dynamodb.v20120810#${type}`, ...fields }));
  const cancelled = (...codes: string[]) =>
    refusal('TransactionCanceledException', {
      CancellationReasons: codes.map((Code) => ({ Code, Message: 'card 4111' })),
    });

  it('is sent again after a conflict or throttling', async () => {
    const { store, received } = await storeAnswering([
      cancelled('TransactionConflict', 'None'),
      cancelled('None', 'ThrottlingError'),
      ok({}),
    ]);
    expect(await store.complete(a, [write], [])).toBe(true);
    expect(received).toHaveLength(3);
  });

  it("keeps its token over the client's retries", async () => {
    const { store, received } = await storeAnswering([failure(500, 'InternalServerError'), ok({})]);
    await store.complete(a, [write], []);
    const [first, second] = received.map(({ ClientRequestToken }) => ClientRequestToken);
    expect(first).toEqual(expect.any(String));
    expect(second).toBe(first);
  });

  it("fails with the SDK's own exception for the handler's condition", async () => {
    const { store } = await storeAnswering([cancelled('ConditionalCheckFailed', 'None')]);
    const error = await store.complete(a, [write], []).catch((thrown) => thrown);
    expect(Object.getPrototypeOf(error)).toBe(TransactionCanceledException.prototype);
    expect(error.CancellationReasons[0].Code).toBe('ConditionalCheckFailed');
  });

  it("blames the claim, not the handler's condition, when both fail", async () => {
    const { store } = await storeAnswering([cancelled('ConditionalCheckFailed', 'ConditionalCheckFailed')]);
    expect(await store.complete(a, [write], [])).toBe(false);
  });

  it.each([
    ['as a request', refusal('ValidationException', { message: 'card 4111' })],
    ['for a stored item', cancelled('ValidationError', 'None')],
  ])("that is invalid %s fails for good, with DynamoDB's words only in its detail", async (_, reply) => {
    const { store, received } = await storeAnswering([reply]);
    const error = await store.complete(a, [write], []).catch((thrown) => thrown);
    expect(isPermanent(error)).toBe(true);
    expect(error.detail).toBe('card 4111');
    expect(error.stack).not.toContain('card 4111');
    expect(received).toHaveLength(1);
  });

  it.each(['AccessDeniedException', 'ResourceNotFoundException', 'TransactionInProgressException'])(
    'that meets %s may be tried again',
    async (type) => {
      const { store } = await storeAnswering([failure(400, type)]);
      const error = await store.complete(a, [write], []).catch((thrown) => thrown);
      expect([error.name, isPermanent(error)]).toEqual([type, false]);
    },
  );
});
