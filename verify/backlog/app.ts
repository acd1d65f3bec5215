import { defineConsumer, defineTopic, PermanentError, type Consumer } from 'millrace';
import { RAN, type Payment } from './order.ts';

/** A consumer with no options. Each trial has a topic of its own. */
export function consumerOf(name: string): Consumer {
  return defineConsumer({
    app: 'backlog',
    scene: 'charge',
    topic: defineTopic<Payment>({ name, partitions: 4 }),
    handle({ payload: { account, sequence } }) {
      if (sequence === 0 && !process.env.BACKLOG_MENDED) throw new PermanentError('The card was declined.');
      process.stdout.write(`${RAN}${account} ${sequence}\n`);
    },
  });
}

export const handler = consumerOf(process.env.BACKLOG_TOPIC ?? 'payments');
