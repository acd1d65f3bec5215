import { hash } from 'node:crypto';
import type { Agent, RequestOptions } from 'node:http';
import { urlToHttpOptions } from 'node:url';
import aws4 from 'aws4';
import { http, https } from '../../builtins.ts';
import type { Operation } from './operations.ts';
import type { Target } from './target.ts';
import type { Reply } from './wire.ts';

/** Time spent queueing for a socket counts against the time-out. Lambda allows 1,024 descriptors. */
const POOL = { keepAlive: true, maxSockets: 256 };

/** Signed HTTP requests to one endpoint, over kept-alive sockets. */
export class Connection {
  /** How far the server's clock is ahead of this one, once it has refused a signature. */
  skewMs = 0;
  readonly #target: Target;
  readonly #timeoutMs: number;
  readonly #http: Pick<typeof import('node:http'), 'request' | 'Agent'>;
  readonly #agent: Agent;
  readonly #address: RequestOptions;

  constructor(target: Target, timeoutMs: number) {
    this.#target = target;
    this.#timeoutMs = timeoutMs;
    this.#http = target.url.protocol === 'https:' ? https() : http();
    this.#agent = new this.#http.Agent(POOL);
    const { hostname, port, path } = urlToHttpOptions(target.url);
    this.#address = { hostname, port, path, method: 'POST', agent: this.#agent };
  }

  /** One attempt. Rejects unless a whole reply comes in time, whatever its status. */
  async post(operation: Operation, body: string, signal: AbortSignal | undefined): Promise<Reply> {
    const { url, region } = this.#target;
    const unsigned = {
      'X-Amz-Content-Sha256': hash('sha256', body),
      'Content-Type': 'application/x-amz-json-1.0',
      'X-Amz-Target': `DynamoDB_20120810.${operation}`,
      'X-Amz-Date': new Date(Date.now() + this.skewMs).toISOString().replace(/[:-]|\.\d+/g, ''),
    };
    const signed = aws4.sign(
      { service: 'dynamodb', region, host: url.host, path: url.pathname, headers: unsigned, body },
      await this.#target.credentials(),
    );
    // As a flat list, Node writes the headers without first building its own map of them.
    const headers = Object.entries(signed.headers!).flat() as string[];
    return new Promise((resolve, reject) => {
      const request = this.#http.request({ ...this.#address, headers, signal }, (response) => {
        const chunks: Buffer[] = [];
        response.on('error', fail).on('data', (chunk: Buffer) => chunks.push(chunk));
        response.on('end', () => {
          clearTimeout(timer);
          const { date, 'x-amzn-requestid': requestId } = response.headers as Record<string, string>;
          resolve({ status: response.statusCode!, text: Buffer.concat(chunks).toString(), requestId, date });
        });
      });
      const fail = (error: Error): void => {
        clearTimeout(timer);
        request.destroy();
        // After Lambda freezes a process, all its idle sockets may be dead, and each retry would pick another.
        for (const socket of Object.values(this.#agent.freeSockets).flat()) socket?.destroy();
        reject(error);
      };
      const timer = setTimeout(() => fail(this.#timedOut()), this.#timeoutMs);
      request.on('error', fail).end(body);
    });
  }

  close(): void {
    this.#agent.destroy();
  }

  #timedOut(): Error {
    const error = new Error(`DynamoDB did not answer within ${this.#timeoutMs} ms.`);
    return Object.assign(error, { name: 'TimeoutError', code: 'ETIMEDOUT' });
  }
}
