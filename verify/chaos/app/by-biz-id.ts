import { defineConsumer, defineTopic } from 'millrace';
import { bookEntry, OPTIONS } from './entries.ts';
import { noteInvocation } from './logged.ts';

export const handler = defineConsumer({
  ...OPTIONS,
  scene: 'by-biz-id',
  topic: defineTopic({ name: 'orders' }),
  handle: bookEntry,
}).before(noteInvocation);
