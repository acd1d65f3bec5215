import { defineConsumer, defineTopic, PermanentError } from 'millrace';
import { groupBy, settleAll } from '../../../src/collections.ts';
import { callDownstream } from './downstream.ts';
import { OPTIONS, refusePoison } from './entries.ts';
import { logged, noteInvocation } from './logged.ts';

/** One downstream call takes all the messages or none. A key stops at its poison message. */
export const handler = defineConsumer({
  ...OPTIONS,
  scene: 'in-batches',
  topic: defineTopic({ name: 'clicks' }),
  async handleBatch(messages, { signal, fail }) {
    const call = callDownstream(signal);
    const keys = groupBy(messages, ({ key }) => String(key));
    await settleAll(
      Array.from(keys.values(), async (ofKey) => {
        for (const message of ofKey) {
          try {
            await logged(message, () => call.then(() => refusePoison(message)));
          } catch (error) {
            if (error instanceof PermanentError) return fail(message, error);
            throw error;
          }
        }
      }),
    );
  },
}).before(noteInvocation);
