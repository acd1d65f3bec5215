import { once } from 'node:events';
import type { Socket } from 'node:net';
import type { TLSSocket } from 'node:tls';
import * as builtins from '../../builtins.ts';
import type { CredentialCache } from './credentials.ts';
import { assertAccepted, KafkaError, causeText, UNSUPPORTED } from './errors.ts';
import { call, isRefusedLogin, openWire, type ApiVersions, type Call, type Wire } from './kafkajs.ts';
import { formatAddress, type Address } from './settings.ts';

/** Loading an SDK, reading a secret and hashing a password are all slow in a small, cold function. */
const CREDENTIALS_TIMEOUT_MS = 10_000;
/** Networks silently drop idle connections. Reconnecting costs less than waiting for a dead one to time out. */
const MAX_IDLE_MS = 30_000;
/** A broker hangs up on a request that comes after the SASL session's end. */
const USABLE_SHARE_OF_SESSION = 0.8;

/** One socket to one broker. Any failure closes it for good, and rejects everything sent on it. */
export class Connection {
  readonly #address: Address;
  readonly #life = new AbortController();
  readonly #waiting = new Set<(error: unknown) => void>();
  readonly #ready: Promise<Wire>;
  #versions: ApiVersions = {};
  #stage = 'credentials from AWS';
  #lastAnswer: Promise<unknown> = Promise.resolve();
  #inFlight = 0;
  #retired = false;
  #lastUsed = Date.now();
  #usableUntil = Infinity;
  #throttledUntil = 0;

  /** `requestTimeoutMs` is how long the broker may take over each step of connecting. */
  constructor(address: Address, credentials: CredentialCache, requestTimeoutMs: number) {
    this.#address = address;
    this.#ready = this.#open(credentials, requestTimeoutMs);
    this.#ready.catch((error: unknown) => this.#fail(error));
  }

  get idle(): boolean {
    return this.#inFlight === 0;
  }

  /** Compares clock times, since timers stop while Lambda freezes the process. */
  get usable(): boolean {
    const now = Date.now();
    const forgotten = this.idle && now - this.#lastUsed > MAX_IDLE_MS;
    return !this.#closed && !forgotten && now < this.#usableUntil;
  }

  /** Until this time the broker is throttling the connection, and reads nothing from it. */
  get throttledUntil(): number {
    return this.#throttledUntil;
  }

