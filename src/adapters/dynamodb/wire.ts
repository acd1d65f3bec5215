// DynamoDB's JSON protocol: the SDK's shapes, with bytes as base64.
import type { CancellationReason } from '@aws-sdk/client-dynamodb';
import { encodeBase64 } from '../../formats/base64.ts';

export interface Reply {
  readonly status: number;
  readonly text: string;
  readonly requestId: string | undefined;
  /** By the server's clock. */
  readonly date: string | undefined;
}

/** DynamoDB's refusal of a request, with the name and fields that the SDK's exception would have. */
export class DynamoError extends Error {
  declare readonly CancellationReasons?: CancellationReason[];
  readonly $fault: 'client' | 'server';
  readonly $metadata: { readonly httpStatusCode: number; readonly requestId: string | undefined };

  constructor({ status, text, requestId }: Reply) {
    // A load balancer's error is not JSON.
    const body = text.startsWith('{') ? (readBody(text) as Record<string, string | undefined>) : {};
    const { __type: type, message, Message, ...fields } = body;
    super(message ?? Message ?? `DynamoDB answered with status ${status}.`);
    Object.assign(this, fields);
    this.name = type?.split('#').at(-1) ?? 'DynamoError';
    this.$fault = status < 500 ? 'client' : 'server';
    this.$metadata = { httpStatusCode: status, requestId };
  }
}

export const isRefusal = (error: unknown, name: string): error is DynamoError =>
  error instanceof DynamoError && error.name === name;

export const writeBody = (input: object): string => JSON.stringify(withBase64(input));

/** A reviver makes parsing many times slower, so only a reply with bytes gets one. */
export const readBody = (text: string): unknown =>
  JSON.parse(text || '{}', /"BS?"\s*:/.test(text) ? reviveBytes : undefined);

/** It copies only the objects that hold bytes. */
function withBase64(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(withBase64);
  if (ArrayBuffer.isView(value)) return encodeBase64(value as Uint8Array);
  let written = value as Record<string, unknown>;
  for (const name in value) {
    const child = withBase64(written[name]);
    if (child !== written[name]) written = { ...written, [name]: child };
  }
  return written;
}

/** An attribute may be called `B` too, but its value is an object. */
function reviveBytes(name: string, value: unknown): unknown {
  if (name === 'B' && typeof value === 'string') return bytesOf(value);
  return name === 'BS' && Array.isArray(value) ? value.map(bytesOf) : value;
}

const bytesOf = (base64: string): Uint8Array => new Uint8Array(Buffer.from(base64, 'base64'));
