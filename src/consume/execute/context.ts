import type { Logger } from '@aws-lambda-powertools/logger';
import type { HandlerContext } from '../../define/consumer.ts';

const SIGNAL = Symbol('signal');
const LOGGER = Symbol('logger');

type Fields = Omit<HandlerContext, 'signal' | 'logger'> & { readonly tx: unknown };

interface Sources {
  [SIGNAL](): AbortSignal;
  [LOGGER](): Logger;
}

// Every context shares these getters. V8 allocates those of an object literal in its old generation, from where they
// would keep each batch alive until a full collection.
const lazily = (source: keyof Sources): PropertyDescriptor => ({
  enumerable: true,
  configurable: true,
  get(this: Sources) {
    return this[source]();
  },
});
const LAZY_SIGNAL = lazily(SIGNAL);
const LAZY_LOGGER = lazily(LOGGER);

/** The signal and the logger are asked for on each use. They are own properties, so a spread copy has them too. */
export function handlerContext(
  { tx, attempt, idempotencyKey, publish, transact }: Fields,
  signal: () => AbortSignal,
  logger: () => Logger,
): HandlerContext {
  const context = { tx, attempt, idempotencyKey, publish, transact, [SIGNAL]: signal, [LOGGER]: logger };
  Object.defineProperty(context, 'signal', LAZY_SIGNAL);
  return Object.defineProperty(context, 'logger', LAZY_LOGGER) as unknown as HandlerContext;
}
