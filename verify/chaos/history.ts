// What happened in a run, as plain data. The verdict is drawn from this alone.

export type Kind = 'plain' | 'transactional' | 'poison';

/** A message that the producer acknowledged. */
export interface Acknowledged {
  readonly id: string;
  readonly key: string;
  readonly kind: Kind;
  /** Calls of `publish` are numbered. This is the message's first. */
  readonly firstCall: number;
  /** The call that Kafka or the outbox confirmed. */
  readonly confirmedCall: number;
  /** The outbox took it, so Kafka may get it twice. */
  readonly fellBack: boolean;
}

/** One record of a message. A message that was sent again can have several. */
export interface Copy {
  readonly id: string;
  readonly partition: number;
  readonly offset: number;
}

/** A line of the handlers' own log. The operator adds `discard` just before discarding a letter. */
export interface Effect extends Copy {
  readonly event: 'start' | 'done' | 'fail' | 'discard';
  readonly invocation: number;
}

export interface Span {
  readonly from: number;
  to: number;
}

export interface Invocation extends Span {
  /** `failed`: it threw, exited or timed out. `killed`: by the schedule. */
  ending?: 'answered' | 'failed' | 'killed';
  error?: string;
}

export interface History {
  readonly acknowledged: readonly Acknowledged[];
  readonly effects: readonly Effect[];
  /** One for each time that a transaction committed. */
  readonly commits: readonly Copy[];
  readonly areCommitsInOrder: boolean;
  /** The topic's records, each partition's in order, and those that have a dead letter. */
  readonly stored: readonly Copy[];
  readonly letters: readonly Copy[];
  /** By number. */
  readonly invocations: readonly Invocation[];
  readonly dynamoFaults: readonly Span[];
  readonly partitionsAdded: number;
  /** Such a consumer must run each copy of a message. */
  readonly dedupsByPosition: boolean;
}