  /** What it is waiting for, if anything. */
  get delay(): string | undefined {
    if (this.#throttledUntil > Date.now())
      return `a quota of ${formatAddress(this.#address)} was holding requests back`;
    if (this.idle || this.#closed) return undefined;
    return `the connection to ${formatAddress(this.#address)} was still waiting for ${this.#stage}`;
  }

  get #closed(): boolean {
    return this.#life.signal.aborted;
  }

  /** Aborting `signal` closes the connection, as nothing else can withdraw a request. */
  async send<Answer>(request: Call<Answer>, requestTimeoutMs: number, signal: AbortSignal): Promise<Answer> {
    const abandon = (): void => this.close(`was still waiting for ${this.#stage}`);
    signal.addEventListener('abort', abandon);
    this.#inFlight++;
    try {
      const wire = await this.#whileOpen(this.#ready);
      const { apiKey, apiName } = request.request;
      // Check the API first. A broker closes the connection on a request that it does not know, which would look
      // like an outage.
      if (request.isOptional && !this.#versions[apiKey])
        throw new KafkaError(`the broker does not take ${apiName} requests`, 'never', { type: UNSUPPORTED });
      const earlier = this.#lastAnswer;
      const answer = this.#whileOpen(wire.send(request)).then((given) => this.#noteQuota(given));
      this.#lastAnswer = answer.catch(() => {});
      // A broker answers in order. Start this request's time-out only after the one before is answered, and add
      // any throttle time.
      await earlier;
      return await this.#within(requestTimeoutMs + Math.max(this.#throttledUntil - Date.now(), 0), answer);
    } catch (error) {
      throw this.#fail(error);
    } finally {
      signal.removeEventListener('abort', abandon);
      this.#lastUsed = Date.now();
      if (--this.#inFlight === 0 && this.#retired) this.close();
    }
  }

  /** Closes once the requests in flight are answered. */
  retire(): void {
    this.#retired = true;
    if (this.idle) this.close();
  }

  close(why = 'was closed'): void {
    this.#fail(new KafkaError(`the connection to ${formatAddress(this.#address)} ${why}`, 'until-deadline'));
  }

  async #open(credentials: CredentialCache, requestTimeoutMs: number): Promise<Wire> {
    const { signal } = this.#life;
    const { tls, sasl } = await this.#within(CREDENTIALS_TIMEOUT_MS, credentials.get(signal));
    signal.throwIfAborted();

    this.#stage = 'the broker to accept it';
    const { host, port } = this.#address;
    const { connect, isIP } = builtins.net();
    const socket = tls
      ? builtins.tls().connect({ host, port, secureContext: tls, servername: isIP(host) ? undefined : host })
      : connect({ host, port });
    this.#adopt(socket);
    await this.#within(requestTimeoutMs, once(socket, 'connect'));

    try {
      this.#stage = "the broker's handshake (does this port match MILLRACE_KAFKA_AUTH?)";
      if (tls) await this.#within(requestTimeoutMs, once(socket, 'secureConnect'));
      const wire = await openWire(socket, this.#address, sasl);
      socket.once('close', () => wire.release());
      const offer = await this.#within(requestTimeoutMs, wire.send(call('ApiVersions', {})));
      assertAccepted(offer);

      this.#stage = 'authentication';
      this.#versions = Object.fromEntries(offer.apiVersions.map((api) => [api.apiKey, api]));
      const lifetimeMs = await this.#within(CREDENTIALS_TIMEOUT_MS, wire.authenticate(this.#versions));
      this.#usableUntil = Date.now() + lifetimeMs * USABLE_SHARE_OF_SESSION;
      this.#stage = 'an answer';
      return wire;
    } catch (error) {
      // Reload the credentials after any failed handshake, since a refused client certificate can look like a
      // plain reset.
      credentials.forget();
      throw error;
    }
  }

  #noteQuota<Answer>(answer: Answer): Answer {
    const { clientSideThrottleTime: ms = 0 } = answer as { clientSideThrottleTime?: number };
    if (ms > 0) this.#throttledUntil = Date.now() + ms;
    return answer;
  }

  #adopt(socket: Socket): void {
    // Unref the socket, so that an idle one lets the process exit. A request in flight has a timer that keeps it
    // alive.
    socket.setNoDelay(true).unref();
    socket.on('error', (error: NodeJS.ErrnoException) => {
      const untrusted = Boolean((socket as Partial<TLSSocket>).authorizationError);
      this.#fail(error, untrusted || error.code?.startsWith('ERR_SSL_'));
    });
    socket.on('end', () => this.close(`was ended by the broker while waiting for ${this.#stage}`));
    this.#life.signal.addEventListener('abort', () => socket.destroy());
  }

  async #within<Result>(requestTimeoutMs: number, work: Promise<Result>): Promise<Result> {
    let timer = setTimeout(() => {
      // Wait one more turn of the event loop. If the process was busy, the answer may be in the socket, still
      // unread.
      timer = setTimeout(() => this.close(`waited ${requestTimeoutMs} ms for ${this.#stage}`), 1);
    }, requestTimeoutMs);
    try {
      return await this.#whileOpen(work);
    } finally {
      clearTimeout(timer);
    }
  }

  /** Rejects when the connection closes. `Promise.race` with one long-lived promise would leak every answer. */
  #whileOpen<Result>(work: Promise<Result>): Promise<Result> {
    return new Promise((resolve, reject) => {
      if (this.#closed) reject(this.#life.signal.reason);
      this.#waiting.add(reject);
      void work.then(resolve, reject).finally(() => this.#waiting.delete(reject));
    });
  }

  /** Returns the connection's first failure, which explains any that follow. */
  #fail(cause: unknown, refused = isRefusedLogin(cause)): unknown {
    if (!this.#closed) {
      const message = `the connection to ${formatAddress(this.#address)} failed: ${causeText(cause)}`;
      const retry = refused ? 'briefly' : 'until-deadline';
      this.#life.abort(cause instanceof KafkaError ? cause : new KafkaError(message, retry, { cause }));
      for (const reject of this.#waiting) reject(this.#life.signal.reason);
    }
    return this.#life.signal.reason;
  }
}
