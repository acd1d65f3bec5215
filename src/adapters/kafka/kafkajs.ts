/**
 * Every use of kafkajs, which is pinned because these modules are not its public interface. We take its
 * connection (reading answers, SASL, throttling) and its request codecs. Its client is left out: it retries without
 * a deadline, reuses silent sockets, cannot carry every header, and can lose records in idempotent mode.
 */
import type { Socket } from 'node:net';
import type { Mechanism, SASLOptions } from 'kafkajs';
// @ts-expect-error untyped
import UntypedConnection from 'kafkajs/src/network/connection.js';
// @ts-expect-error untyped
import UntypedDecoder from 'kafkajs/src/protocol/decoder.js';
// @ts-expect-error untyped
import UntypedEncoder from 'kafkajs/src/protocol/encoder.js';
// @ts-expect-error untyped
import untypedErrors from 'kafkajs/src/protocol/error.js';
// @ts-expect-error untyped
import untypedRequests from 'kafkajs/src/protocol/requests/index.js';
import type { Address } from './settings.ts';

export type Sasl = SASLOptions | Mechanism;

export interface Encoder {
  readonly buffer: Buffer;
  writeInt8(value: number): Encoder;
  writeInt16(value: number): Encoder;
  writeInt32(value: number): Encoder;
  writeInt64(value: number): Encoder;
  writeBoolean(value: boolean): Encoder;
  writeString(value: string | null): Encoder;
  writeUVarInt(value: number): Encoder;
  writeUVarIntString(value: string): Encoder;
}

export interface Decoder {
  readUVarIntString(): string | null;
  readUVarInt(): number;
  forward(bytes: number): void;
  readInt16(): number;
  readInt32(): number;
  readInt64(): bigint;
  readString(): string | null;
  readBytes(): Buffer | null;
  readArray<Item>(readItem: () => Item): Item[];
}

export const Encoder: new (expectedBytes?: number) => Encoder = UntypedEncoder;
export const Decoder: new (bytes: Buffer) => Decoder = UntypedDecoder;

export const errorForCode: (code: number) => { type: string; message: string; retriable: boolean } =
  untypedErrors.createErrorFromCode;

/** One request, and how to read its answer. Error codes in the answer are for the caller to check. */
export interface Call<Answer> {
  readonly request: {
    readonly apiKey: number;
    readonly apiVersion: number;
    readonly apiName: string;
    /** A large body comes in parts, which are sent without being copied. */
    encode(): Encoder | Promise<Encoder> | Buffer[];
  };
  readonly decode: (bytes: Buffer) => Answer | Promise<Answer>;
  /** Not every supported broker takes it. One that does not gives an `UNSUPPORTED` error. */
  readonly isOptional?: true;
}

export interface ResponseStatus {
  readonly errorCode: number;
  readonly errorMessage?: string | null;
}

export interface TopicEntry {
  readonly topic: string;
  readonly topicErrorCode: number;
  readonly isInternal: boolean;
  readonly partitionMetadata: { partitionId: number; leader: number; replicas: number[]; isr: number[] }[];
}

export interface Metadata {
  readonly brokers: (Address & { nodeId: number })[];
  readonly clusterId: string | null;
  readonly controllerId: number;
  readonly topicMetadata: TopicEntry[];
}

type PerTopic<Fields> = { topic: string; partitions: (Fields & { partition: number })[] }[];

type Transactor = { transactionalId: string; producerId: string; producerEpoch: number };

/** The parameters and answers of kafkajs's codecs, at the versions below. It gives offsets as strings. */
interface Apis {
  ApiVersions: [
    object,
    ResponseStatus & { apiVersions: { apiKey: number; minVersion: number; maxVersion: number }[] },
  ];
  Metadata: [{ topics: string[]; allowAutoTopicCreation: false }, Metadata];
  InitProducerId: [
    { transactionalId: string | null; transactionTimeout?: number },
    ResponseStatus & { producerId: string; producerEpoch: number },
  ];
  AddPartitionsToTxn: [
    Transactor & { topics: { topic: string; partitions: number[] }[] },
    { errors: { partitionErrors: ResponseStatus[] }[] },
  ];
  EndTxn: [Transactor & { transactionResult: boolean }, ResponseStatus];
  ListOffsets: [
    { isolationLevel: number; topics: PerTopic<{ timestamp: number }> },
    { responses: PerTopic<ResponseStatus & { offset: string }> },
  ];
  GroupCoordinator: [
    { groupId: string; coordinatorType?: number },
    ResponseStatus & { coordinator: Address },
  ];
  ListGroups: [object, ResponseStatus & { groups: { groupId: string }[] }];
  DescribeGroups: [
    { groupIds: string[] },
    { groups: (ResponseStatus & { state: string; members: object[] })[] },
  ];
  OffsetFetch: [
    { groupId: string; topics: PerTopic<object> },
    ResponseStatus & { responses: PerTopic<ResponseStatus & { offset: string }> },
  ];
  OffsetCommit: [
    { groupId: string; groupGenerationId: number; memberId: string; topics: PerTopic<{ offset: number }> },
    { responses: PerTopic<ResponseStatus> },
  ];
  CreateTopics: [
    {
      topics: {
        topic: string;
        numPartitions: number;
        replicationFactor: number;
        configEntries: { name: string; value: string }[];
      }[];
      timeout: number;
    },
    { topicErrors: ResponseStatus[] },
  ];
  CreatePartitions: [
    { topicPartitions: { topic: string; count: number }[]; timeout: number },
    { topicErrors: ResponseStatus[] },
  ];
  DeleteTopics: [{ topics: string[]; timeout: number }, { topicErrors: ResponseStatus[] }];
  DescribeConfigs: [
    { resources: { type: number; name: string }[] },
    {
      resources: (ResponseStatus & {
        configEntries: { configName: string; configValue: string | null; configSource: number }[];
      })[];
    },
  ];
}

