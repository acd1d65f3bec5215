import { randomUUID } from 'node:crypto';

/** The Envelope, as a user of kafkajs would write it. */
export function envelopeOf(topic: string, bizId: string | number, payload: unknown): string {
  const msgId = randomUUID();
  const fields = { msgId, traceId: msgId, bizId, topic, msgType: 'event', priority: 'normal' };
  return JSON.stringify({ ...fields, timestamp: Date.now(), headers: {}, payload });
}
