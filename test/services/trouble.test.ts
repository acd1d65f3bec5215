// Ordinary handlers meet ordinary trouble under `millrace dev`. With FULL_SIZE=1 they have no options, and take minutes.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, it, vi } from 'vitest';
import { dynamoClient } from '../../src/adapters/dynamodb/client.ts';
import { dynamoWaiting } from '../../src/adapters/dynamodb/waiting.ts';
import { kafkaLog } from '../../src/adapters/kafka/log.ts';
import { kafkaSettings } from '../../src/adapters/kafka/settings.ts';
import { loadCatalog } from '../../src/build/catalog.ts';
import { subscriptionsOf } from '../../src/define/names.ts';
import { freePort } from '../../src/local/services/ports.ts';
import { pendingLetters, replayPending } from '../../src/operate/letters/pending.ts';
import { allLines } from '../../src/waiting/directory.ts';
import { millrace, startMillrace } from '../support/cli.ts';
import { record } from '../support/records.ts';
import { describeWithServices, uniqueName } from '../support/services.ts';
import { troubledApp } from '../support/troubled-app.ts';

const IS_FULL = process.env.FULL_SIZE === '1';
const sized = <Value>(full: Value, short: Value) => (IS_FULL ? full : short);
const timeout = sized(900_000, 180_000);
const patiently = { timeout, interval: 250 };
const range = (count: number) => [...Array(count).keys()];

const addOne = `
  async handle(_, { signal }) {
    if (!isMended()) throw new PermanentError('A bug.');
    const balance = Number(readFileSync(state, 'utf8'));
    await sleep(${sized(10, 50)}, undefined, { signal });
    writeFileSync(state, String(balance + 1));
  }`;
const SCENES = {
  orders: `
    handle({ key, payload }) {
      if (payload === 'placed' && !isMended()) throw new PermanentError('A bug.');
      note(key + ' ' + payload);
    }`,
  holding: addOne,
  continuing: `onDeadLetter: 'continue', ${sized('', "attempts: 1, timeout: '5s',")} ${addOne}`,
  nanoseconds: `
    handle({ bizId }) {
      if (!isMended()) throw new PermanentError('A bug.');
      note(bizId);
    }`,
  conflict: `
    retryLater: ['${sized('1m', '1s')}'],
    handle({ payload }, { idempotencyKey }) {
      if (payload === 'old') throw new Error('Declined.');
      note(payload + ' ' + idempotencyKey);
    }`,
  restart: `
    async handle({ payload: url }, { signal }) {
      await (await fetch(url, { signal })).text();
    }`,
  // Together they outlast the function's time-out. The wait blocks the event loop as computing would.
  blocking: `
    ${sized('', "attempts: 1, timeout: '2s',")}
    async handle({ bizId }) {
      await sleep(20);
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ${sized(1_500, 320)});
      note(bizId);
    }`,
  stray: `
    async handle({ bizId }) {
      if (Number(bizId) % 10 === 9) void sleep(5).then(() => Promise.reject(new Error('Nobody awaits this.')));
      await sleep(20);
      note(bizId);
    }`,
};

