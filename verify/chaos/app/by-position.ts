import { defineConsumer, defineTopic } from 'millrace';
import { bookEntry, OPTIONS } from './entries.ts';
import { noteInvocation } from './logged.ts';

export const handler = defineConsumer({
  ...OPTIONS,
  scene: 'by-position',
  topic: defineTopic({ name: 'readings' }),
  dedup: { by: 'position' },
  handle: bookEntry,
}).before(noteInvocation);