/** The newest that kafkajs has. Kafka 4 still serves them all. */
const VERSIONS: Record<keyof Apis, number> = {
  ApiVersions: 2,
  Metadata: 6,
  InitProducerId: 1,
  AddPartitionsToTxn: 1,
  EndTxn: 1,
  ListOffsets: 3,
  GroupCoordinator: 2,
  ListGroups: 2,
  DescribeGroups: 2,
  OffsetFetch: 4,
  OffsetCommit: 5,
  CreateTopics: 3,
  CreatePartitions: 1,
  DeleteTopics: 1,
  DescribeConfigs: 2,
};

export function call<Api extends keyof Apis>(api: Api, parameters: Apis[Api][0]): Call<Apis[Api][1]> {
  const { request, response } = untypedRequests.requests[api].protocol({ version: VERSIONS[api] })(
    parameters,
  );
  return { request, decode: response.decode };
}

export type ApiVersions = Record<number, { minVersion: number; maxVersion: number }>;

/** Kafka's protocol over one socket. It has no time limits: destroying the socket is the only way to stop it. */
export interface Wire {
  /** Returns how many milliseconds the broker allows the session, which is never renewed. */
  authenticate(versions: ApiVersions): Promise<number>;
  send<Answer>(call: Call<Answer>): Promise<Answer>;
  /** Stops kafkajs's timers. Call it once the socket is destroyed. */
  release(): void;
}

const CLIENT_ID = 'millrace';

const ignore = (): void => {};
const silentLogger = {
  debug: ignore,
  info: ignore,
  warn: ignore,
  error: ignore,
  namespace: (): object => silentLogger,
};

/** `socket` is already connected. */
export async function openWire(socket: Socket, address: Address, sasl: Sasl | undefined): Promise<Wire> {
  const connection = new UntypedConnection({
    host: address.host,
    port: address.port,
    clientId: CLIENT_ID,
    logger: silentLogger,
    // A copy, because kafkajs writes to it.
    sasl: sasl && { ...sasl },
    enforceRequestTimeout: false,
    socketFactory({ onConnect }: { onConnect: () => void }): Socket {
      onConnect();
      return socket;
    },
  });

  // With nothing queued, kafkajs would reschedule this check every millisecond for ever.
  const queue = connection.requestQueue;
  const scheduleCheck = queue.scheduleCheckPendingRequests.bind(queue);
  queue.scheduleCheckPendingRequests = (): void => {
    if (queue.pending.length > 0 && !socket.destroyed) scheduleCheck();
  };

  await connection.connect();
  return {
    async authenticate(versions) {
      connection.setVersions(versions);
      connection.setSupportAuthenticationProtocol(true);
      const unlimited = connection.sessionLifetime;
      await connection.authenticate();
      const lifetimeMs: number = connection.sessionLifetime.toNumber();
      // Turn off kafkajs's re-authentication: millrace opens a new connection instead. kafkajs goes by a clock
      // that may stop in a freeze, and re-authenticates before every request once under ten seconds remain.
      // Brokers refuse that, and MSK refuses a changed role session.
      connection.sessionLifetime = unlimited;
      return lifetimeMs || Infinity;
    },
    // Not kafkajs's own `send`, which copies a request twice, each time into a new buffer of up to twice its size.
    async send<Answer>({ request, decode }: Call<Answer>) {
      const { apiKey, apiVersion, apiName } = request;
      const body = await request.encode();
      connection.failIfNotConnected();
      const correlationId: number = connection.nextCorrelationId();
      const header = new Encoder().writeInt16(apiKey).writeInt16(apiVersion).writeInt32(correlationId);
      const parts = [header.writeString(CLIENT_ID).buffer, ...(Array.isArray(body) ? body : [body.buffer])];
      const { payload } = await new Promise<{ payload: Buffer }>((resolve, reject) => {
        const entry = { apiKey, apiName, apiVersion, correlationId, resolve, reject };
        queue.push({ entry, expectResponse: true, sendRequest: () => writeFrame(socket, parts) });
      });
      const answer = await decode(payload);
      queue.maybeThrottle((answer as { clientSideThrottleTime?: number }).clientSideThrottleTime);
      return answer;
    },
    release: () => queue.destroy(),
  };
}

function writeFrame(socket: Socket, parts: readonly Buffer[]): void {
  socket.cork();
  socket.write(new Encoder(4).writeInt32(parts.reduce((size, { length }) => size + length, 0)).buffer);
  for (const part of parts) socket.write(part);
  socket.uncork();
}

export function isRefusedLogin(error: unknown): boolean {
  if (!(error instanceof Error)) return false;
  // MSK limits the rate of IAM logins, and reports that as a failed one.
  if (error.message.includes('Too many connects')) return false;
  const unsupported = 'type' in error && error.type === 'UNSUPPORTED_SASL_MECHANISM';
  return unsupported || error.name === 'KafkaJSSASLAuthenticationError';
}
