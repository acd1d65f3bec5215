import { deepStrictEqual } from 'node:assert';
import { randomUUID } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import { defineConsumer, defineTopic } from 'millrace';
import pLimit from 'p-limit';
import { dynamoClient } from '../../src/adapters/dynamodb/client.ts';
import { ensureTable } from '../../src/adapters/dynamodb/table.ts';
import { kafkaLog } from '../../src/adapters/kafka/log.ts';
import { kafkaSettings } from '../../src/adapters/kafka/settings.ts';
import { liveApplication } from '../../src/adapters/application.ts';
import { startConsole } from '../../src/console/server.ts';
import { writeLetter } from '../../src/dead-letters/format.ts';
import type { ConsumerDefinition } from '../../src/define/consumer.ts';
import { deadLetterTopic } from '../../src/define/names.ts';
import { planTopics } from '../../src/define/plan.ts';
import { digest } from '../../src/hash.ts';
import { directOperator } from '../../src/operate/operator.ts';
import { setUpTopics } from '../../src/operate/setup.ts';
import type { Application } from '../../src/operate/application.ts';
import type { Log } from '../../src/ports/log.ts';
import { Directory } from '../../src/waiting/directory.ts';
import { launchChromium } from '../../test/support/chromium.ts';
import type { Case, Usage } from './case.ts';
import { order } from './data.ts';

const CONSUMERS = 50;
const TOPICS = 10;
const LETTERS_A_HELD_KEY = 200;
/** Unread on each topic, so that every consumer has a lag whose age must be read. */
const BACKLOG = 600;
const NEW_LETTERS = 100;
/** Two of the page's slowest refreshes. */
const WATCH_MS = 12_000;

export const consoleCase: Case = {
  id: 'console',
  work: "Letters of 50 consumers, until the overview's first figures show in Chromium",
  sizes: [20_000, 200_000],
  needsServices: true,
  async run(size, { seed }) {
    const name = `scale-${randomUUID().slice(0, 8)}`;
    const topics = Array.from({ length: TOPICS }, (_, index) =>
      defineTopic({ name: `${name}-${index}`, partitions: 4 }),
    );
    const consumers = Array.from(
      { length: CONSUMERS },
      (_, index) =>
        defineConsumer({ app: 'bench', scene: `scene-${index}`, topic: topics[index % TOPICS]!, handle() {} })
          .definition,
    );
    const planned = planTopics(topics, consumers);
    // The console has connections of its own, which begin cold.
    const [log, consoleLog] = [kafkaLog(kafkaSettings(process.env)), kafkaLog(kafkaSettings(process.env))];
    const client = dynamoClient();
    process.env.MILLRACE_TABLE = name;
    const applicationOn = (each: Log): Application => ({
      ...liveApplication({ topics, handlers: [], archives: [] }, each),
      consumers,
    });
    await ensureTable(client, name);
    try {
      await setUpTopics(log, planned);
      await fill(applicationOn(log), seed, size);
      const addLetters = (): Promise<void> => writeLetters(log, consumers[0]!, seed, size, NEW_LETTERS);
      return await watch(applicationOn(consoleLog), size, addLetters);
    } finally {
      for (const each of planned) await log.deleteTopic(each.name);
      await client.send('DeleteTable', { TableName: name });
      await Promise.all([log.close(), consoleLog.close()]);
      client.destroy();
    }
  },
};

async function fill(
  { log, topics, consumers, waiting, clock }: Application,
  seed: number,
  size: number,
): Promise<void> {
  const each = size / CONSUMERS;
  for (const [index, consumer] of consumers.entries())
    await writeLetters(log, consumer, seed, index * each, each);
  for (const { name } of topics) {
    const value = Buffer.from(JSON.stringify(order(seed, 0, 100)));
    const records = Array.from({ length: BACKLOG }, (_, index) => ({
      key: Buffer.from(String(index)),
      value,
      headers: [],
      timestamp: clock.now(),
    }));
    await log.append(name, records);
  }
  const limit = pLimit(16);
  async function holdKey(index: number): Promise<void> {
    const id = digest(`${seed}/${index}`);
    const epoch = await new Directory(waiting!, clock, consumers[index % CONSUMERS]!.group).add(id);
    const hold = { origin: id, replays: 0, claimKey: id, holder: id, since: clock.now() };
    const line = { id, epoch, openedAt: clock.now(), key: id, front: { turn: 0, first: 0, hold }, next: 0 };
    await waiting!.write({ kind: 'open', line });
  }
  await Promise.all(Array.from({ length: size / LETTERS_A_HELD_KEY }, (_, index) => limit(holdKey, index)));
}

function writeLetters(
  log: Log,
  { group, topic }: ConsumerDefinition,
  seed: number,
  first: number,
  length: number,
): Promise<void> {
  const time = Date.now();
  const letters = Array.from({ length }, (_, index) => {
    const payload = order(seed, first + index, 100);
    const value = Buffer.from(JSON.stringify({ bizId: payload.id, payload }));
    const record = {
      topic: topic.name,
      partition: 0,
      offset: first + index,
      timestamp: time,
      key: null,
      value,
      headers: [],
    };
    const error = `PermanentError: ${payload.id} was declined.`;
    return writeLetter({
      record,
      replays: 0,
      reason: 'failed',
      error,
      attempts: 1,
      stamp: time,
      group,
      time,
    });
  });
  return log.append(deadLetterTopic(group), letters);
}

/** Opens the overview, and counts the records that it fetches from Kafka. */
async function watch(fixture: Application, size: number, addLetters: () => Promise<void>): Promise<Usage> {
  let fetched = 0;
  const read: Log['read'] = async (from) => {
    const page = await fixture.log.read(from);
    fetched += page.records.length;
    return page;
  };
  const operator = directOperator({ ...fixture, log: { ...fixture.log, read } });
  const [server, browser] = await Promise.all([
    startConsole({ operator, target: 'bench' }),
    launchChromium(),
  ]);
  try {
    // The package has the page prebuilt, where a checkout builds it at the first request.
    await fetch(server.url);
    const page = await browser.newPage();
    const figure = (name: string, value: number): Promise<void> =>
      page
        .getByRole('group', { name, exact: true })
        .getByText(value.toLocaleString('en'), { exact: true })
        .waitFor({ timeout: 300_000 });
    const [started, cpuBefore] = [performance.now(), process.cpuUsage()];
    await page.goto(server.url);
    await figure('Lag', CONSUMERS * BACKLOG);
    const wallMs = performance.now() - started;
    const { user, system } = process.cpuUsage(cpuBefore);
    await Promise.all([figure('Dead letters', size), figure('Queued', 0)]);
    const wholeMs = performance.now() - started;

    fetched = 0;
    await delay(WATCH_MS);
    const whileIdle = fetched;
    await addLetters();
    await figure('Dead letters', size + NEW_LETTERS);
    console.error(
      `console: all ${size} letters were counted after ${Math.round(wholeMs)} ms. Refreshes then read ${whileIdle} ` +
        `records in ${WATCH_MS / 1000} s, and ${fetched - whileIdle} after ${NEW_LETTERS} new letters.`,
    );
    deepStrictEqual([whileIdle, fetched], [0, NEW_LETTERS]);
    return { wallMs, cpuMs: (user + system) / 1000, peakMb: process.resourceUsage().maxRSS / 1024 };
  } finally {
    await browser.close();
    await server.close();
  }
}
