import { setMaxListeners } from 'node:events';
import {
  checkPartition,
  MissingPartitionError,
  type OutgoingRecord,
  type WriteObserver,
} from '../../ports/log.ts';
import type { SendBuffer } from '../../publish/buffer.ts';
import type { Cluster, TopicMetadata, Leaders, Session } from './cluster.ts';
import type { Compressor } from './compress.ts';
import { Deliveries, earliestDeadline } from './deliveries.ts';
import { Delivery, type Append, type DeliveryContext } from './delivery.ts';
import { isRefusal, KafkaError } from './errors.ts';
import { PartitionQueue, type Batch } from './partition-queue.ts';
import { isKeyless, partitionOf, StickyPartitioner } from './partitioner.ts';
import { produce } from './produce.ts';
import { IDS_NOT_READY, newProducerId, type ProducerId } from './producer-id.ts';
import { backOff } from './retry.ts';
import type { Address } from './settings.ts';

/** How long records wait for company while a request is under way. With none, they wait one turn of the event loop. */
const LINGER_MS = 5;
/**
 * A request is sent without lingering once it has this many bytes. It is small enough that the next is encoded
 * while the broker stores this one.
 */
const REQUEST_BYTES = 256 * 1024;

export interface WriterOptions {
  readonly compressor?: Compressor | undefined;
  readonly observer?: WriteObserver | undefined;
  /**
   * Counts `timeoutMs` only while the append's partition makes no progress, and not while it is queued or
   * throttled. For callers without a deadline of their own.
   */
  readonly timesOutOnStall?: boolean | undefined;
}

/** Writes one topic: it routes appends to partition queues, and sends the queues' batches to their leaders. */
export class TopicWriter {
  /** The partition count in the latest metadata. */
  partitions: number | undefined;
  readonly #topic: string;
  readonly #cluster: Cluster;
  readonly #buffer: SendBuffer;
  readonly #options: WriterOptions;
  readonly #context: DeliveryContext;
  readonly #lastOfSeries = new WeakMap<object, Delivery>();
  readonly #deliveries = new Deliveries();
  /** Deliveries that have no partition yet, in the order of the calls. Some may have settled. */
  #unrouted: Delivery[] = [];
  readonly #queues = new Map<number, PartitionQueue>();
  readonly #sticky = new StickyPartitioner();
  #producer: ProducerId | undefined;
  /** Set while records linger. */
  #cancelFlush: (() => void) | undefined;
  #requests = 0;
  #lingeringBytes = 0;
  #isLookingUp = false;
  #failedLookUps = 0;
  /** Aborted when no caller is left, so that no request or timer outlives them. */
  #demand: AbortController | undefined;

