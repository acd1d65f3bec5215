// The producers and the relay: each runs millrace's own code, and suffers the same faults.
import type { OutgoingRecord } from '../../src/ports/log.ts';
import { producerSettings } from '../../src/publish/producer-options.ts';
import { Sender } from '../../src/publish/producer.ts';
import { followSignals, sweep, type RelayRun } from '../../src/publish/relay-run.ts';
import { sourceOf } from './consumer.ts';
import { ABORTED, LABEL_HEADER, labelOf, nameOf } from './history.ts';
import { Machine } from './machine.ts';
import type { Message } from './scenario.ts';
import { TOPICS, type Services } from './services.ts';
import type { Stage } from './stage.ts';

const SWEEP_EVERY_MS = 60_000;
const RELAY_WORK_MS = 45_000;
const PRODUCER = producerSettings({ timeout: 3_000 });

/** Gives the function that sends a message. A producer that has died is replaced. */
export function startProducer(stage: Stage, services: Services): (message: Message) => void {
  const producers: { machine: Machine; sender: Sender }[] = [];
  return ({ producer, bizId, type, variant, key, shape, priority, delayMs, transaction }) => {
    const name = nameOf({ bizId, type });
    const isByPosition = stage.scenario.dedupBy === 'position';
    const isAborted = transaction?.ends === 'aborted';
    const send = isByPosition && !isAborted ? stage.next(`send of ${name}`) : 1;
    const label = labelOf(isAborted ? name + ABORTED : send > 1 ? `${name}#${send}` : name, variant);
    const isOthersTopic = isByPosition || stage.scenario.firstTransactionAfterMs !== undefined;
    if (shape !== 'envelope' || type === 'Unknown' || isOthersTopic) {
      const value =
        shape === 'junk'
          ? '{"bizId":'
          : JSON.stringify({ bizId, msgType: type, priority, payload: { variant } });
      const record = {
        key: key === undefined ? null : Buffer.from(key),
        value: shape === 'tombstone' ? null : Buffer.from(value),
        headers: [{ name: LABEL_HEADER, value: Buffer.from(label) }],
        timestamp: stage.timeline.now,
      };
      if (transaction) return services.transact(record, transaction);
      return void services.append('another team', TOPICS.source, [record]);
    }
    if (!producers[producer]?.machine.isAlive) producers[producer] = newProducer(stage, services);
    const { machine, sender } = producers[producer];
    stage.record({ kind: 'sending', by: machine.name, label, dueAt: stage.timeline.now + (delayMs ?? 0) });
    sender
      .publish(
        sourceOf(stage.scenario),
        { variant },
        { bizId, msgType: type, key, priority, delayMs, headers: { [LABEL_HEADER]: label } },
      )
      .then(
        ({ status }) => stage.record({ kind: 'accepted', by: machine.name, label, status }),
        (error: Error) => machine.fault(`${label} was not accepted: ${error.message}`),
      );
  };
}

function newProducer(stage: Stage, services: Services): { machine: Machine; sender: Sender } {
  const machine = new Machine(stage, 'producer');
  const log = services.logOf(machine);
  const { partitions } = stage.scenario;
  const requests = new WeakMap<object, { records: OutgoingRecord[]; sent: Promise<void> }>();
  const sender = new Sender(PRODUCER, {
    clock: machine.clock,
    openOutbox: () => services.outboxOf(machine),
    openMarks: () => ({ marks: services.marksOf(machine), onFailure() {} }),
    openWriter: async (onRequest) => ({
      // A series shares one request, as no record of it may be stored after an earlier one has failed.
      append(topic, records, timeoutMs, series = {}) {
        let request = requests.get(series);
        if (!request) {
          const all: OutgoingRecord[] = [];
          const sent = Promise.resolve().then(() => log.append(topic, all, timeoutMs));
          sent.then(() => onRequest(undefined), onRequest);
          requests.set(series, (request = { records: all, sent }));
        }
        request.records.push(...records);
        return request.sent;
      },
      close: async () => {},
      partitions: async () => partitions,
      knownPartitions: () => partitions,
    }),
  });
  return { machine, sender };
}

/** The table's stream signals each item, unless the signal is lost, and a sweep runs while there are items. */
export function startRelay(stage: Stage, services: Services): void {
  const { dice, timeline } = stage;
  let isSweeping = false;

  function invocation(): RelayRun {
    const machine = new Machine(stage, 'relay');
    const { clock } = machine;
    const stopAt = clock.now() + RELAY_WORK_MS;
    return {
      outbox: services.outboxOf(machine),
      log: services.logOf(machine),
      clock,
      stopAt,
      onFailure() {},
    };
  }

  function sweepIfNeeded(): void {
    const dueAt = services.outbox.nextDueAt();
    isSweeping = dueAt !== Infinity;
    if (!isSweeping) return;
    // A sweep that finds nothing due would only cost time.
    if (dueAt <= timeline.now + stage.scenario.skewMs)
      void sweep(invocation(), { onOldestDue() {}, onParkedCount() {} });
    // Shorter while faults last, so that delayed retries meet them.
    timeline.after(stage.isStormy ? dice.between(1_000, 15_000) : SWEEP_EVERY_MS, sweepIfNeeded);
  }

  services.onOutboxItem = (signal) => {
    if (!stage.strikes('lost'))
      timeline.after(dice.between(1, 300), () => void followSignals(invocation(), [signal]));
    if (!isSweeping) timeline.after(dice.between(1, 15_000), sweepIfNeeded);
    isSweeping = true;
  };
}
