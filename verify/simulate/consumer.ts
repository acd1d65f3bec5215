import { setMaxListeners } from 'node:events';
import { Backpressure, defineConsumer, defineTopic, outgoing, PermanentError } from 'millrace';
import type { BatchContext, BatchMessage, Consumer, HandlerContext, RecordInfo, Topic } from 'millrace';
import { z } from 'zod';
import { inBulk, oneByOne } from './batch-handlers.ts';
import type { Tx } from './database.ts';
import { bizIdOf, CALL_HEADER, LABEL_HEADER, originAt, type Excuse, type Label } from './history.ts';
import type { Machine } from './machine.ts';
import { DEFAULT_TTL_MS, isBatched, type Scenario, type Temper } from './scenario.ts';
import { TOPICS } from './services.ts';
import type { Stage } from './stage.ts';

const payload = z.object({ variant: z.int() });
const types = { Placed: payload, Paid: payload, Noted: payload };
const untyped = [false, true].map((lanes) => defineTopic({ name: TOPICS.source, lanes }));
const typed = [false, true].map((lanes) => defineTopic({ name: TOPICS.source, lanes, types }));
const followUps = defineTopic({ name: TOPICS['follow-ups'] });

export const sourceOf = ({ lanes, hasTypes }: Scenario): Topic =>
  (hasTypes ? typed : untyped)[Number(lanes)] as Topic;

const never = (): Promise<never> => new Promise(() => {});

const passOn = (_subject: unknown, _context: unknown, next: () => Promise<void>): Promise<void> => next();

export type Context = Pick<HandlerContext, 'signal' | 'publish'> &
  Partial<Pick<HandlerContext, 'transact'>> & { readonly tx?: Tx };

/** The work on one message, which the history has from when it is begun until it is ended. */
export type Begin = (
  record: RecordInfo,
  idempotencyKey: string,
  bulk?: number,
) => {
  /** Gives its failure. */
  perform(context: Context): Promise<Error | undefined>;
  end(failure: Error | undefined, excuse?: Excuse): void;
};

interface Handlers {
  readonly handle: (record: RecordInfo, context: HandlerContext) => unknown;
  readonly handleBatch: (messages: readonly BatchMessage[], context: BatchContext) => unknown;
}

export function declare(scenario: Scenario, { handle, handleBatch }: Handlers): Consumer {
  const { ordering, concurrency, attempts, timeout, patience, retryLater, onDeadLetter, ttl } = scenario;
  const options = {
    app: 'shop',
    scene: 'charge',
    topic: sourceOf(scenario),
    ordering,
    concurrency,
    rateLimit: scenario.rateLimit ? { perSecond: scenario.rateLimit } : undefined,
    around: scenario.hasMiddleware ? [passOn] : undefined,
    attempts,
    timeout,
    patience,
    retryLater,
    onDeadLetter,
    publishes: [followUps],
    // Each process brings its own connection.
    transaction: scenario.hasInbox ? { concurrency: 1, transaction: never } : undefined,
    dedup: { by: scenario.hasInbox ? undefined : scenario.dedupBy, ...(ttl !== DEFAULT_TTL_MS && { ttl }) },
    onTombstone: handle,
  };
  if (scenario.handler === 'on')
    return defineConsumer({
      ...options,
      topic: typed[Number(scenario.lanes)]!,
      on: { Placed: handle, Paid: handle },
    });
  return isBatched(scenario)
    ? defineConsumer({ ...options, handleBatch })
    : defineConsumer({ ...options, handle });
}

/** The user's code in one process: it does what the scenario says of each message, and notes it in the history. */
export function consumerOn(stage: Stage, machine: Machine): Consumer {
  const begin: Begin = (record, idempotencyKey, bulk) => {
    if (!machine.isAlive) return { perform: never, end() {} };
    const { invocation = 0 } = machine;
    const label = String(record.headers[LABEL_HEADER]);
    const call = stage.next('call');
    stage.record({
      kind: 'started',
      invocation,
      call,
      label,
      origin: originAt(record),
      idempotencyKey,
      bulk,
    });
    return {
      perform: (context) => perform(stage, machine, label, call, context),
      end(failure, excuse) {
        if (machine.isAlive)
          stage.record({ kind: 'ended', invocation, call, label, failure: failure?.toString(), excuse });
      },
    };
  };
  return declare(stage.scenario, {
    async handle(record, context) {
      const call = begin(record, context.idempotencyKey);
      const failure = await call.perform(context);
      call.end(failure);
      if (failure) throw failure;
    },
    handleBatch: (...call) => (stage.scenario.handler === 'bulk' ? inBulk : oneByOne)(stage, begin, ...call),
  });
}

