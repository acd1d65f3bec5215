import { describeError } from '../errors.ts';
import { currentNamespace } from '../define/names.ts';
import { topicIn } from '../publish/outgoing.ts';
import { producerSettings, type ProducerOptions } from '../publish/producer-options.ts';
import { Sender, type Producer } from '../publish/producer.ts';
import { SkewMeter } from '../publish/skew.ts';
import { dynamoClient } from './dynamodb/client.ts';
import { dynamoFallbackMarks } from './dynamodb/fallback-marks.ts';
import { dynamoOutbox } from './dynamodb/outbox.ts';
import { isRefusal } from './dynamodb/wire.ts';
import { kafkaSettings } from './kafka/settings.ts';
import { embeddedSkew } from './lambda/metrics.ts';
import { systemClock } from './system-clock.ts';

const NEEDED_RIGHTS = ' The producer needs GetItem, Query and PutItem on it, which grantProducer gives.';

/**
 * Creates a producer for code outside a consumer. Make one for the process, and not for each request. It reads
 * the environment and connects only when it first sends.
 * @example
 * const producer = createProducer();
 * await producer.publish(orderCreated, order, { bizId: order.id, key: order.customer });
 */
export function createProducer(options: ProducerOptions = {}): Producer {
  const settings = producerSettings(options);
  const skew = settings.metrics ? new SkewMeter(systemClock, embeddedSkew) : undefined;
  let client: ReturnType<typeof dynamoClient> | undefined;

  const table = (): string | undefined => settings.environment.MILLRACE_OUTBOX ?? process.env.MILLRACE_OUTBOX;
  let isQuiet = false;

  function warnOnce(error: unknown): void {
    if (isQuiet) return;
    isQuiet = true;
    process.emitWarning(
      `millrace cannot use the outbox "${table()}" to keep each key's order around a fallback. ` +
        `${describeError(error)}${isRefusal(error, 'AccessDeniedException') ? NEEDED_RIGHTS : ''}`,
    );
  }
  let namespace = settings.environment.MILLRACE_NAMESPACE;

  const sender = new Sender(settings, {
    clock: systemClock,
    async openWriter(onRequest) {
      const cluster = kafkaSettings({ ...process.env, ...settings.environment });
      const { loadCompressor } = await import('./kafka/compress.ts');
      const compressor = await loadCompressor(settings.compression);
      const { kafkaWriter } = await import('./kafka/writer.ts');
      return kafkaWriter(cluster, {
        compressor,
        timesOutOnStall: true,
        observer: { onRequest, onStored: skew?.onStored.bind(skew) },
      });
    },
    openOutbox() {
      const name = table();
      return name ? dynamoOutbox((client ??= dynamoClient()), name) : undefined;
    },
    openMarks: () => ({ marks: dynamoFallbackMarks(client!, table()!), onFailure: warnOnce }),
  });

  return {
    publish: (topic, payload, sendOptions) =>
      sender.publish(topicIn((namespace ??= currentNamespace()), topic), payload, sendOptions),
    async close() {
      await sender.close();
      skew?.flush();
      // Closing may interrupt a background read of the fallback mark, which is not worth a warning.
      isQuiet = true;
      client?.destroy();
    },
  };
}