describeWithServices('under millrace dev', () => {
  const log = kafkaLog(kafkaSettings(process.env));
  const client = dynamoClient();
  afterAll(() => log.close());

  describe.each(['on-demand', 'provisioned'])('in %s mode', (mode) => {
    const app = troubledApp(SCENES);
    const [table, outbox] = [uniqueName('claims'), uniqueName('outbox')];
    const target = ['--handlers', app.handlers, '--table', table, '--outbox', outbox];
    let dev: ReturnType<typeof startMillrace>;
    let catalog: Awaited<ReturnType<typeof loadCatalog>>;

    beforeAll(async () => {
      // Kafka 4 refuses a timestamp more than an hour ahead unless told otherwise. Earlier versions take it.
      const config = { 'message.timestamp.after.max.ms': '9223372036854775807' };
      await log.createTopic({ name: app.scene('nanoseconds').topic, partitions: 8, config });
      dev = startMillrace(['dev', ...target, ...(mode === 'provisioned' ? ['--provisioned'] : [])]);
      catalog = await loadCatalog(app.handlers);
      await Promise.race([
        vi.waitUntil(() => dev.output.stderr.includes('Running 8 consumers'), patiently),
        dev.ended.then(({ stderr }) => Promise.reject(new Error(stderr))),
      ]);
    }, timeout);
    afterAll(async () => {
      dev?.child.kill('SIGKILL');
      for (const TableName of [table, outbox]) await client.send('DeleteTable', { TableName });
    });

    function sceneOf(name: keyof typeof SCENES) {
      const scene = app.scene(name);
      const { definition } = catalog.handlers.find(
        ({ consumer }) => consumer.definition.scene === name,
      )!.consumer;
      async function unread() {
        let count = 0;
        for (const { group, topic } of subscriptionsOf(definition)) {
          const committed = await log.committed(group, topic);
          for (const { partition, end } of await log.ranges(topic))
            count += end - (committed.get(partition) ?? 0);
        }
        return count;
      }
      async function onlyHoldsAreLeft() {
        for await (const lines of allLines(dynamoWaiting(client, table), scene.group))
          if (lines.some(({ front }) => !front.hold)) return false;
        return true;
      }
      return {
        ...scene,
        send: (messages: [bizId: unknown, key: unknown, payload?: unknown][], timestamp = Date.now()) =>
          log.append(
            scene.topic,
            messages.map(([bizId, key, payload = {}]) =>
              record(JSON.stringify({ bizId: String(bizId), payload }), {
                key: Buffer.from(String(key)),
                timestamp,
              }),
            ),
          ),
        settle: () =>
          vi.waitUntil(
            async () => (await unread()) === 0 && (await onlyHoldsAreLeft()) && (await unread()) === 0,
            { timeout, interval: 1_000 },
          ),
        letters: () => pendingLetters(log, definition),
        /** Without the command's start-up time. */
        replayAtOnce: () => replayPending(log, definition, Date.now()),
        replay: async (...options: string[]) => {
          const { code, stderr } = await millrace(['dlq', 'replay', name, ...options, ...target, '--yes']);
          if (code !== 0) throw new Error(stderr);
        },
        failures: () =>
          dev.output.stderr
            .split('\n')
            .filter((line) => line.startsWith(scene.group))
            .join('\n'),
      };
    }

    describe.concurrent('with trouble', { timeout }, () => {
      it('a replay un-cancels no order', async ({ expect }) => {
        const { send, settle, letters, mend, replay, notes } = sceneOf('orders');
        const [placed, cancelled] = sized([1_000, 100], [30, 10]);
        await send(range(placed!).map((order) => [`placed-${order}`, order, 'placed']));
        await send(range(cancelled!).map((order) => [`cancelled-${order}`, order, 'cancelled']));
        await settle();
        expect([(await letters()).length, notes()]).toEqual([placed, []]);

        mend();
        await replay();
        await settle();
        expect(notes()).toHaveLength(placed! + cancelled!);
        expect(Object.fromEntries(notes().map((note) => note.split(' ')))).toEqual(
          Object.fromEntries(
            range(placed!).map((order) => [order, order < cancelled! ? 'cancelled' : 'placed']),
          ),
        );
      });

      it.for(['holding', 'continuing'] as const)(
        'a replay during live records loses no update, %s',
        async (name, { expect }) => {
          const { send, settle, letters, mend, replayAtOnce, state } = sceneOf(name);
          const fifth = sized(100, 10);
          const sendFifth = (which: number) => send(range(fifth).map((at) => [`${which}-${at}`, 'account']));
          await sendFifth(0);
          await settle();
          // The first letter holds the others back.
          expect(await letters()).toHaveLength(name === 'holding' ? 1 : fifth);

          mend();
          for (const which of [1, 2, 3]) await sendFifth(which);
          if (name === 'continuing') await vi.waitUntil(state, { timeout, interval: 10 });
          await replayAtOnce();
          await sendFifth(4);
          await settle();
          expect([state(), await letters()]).toEqual([5 * fifth, []]);
        },
      );

      it('a letter whose timestamp is in nanoseconds runs when it is replayed', async ({ expect }) => {
        const { send, settle, letters, mend, replay, notes } = sceneOf('nanoseconds');
        await send([['first', 'k']], Date.now() * 1e6);
        await send([['second', 'k']]);
        await settle();
        expect((await letters()).map(({ timestamp }) => timestamp > 1e18)).toEqual([true]);
        mend();
        await replay();
        await settle();
        expect([notes(), await letters()]).toEqual([['first', 'second'], []]);
      });

      it('a conflict that is sent again, and then replayed, runs once', async ({ expect }) => {
        const { send, settle, letters, replay, notes } = sceneOf('conflict');
        await send(['old', 'new'].map((payload) => ['a1', 'a', payload]));
        await settle();
        expect((await letters()).map(({ reason }) => reason)).toEqual(['conflict', 'failed']);
        await send([['a1', 'a', 'new']]);
        await settle();
        await replay('--conflicts');
        await settle();
        expect(notes()).toEqual([expect.stringMatching(/^new /)]);
        expect(await letters()).toMatchObject([{ reason: 'failed' }]);
      });

      it('a restart of the database makes no letter, and keeps the order', async ({ expect }) => {
        const { send, settle, letters } = sceneOf('restart');
        const port = await freePort();
        const paid: number[] = [];
        const database = createServer(({ url }, response) => {
          response.setHeader('connection', 'close').end();
          if (paid.push(Number(url!.slice(1))) !== 115) return;
          database.close();
          void sleep(sized(10_000, 3_000)).then(() => database.listen(port, '127.0.0.1'));
        });
        await once(database.listen(port, '127.0.0.1'), 'listening');
        await send(range(300).map((at) => [at, at % 60, `http://127.0.0.1:${port}/${at}`]));
        await settle().finally(() => database.close());
        expect(await letters()).toEqual([]);
        const byAccount = (a: number, b: number) => (a % 60) - (b % 60);
        expect(paid.toSorted(byAccount)).toEqual(range(300).sort(byAccount));
      });

      it('handlers that block the event loop run once each', async ({ expect }) => {
        const { send, settle, letters, notes, failures } = sceneOf('blocking');
        await send(range(50).map((at) => [at, at]));
        await settle();
        expect(notes().toSorted()).toEqual(range(50).map(String).sort());
        expect(await letters()).toEqual([]);
        expect(failures()).not.toMatch(/timed out after|process ended/);
      });

      it('a promise that rejects unhandled makes nothing run again', async ({ expect }) => {
        const { send, settle, letters, notes, failures } = sceneOf('stray');
        await send(range(100).map((at) => [at, at]));
        await settle();
        expect(notes().toSorted()).toEqual(range(100).map(String).sort());
        expect(await letters()).toEqual([]);
        expect(failures()).toContain('The process ended');
      });
    });
  });
});
