import { defineConsumer, defineTopic } from 'millrace';
import { bookEntry } from './entries.ts';
import { noteInvocation } from './logged.ts';

/** Every setting is the default. */
export const handler = defineConsumer({
  app: 'chaos',
  scene: 'dependent',
  topic: defineTopic({ name: 'entries' }),
  handle: bookEntry,
}).before(noteInvocation);