async function perform(
  stage: Stage,
  machine: Machine,
  label: Label,
  call: number,
  context: Context,
): Promise<Error | undefined> {
  const { temper, deed } = stage.scenario.handlers[bizIdOf(label)]!;
  const options = { key: label, headers: { [LABEL_HEADER]: label, [CALL_HEADER]: String(call) } };
  try {
    // Before the work, which may yet fail.
    context.tx?.write(label, call);
    if (deed === 'publish' || deed === 'publish-and-transact')
      await context.publish(followUps, label, options);
    if (deed === 'publish-unawaited') void context.publish(followUps, label, options).catch(() => {});
    if (deed === 'publish-later') await context.publish(followUps, label, { ...options, delayMs: 1_500 });
    await work(stage, machine, label, context.signal);
    await misbehave(stage, machine, label, temper, context.signal);
    // A query after the time-out fails.
    if (context.tx) context.signal.throwIfAborted();
    const write = { Put: { TableName: 'ledger', Item: { label: { S: label }, call: { N: String(call) } } } };
    if (deed === 'transact') await context.transact!([write, outgoing(followUps, label, options)]);
    if (deed === 'publish-and-transact') await context.transact!([write]);
    return undefined;
  } catch (error) {
    return error as Error;
  }
}

/** Calls the downstream, which may be down for all messages or some, or have a queue. */
async function work(stage: Stage, machine: Machine, label: Label, signal: AbortSignal): Promise<void> {
  const { dice, scenario } = stage;
  const queuedMs = stage.queueDownstream();
  if (queuedMs > 0) return Promise.race([machine.sleep(queuedMs), aborted(signal)]);
  const workMs = dice.pick([0, 5, 150, scenario.timeout - 100]);
  if (workMs > 0) await machine.sleep(dice.between(1, workMs));
  if (stage.isDown('downstream', bizIdOf(label))) throw new Error('the downstream is down');
}

async function misbehave(
  stage: Stage,
  machine: Machine,
  label: Label,
  temper: Temper,
  signal: AbortSignal,
): Promise<void> {
  const { dice, scenario } = stage;
  if (stage.isMended) return;
  if (temper === 'poison') throw new Error('poison');
  if (temper === 'permanent' || (temper === 'refuses-once' && stage.next(label) === 1))
    throw new PermanentError('permanent');
  if (temper === 'stuck') return never();
  if (temper === 'killer') {
    machine.die(`killed by ${label}`, label);
    return never();
  }
  if (temper === 'fails-once' && stage.next(label) <= scenario.attempts) throw new Error('not yet');
  // It is deferred, and then dead-lettered from its line.
  const relapse = temper === 'relapsing' ? stage.next(label) : undefined;
  if (relapse === 1) throw new Error('not yet');
  if (relapse === 2) throw new PermanentError('permanent');
  if (!stage.isStormy || dice.chance(0.4)) return;
  if (temper === 'fickle') throw dice.chance(0.5) ? new Error('fickle') : new PermanentError('fickle');
  if (temper === 'flaky' || temper === 'relapsing') throw new Error('flaky');
  if (temper === 'throttling' || temper === 'key-throttling') {
    const wait = dice.pick([200, 3_000, 20_000]);
    throw new Backpressure('throttled', temper === 'throttling' ? { wait } : { wait, scope: 'key' });
  }
  // This one ignores its abort, and may finish in this invocation or thaw in a later one.
  if (temper === 'tardy') return machine.sleep(scenario.timeout + dice.between(1, 60_000));
  if (temper === 'slow') return aborted(signal);
}

function aborted(signal: AbortSignal): Promise<never> {
  // A batch's messages all listen to one signal.
  setMaxListeners(0, signal);
  return new Promise((_, reject) => {
    if (signal.aborted) reject(new Error('aborted'));
    signal.addEventListener('abort', () => reject(new Error('aborted')));
  });
}
