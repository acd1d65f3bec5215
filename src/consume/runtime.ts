import type { Logger } from '@aws-lambda-powertools/logger';
import { AbortFilter } from '../aborts/filter.ts';
import type { AbortSources } from '../aborts/watch.ts';
import type { ConsumerSpec } from '../define/consumer.ts';
import type { ClaimStore } from '../ports/claim-store.ts';
import type { Clock } from '../ports/clock.ts';
import type { Inbox } from '../ports/commit.ts';
import type { Controls } from '../ports/controls.ts';
import type { LogWriter } from '../ports/log.ts';
import type { Outbox } from '../ports/outbox.ts';
import type { Quotas } from '../ports/quotas.ts';
import type { Reporter } from '../ports/reporter.ts';
import { DeadLetters } from '../dead-letters/writer.ts';
import { Suspects } from '../inbox/suspects.ts';
import type { WaitingStore } from '../ports/waiting.ts';
import { Directory } from '../waiting/directory.ts';
import { Outage } from './admission/outage.ts';
import { Flow } from './admission/flow.ts';
import { RateLimit } from './admission/rate-limit.ts';
import { Redeliveries } from './admission/redeliveries.ts';
import { SettingsCache } from './admission/settings-cache.ts';
import { TroubleNotes } from './report/trouble-notes.ts';

/** What one consumer uses of Kafka, the tables and Lambda. */
export interface Adapters {
  readonly claims: ClaimStore;
  /** Only with a `transaction`. */
  readonly inbox?: Inbox | undefined;
  readonly log: Pick<LogWriter, 'append'>;
  /** Without them, no record is taken for aborted. */
  readonly aborts: AbortSources | undefined;
  readonly waiting: WaitingStore;
  /** Without one, a failing record waits in its partition. */
  readonly outbox: Pick<Outbox, 'put' | 'remove'> | undefined;
  readonly controls: Pick<Controls, 'get' | 'noteTrouble'>;
  readonly quotas: Quotas;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly reporter: Reporter;
  /** Whether the trigger understands a partial batch response. */
  readonly partialResponses: boolean;
  /** Ends the process, and with it any handler that will not stop. */
  readonly exit: () => never;
}

/** Those, and what a process remembers from one invocation to the next. */
export interface Runtime extends Adapters {
  readonly deadLetters: DeadLetters;
  readonly settings: SettingsCache;
  readonly notes: TroubleNotes;
  readonly startedAt: number;
  readonly flow: Flow;
  readonly rateLimit: RateLimit;
  readonly outage: Outage;
  readonly redeliveries: Redeliveries;
  readonly suspects: Suspects;
  readonly directory: Directory;
  readonly abortFilter: AbortFilter | undefined;
  /** After a batch that was handed back or mostly duplicates; and at first, as a process may replace a dead one. */
  expectsRedelivery: boolean;
  /** When the inbox is next looked at for expired rows. */
  removeExpiredAt: number;
}

export function newRuntime(
  { group, quotaGroup, firstConcurrency, topic: { transactional } }: ConsumerSpec,
  adapters: Adapters,
): Runtime {
  const { aborts, clock, logger } = adapters;
  return {
    ...adapters,
    deadLetters: new DeadLetters(adapters.log),
    settings: new SettingsCache(group, adapters),
    notes: new TroubleNotes(group, adapters),
    flow: new Flow(firstConcurrency),
    rateLimit: new RateLimit(adapters.quotas, clock, quotaGroup),
    startedAt: clock.now(),
    outage: new Outage(),
    directory: new Directory(adapters.waiting, clock, group),
    redeliveries: new Redeliveries(),
    suspects: new Suspects(),
    abortFilter: aborts && new AbortFilter({ ...aborts, transactional, clock, logger }),
    expectsRedelivery: true,
    removeExpiredAt: -Infinity,
  };
}
