import type { Logger } from '@aws-lambda-powertools/logger';
import type { LogLevel } from '@aws-lambda-powertools/logger/types';
import type { AbortSources } from '../aborts/watch.ts';
import { RUNTIME, type Consumer } from '../adapters/lambda/handler.ts';
import { consumerLogger } from '../adapters/lambda/runtime.ts';
import { memoryControls } from '../adapters/memory/controls.ts';
import { memoryQuotas } from '../adapters/memory/quotas.ts';
import { newRuntime } from '../consume/runtime.ts';
import { subscriptionsOf } from '../define/names.ts';
import type { ClaimStore } from '../ports/claim-store.ts';
import type { Clock } from '../ports/clock.ts';
import type { Inbox } from '../ports/commit.ts';
import type { Controls } from '../ports/controls.ts';
import type { Log, LogWriter } from '../ports/log.ts';
import type { Outbox } from '../ports/outbox.ts';
import type { Quotas } from '../ports/quotas.ts';
import type { BatchReport } from '../ports/reporter.ts';
import type { WaitingStore } from '../ports/waiting.ts';
import { lambdaContext } from './context.ts';
import type { TriggerBehaviour } from './trigger-behaviour.ts';
import { Trigger, type Invoke } from './trigger.ts';

export interface EmbeddedOptions {
  readonly claims: ClaimStore;
  /** In place of the consumer's own `transaction`. */
  readonly inbox?: Inbox | undefined;
  readonly log: Pick<LogWriter, 'append'>;
  readonly aborts?: AbortSources;
  readonly waiting: WaitingStore;
  readonly outbox: Outbox | undefined;
  readonly controls?: Controls;
  /** For several functions that share a rate limit. */
  readonly quotas?: Quotas;
  readonly clock: Clock;
  readonly partialResponses: boolean;
  readonly logLevel?: LogLevel | undefined;
  /** In place of a new one at `logLevel`. */
  readonly logger?: Logger;
  readonly onBatch: (batch: BatchReport) => void;
}

/** On Lambda the process would have ended here. In this one the hung handler is merely abandoned. */
export class ProcessExit extends Error {
  override readonly name = 'ProcessExit';

  constructor() {
    super('A handler ignored context.signal after its timeout, which ends the process.');
  }
}

/** Calls a consumer in this process, middleware and all, over the given adapters. */
export function embeddedFunction(consumer: Consumer, options: EmbeddedOptions): Invoke {
  const { definition } = consumer;
  const { claims, waiting, log, outbox, clock, partialResponses, controls = memoryControls() } = options;
  const runtime = newRuntime(definition, {
    claims,
    inbox: definition.inbox && (options.inbox ?? definition.inbox),
    waiting,
    log,
    outbox,
    clock,
    partialResponses,
    controls,
    aborts: options.aborts,
    quotas: options.quotas ?? memoryQuotas(),
    logger: options.logger ?? consumerLogger(definition, options.logLevel),
    reporter(batch) {
      options.onBatch(batch);
      return definition.reporter?.(batch);
    },
    exit() {
      throw new ProcessExit();
    },
  });
  return (event) => {
    const deadline = clock.now() + definition.functionTimeoutMs;
    const context = lambdaContext(definition.group, () => deadline - clock.now());
    return consumer(event, Object.assign(context, { [RUNTIME]: runtime }));
  };
}

/** A trigger for each of a consumer's lanes and its retry topic, all calling one embedded function. */
export function embeddedTriggers(
  consumer: Consumer,
  options: EmbeddedOptions & { readonly log: Log; readonly behaviour?: TriggerBehaviour },
): Trigger[] {
  const { log, partialResponses, behaviour, clock } = options;
  const { batchSize } = consumer.definition;
  const invoke = embeddedFunction(consumer, options);
  return subscriptionsOf(consumer.definition).map(
    (subscription) =>
      new Trigger({
        log,
        subscription,
        invoke,
        batchSize,
        partialResponses,
        behaviour,
        clock,
        bootstrapServers: 'embedded',
      }),
  );
}