  constructor(topic: string, cluster: Cluster, buffer: SendBuffer, options: WriterOptions) {
    this.#topic = topic;
    this.#cluster = cluster;
    this.#buffer = buffer;
    this.#options = options;
    this.#context = {
      topic,
      cluster,
      progressedAt: options.timesOutOnStall ? (delivery) => this.#progressedAt(delivery) : undefined,
      onSettled: (delivery, isConfirmed) => this.#forget(delivery, isConfirmed),
    };
  }

  /** Without records, it resolves once `partitions` is known. */
  append(append: Append): Promise<void> {
    const delivery = new Delivery(append, this.#context);
    this.#deliveries.add(delivery);
    if (append.series) this.#join(append.series, delivery);
    if (!this.#options.timesOutOnStall) this.#deliveries.startClock(delivery);
    if (this.#buffer.take(delivery.bytes)) this.#admit(delivery);
    else this.#awaitRoom(delivery);
    return delivery.answer;
  }

  failAll(error: KafkaError): void {
    for (const delivery of this.#deliveries.unsettled()) delivery.failAttempt(error);
  }

  #awaitRoom(delivery: Delivery): void {
    delivery.release = this.#buffer.reserve(delivery.bytes, (refusal) => {
      if (refusal) delivery.fail(refusal);
      else this.#admit(delivery);
    });
  }

  #join(series: object, delivery: Delivery): void {
    const last = this.#lastOfSeries.get(series);
    if (last) last.follower = delivery;
    this.#lastOfSeries.set(series, delivery);
  }

  #progressedAt({ queue }: Delivery): number {
    // Throttling extends the deadline only while this partition is healthy. One broker's quota must not hide
    // another's outage.
    const isFailing = this.#failedLookUps > 0 || Boolean(queue?.failures);
    return Math.max(queue?.progressedAt ?? 0, isFailing ? 0 : this.#cluster.throttledUntil());
  }

  #admit(delivery: Delivery): void {
    if (this.#options.timesOutOnStall) this.#deliveries.startClock(delivery);
    this.#unrouted.push(delivery);
    const wasFull = this.#lingeringBytes >= REQUEST_BYTES;
    this.#lingeringBytes += delivery.bytes;
    if (!this.#cancelFlush) this.#scheduleFlush();
    if (!wasFull && this.#lingeringBytes >= REQUEST_BYTES) queueMicrotask(() => this.#flush());
  }

  #forget(delivery: Delivery, isConfirmed: boolean): void {
    this.#deliveries.countSettled();
    if (this.#deliveries.size === 0) this.#rest();
    if (delivery.release) delivery.release(isConfirmed);
    else this.#buffer.free(delivery.bytes, isConfirmed);
  }

  #rest(): void {
    this.#unrouted = [];
    this.#stopLingering();
    this.#demand?.abort(new KafkaError('no one is waiting for the request', 'until-deadline'));
    this.#demand = undefined;
    this.#failedLookUps = 0;
  }

  #scheduleFlush(): void {
    this.#cancelFlush?.();
    if (this.#requests === 0) {
      const immediate = setImmediate(() => this.#flush());
      this.#cancelFlush = () => clearImmediate(immediate);
    } else {
      const timer = setTimeout(() => this.#flush(), LINGER_MS);
      this.#cancelFlush = () => clearTimeout(timer);
    }
  }

  #stopLingering(): void {
    this.#cancelFlush?.();
    this.#cancelFlush = undefined;
    this.#lingeringBytes = 0;
  }

  #flush(): void {
    this.#stopLingering();
    this.#advance();
  }

  /**
   * Looks up metadata, routes records or sends batches, whichever is possible. Each of those calls it again when
   * it ends.
   */
  #advance(freshMetadata?: TopicMetadata): void {
    if (this.#isLookingUp) return;
    const now = Date.now();
    for (const delivery of this.#unrouted) delivery.isWanted(now);
    this.#unrouted = this.#unrouted.filter(({ settled }) => !settled);
    for (const queue of this.#queues.values()) {
      if (queue.busy) continue;
      queue.prune(now);
      if (queue.hasUsedUp(this.#producer)) this.#producer = undefined;
    }
    if (this.#deliveries.size === 0) return;

    const metadata = freshMetadata ?? this.#cluster.cachedMetadata(this.#topic);
    const producer = this.#producer;
    if (!metadata || !producer || producer.clusterId !== metadata.clusterId) return void this.#lookUp();
    // A partition that we have not heard of may have been added since we last asked.
    if (!freshMetadata && this.#wantsPartitionBeyond(metadata.leaders)) return void this.#lookUp();
    this.partitions = metadata.leaders.length;
    if (!this.#cancelFlush) this.#route(metadata.leaders);
    this.#sendQueues(metadata.leaders, producer);
  }

  async #lookUp(): Promise<void> {
    this.#isLookingUp = true;
    const { session, signal } = this.#openSession(earliestDeadline(this.#deliveries.unsettled()));
    let metadata: TopicMetadata | undefined;
    try {
      metadata = await session.freshMetadata(this.#topic);
      this.#report(undefined);
      if (this.#producer?.clusterId !== metadata.clusterId) {
        this.#producer = await newProducerId(session, metadata.clusterId);
        this.#report(undefined);
      }
      this.#failedLookUps = 0;
    } catch (error) {
      metadata = undefined;
      this.#cluster.invalidateMetadata(this.#topic);
      for (const delivery of this.#deliveries.unsettled()) delivery.failAttempt(error);
      this.#report(error);
      for (const queue of this.#queues.values()) if (!queue.busy) queue.prune(Date.now());
      if (!signal.aborted) await backOff(++this.#failedLookUps, signal);
    }
    this.#isLookingUp = false;
    // Route now, while the metadata is fresh, so that a record for a missing partition is refused and not looked
    // up again.
    if (metadata) this.#stopLingering();
    this.#advance(metadata);
  }

  #wantsPartitionBeyond({ length }: Leaders): boolean {
    const isBeyond = ({ partition = 0 }: OutgoingRecord): boolean => partition >= length;
    return this.#unrouted.some(({ records }) => records.some(isBeyond));
  }

  #route(leaders: Leaders): void {
    for (const delivery of this.#unrouted.splice(0)) {
      if (delivery.settled) continue;
      try {
        this.#enqueue(delivery, leaders);
        delivery.confirm(0);
      } catch (error) {
        delivery.failAttempt(error);
      }
    }
    this.#sticky.moveOn();
  }

  #enqueue(delivery: Delivery, leaders: Leaders): void {
    const { records, bytes } = delivery;
    const keyless = records.some(isKeyless) ? this.#sticky.partitionFor(bytes, leaders) : 0;
    // Check all first, so that none is sent if one names a missing partition.
    for (const { partition = 0 } of records) checkPartition(this.#topic, partition, leaders.length);
    for (const record of records)
      this.#queueOf(partitionOf(record, leaders.length, keyless)).add(record, delivery);
  }

  #queueOf(partition: number): PartitionQueue {
    let queue = this.#queues.get(partition);
    if (!queue) this.#queues.set(partition, (queue = new PartitionQueue(this.#topic, partition)));
    return queue;
  }

  #sendQueues(leaders: Leaders, producer: ProducerId): void {
    const requests = new Map<Address, Batch[]>();
    for (const queue of this.#queues.values()) {
      if (queue.busy || queue.owners.length === 0) continue;
      queue.busy = true;
      const leader = leaders[queue.partition];
      if (!leader) {
        void this.#awaitLeader(queue, leaders.length);
        continue;
      }
      const batches = [...(requests.get(leader) ?? []), queue.nextBatch(producer, this.#options.compressor)];
      requests.set(leader, batches);
      if (batches.reduce((sum, batch) => sum + batch.uncompressedBytes, 0) < REQUEST_BYTES) continue;
      requests.delete(leader);
      void this.#send(leader, batches, leaders.length);
    }
    for (const [leader, batches] of requests) void this.#send(leader, batches, leaders.length);
  }

  async #send(leader: Address, batches: readonly Batch[], partitions: number): Promise<void> {
    const { session, signal } = this.#openSession(
      Math.min(...batches.map(({ owners }) => earliestDeadline(owners))),
    );
    this.#requests++;
    let failures: unknown[];
    try {
      const sealed = await Promise.all(
        batches.map(async ({ queue: { partition }, bytes }) => ({ partition, bytes: await bytes })),
      );
      // Give the broker a shorter time-out than ours, so that slow replicas are reported as such and not as a
      // dead connection.
      const answer = await session.send(
        leader,
        produce(this.#topic, sealed, Math.floor(session.requestTimeoutMs * 0.8)),
      );
      failures = batches.map((batch) => {
        const { queue, owners } = batch;
        const status = answer.partitions.find(({ partition }) => partition === queue.partition);
        if (status?.errorCode === 0) {
          this.#options.observer?.onStored?.(this.#topic, queue.partition, owners.length, partitions);
        }
        return queue.settle(batch, status);
      });
    } catch (error) {
      failures = batches.map(() => error);
    }

    if (--this.#requests === 0 && this.#cancelFlush) this.#scheduleFlush();

    const failed: PartitionQueue[] = [];
    const failedAttempts = new Map<Delivery, unknown>();
    for (const [index, { queue }] of batches.entries()) {
      if (failures[index]) {
        failed.push(queue);
        for (const owner of queue.owners) failedAttempts.set(owner, failures[index]);
      } else {
        queue.busy = false;
        queue.failures = 0;
      }
    }
    for (const [delivery, failure] of failedAttempts) delivery.failAttempt(failure);
    this.#report(failures.find(Boolean));
    if (failed.length > 0) void this.#retryLater(failed, signal);
    this.#advance();
  }

  #awaitLeader(queue: PartitionQueue, partitions: number): Promise<void> {
    const { signal } = this.#openSession(earliestDeadline(queue.owners));
    const error =
      queue.partition < partitions
        ? new KafkaError(`partition ${queue.partition} has no leader`, 'until-deadline')
        : new MissingPartitionError(this.#topic, queue.partition, partitions);
    for (const owner of queue.owners) owner.failAttempt(error);
    return this.#retryLater([queue], signal);
  }

  async #retryLater(queues: readonly PartitionQueue[], signal: AbortSignal): Promise<void> {
    await backOff(Math.max(...queues.map((queue) => ++queue.failures)), signal);
    for (const queue of queues) queue.busy = false;
    this.#cluster.invalidateMetadata(this.#topic);
    this.#advance();
  }

  /** Opens a session whose time-outs fit the deadline. */
  #openSession(deadline: number): { session: Session; signal: AbortSignal } {
    if (!this.#demand) {
      this.#demand = new AbortController();
      // There is one abort listener for each request and each wait, which can exceed Node's warning limit.
      setMaxListeners(0, this.#demand.signal);
    }
    const { signal } = this.#demand;
    return { session: this.#cluster.session(deadline - Date.now(), signal), signal };
  }

  #report(error: unknown): void {
    const isUp = error instanceof KafkaError && (isRefusal(error) || error.type === IDS_NOT_READY);
    this.#options.observer?.onRequest?.(isUp ? undefined : (error as Error | undefined));
  }
}
