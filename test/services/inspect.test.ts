import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, expect, it, vi } from 'vitest';
import { dynamoClaims } from '../../src/adapters/dynamodb/claims.ts';
import { dynamoClient } from '../../src/adapters/dynamodb/client.ts';
import { dynamoOutbox } from '../../src/adapters/dynamodb/outbox.ts';
import { ensureOutboxTable, ensureTable } from '../../src/adapters/dynamodb/table.ts';
import { dynamoWaiting } from '../../src/adapters/dynamodb/waiting.ts';
import { kafkaLog } from '../../src/adapters/kafka/log.ts';
import { kafkaSettings } from '../../src/adapters/kafka/settings.ts';
import { writeEvent } from '../../src/adapters/lambda/event.ts';
import { systemClock } from '../../src/adapters/system-clock.ts';
import { planTopics } from '../../src/define/plan.ts';
import { loadCatalog } from '../../src/build/catalog.ts';
import { embeddedFunction } from '../../src/local/embedded-function.ts';
import { setUpTopics } from '../../src/operate/setup.ts';
import type { LogRecord } from '../../src/ports/log.ts';
import { jsonLines, millrace, startMillrace, writeFiles } from '../support/cli.ts';
import { anItem } from '../support/outbox-items.ts';
import { readAll, record } from '../support/records.ts';
import { describeWithServices, uniqueName } from '../support/services.ts';

describeWithServices('the commands that look, on real Kafka', () => {
  const [topic, table, stranger] = [uniqueName('orders'), uniqueName('claims'), uniqueName('stranger')];
  const outbox = uniqueName('outbox');
  const group = `shop.${topic}.bill`;
  const folder = writeFiles({
    'bill.ts': `
      import { Backpressure, defineConsumer, defineTopic, PermanentError } from 'millrace';
      export const handler = defineConsumer({
        app: 'shop', scene: 'bill', topic: defineTopic({ name: '${topic}', partitions: 1 }),
        handle({ payload }) {
          if (payload === 'throttled') throw new Backpressure({ scope: 'key', wait: '10m' });
          if (payload === 'poison') throw new PermanentError('refused \\u001b[2J');
        },
      });`,
  });
  const log = kafkaLog(kafkaSettings(process.env));
  const client = dynamoClient();
  const target = ['--handlers', folder, '--table', table, '--outbox', outbox];
  const run = (...args: string[]) => millrace([...args, ...target]);
  const send = (bizId: string, payload = 'ok') =>
    log.append(topic, [record(JSON.stringify({ bizId, payload }))]);

  let deliver: (records: LogRecord[]) => Promise<unknown>;

  // Offsets 0 and 1 go through the pipeline, 2 is committed past, and 3 waits.
  beforeAll(async () => {
    const { consumer } = (await loadCatalog(folder)).handlers[0]!;
    await Promise.all([setUpTopics(log, planTopics([], [consumer.definition])), ensureTable(client, table)]);
    await ensureOutboxTable(client, outbox);
    const deferred = () => anItem({ topic: `${group}.retry`, dueAt: Date.now() + 7_200_000 });
    for (const item of [deferred(), deferred()]) await dynamoOutbox(client, outbox).put(item);
    await send('paid');
    await send('refused', 'poison');
    const invoke = embeddedFunction(consumer, {
      claims: dynamoClaims(client, table),
      waiting: dynamoWaiting(client, table),
      outbox: dynamoOutbox(client, outbox),
      log,
      clock: systemClock,
      logLevel: 'SILENT',
      partialResponses: false,
      onBatch() {},
    });
    deliver = (records) => invoke(writeEvent(records, 'embedded'));
    await deliver(await readAll(log, topic));
    await send('skipped');
    await send('waiting');
    await log.commit(group, topic, new Map([[0, 3]]));
    await log.commit(stranger, topic, new Map([[0, 0]]));
  });
  afterAll(async () => {
    for (const TableName of [table, outbox]) await client.send('DeleteTable', { TableName });
    await log.close();
  });

  it('trace shows the record, its state and its letter, without control characters', async () => {
    const { code, stdout, stderr } = await run('trace', 'refused', '--since', '1h');
    expect(stdout).toContain(`${topic}/0/1  message`);
    expect(stdout).toMatch(/bill {2}dead-lettered {2}.*refused \\u001b\[2J/);
    expect(stdout).toMatch(/^consumer +state +detail\n.*bill {2}Failed {2}The handler failed/);
    expect(stdout).toContain(`${group}.dlq/0/0  dead letter of ${topic}/0/1`);
    expect(stderr).toContain('Searched 5 offsets of 3 topics');
    expect(code).toBe(0);
  });

  it('audit exits 2 for the skipped record', async () => {
    const { code, stdout } = await run('audit', 'bill', '--from', '1h', '--json');
    expect(jsonLines(stdout)).toMatchObject([
      { kind: 'unaccounted', bizId: 'skipped', offset: 2 },
      { kind: 'summary', counts: { done: 1, 'dead-lettered': 1, waiting: 1, unaccounted: 1 }, passed: false },
    ]);
    expect(code).toBe(2);
  });

  it('topology flags the undeclared group', async () => {
    const { code, stdout } = await run('topology', '--live');
    expect(stdout).toContain(`consumer bill of shop, group ${group}`);
    expect(stdout).toContain(`undeclared subscriber: ${stranger} has offsets in ${topic}`);
    expect(code).toBe(0);
  });

  it('lag shows the waiting record, and the messages in the outbox', async () => {
    const { code, stdout } = await run('lag', 'bill', '--interval', '0');
    expect(stdout).toMatch(/bill +0 +3 +4 +1 +[\d.]+m?s +0 +0 +stuck/);
    expect(stdout).toMatch(/bill.retry .* caught up; 2 in the outbox/);
    expect(code).toBe(0);
  });

  it('doctor finds nothing on a healthy local cluster', async () => {
    expect(await run('doctor')).toMatchObject({
      code: 0,
      stdout: '',
      stderr: expect.stringMatching(/no fault was found.*holds 2 messages .* due in 2h/s),
    });
  });

  it('tail follows', async () => {
    const { child, output, ended } = startMillrace([
      'tail',
      topic,
      '-n',
      '1',
      '--follow',
      '--json',
      ...target,
    ]);
    try {
      await vi.waitFor(() => expect(output.stderr).toContain('Following'), { timeout: 60_000 });
      await send('new');
      const ids = () => jsonLines(output.stdout).map(({ bizId }) => bizId);
      await vi.waitFor(() => expect(ids()).toEqual(['waiting', 'new']), { timeout: 60_000 });
    } finally {
      child.kill();
      await ended;
    }
  });

  it('shows held keys and deferred records, and a discard says what it releases', async () => {
    const keyed = (bizId: string, payload: string) =>
      record(JSON.stringify({ bizId, payload }), { key: Buffer.from(bizId[0]!) });
    await log.append(topic, [keyed('a1', 'poison'), keyed('a2', 'ok'), keyed('b1', 'throttled')]);
    await deliver((await readAll(log, topic)).slice(-3));
    const [keys, lag, doctor, letters, discard, release, wake] = await Promise.all([
      run('keys', 'list', 'bill'),
      run('lag', '--interval', '0'),
      run('doctor'),
      run('dlq', 'list', 'bill'),
      run('dlq', 'discard', 'bill', '--dry-run'),
      run('keys', 'release', 'bill', '0'.repeat(32), '--yes'),
      run('keys', 'wake', 'bill', '--json'),
    ]);
    expect(keys.stdout).toMatch(/ a +held +1 .* letter \w{16}, pending/);
    expect(keys.stdout).toMatch(/ b +deferred +1 /);
    expect(lag.stdout).toMatch(/bill.retry .*; 1 deferred; 1 queued; 2 in the outbox/);
    expect(doctor).toMatchObject({ code: 2, stdout: expect.stringContaining('queued behind them: 1') });
    expect(letters.stdout).toMatch(/ a1 +1 +PermanentError/);
    expect(discard.stderr).toContain('releases 1 key and 1 queued record');
    expect(release).toMatchObject({ code: 2, stdout: 'Released 0 keys and 0 queued records.\n' });
    expect(jsonLines(wake.stdout)).toEqual([{ woken: 2 }]);

    const idOf = (key: string) => new RegExp(`^(\\w{32}) +${key} `, 'm').exec(keys.stdout)![1]!;
    const [show, retry, giveUp] = await Promise.all([
      run('keys', 'show', 'bill', idOf('a')),
      run('keys', 'retry', 'bill', '--yes'),
      run('keys', 'give-up', 'bill', idOf('a'), '--yes'),
    ]);
    expect(show.stdout).toMatch(/^a2 /m);
    expect(retry.stdout).toContain('Asked the consumer to retry the first record of 1 key.');
    expect(giveUp).toMatchObject({ code: 2, stderr: expect.stringContaining('Not waiting for a retry') });
  });

  it('plan prints its assumptions', async () => {
    const { code, stdout } = await millrace([
      'plan',
      '--rate',
      '2000',
      '--size',
      '2KB',
      '--handler-time',
      '250ms',
    ]);
    expect(stdout).toMatch(/^Partitions +24\n[^]*Assumptions\n- 2000 messages a second of 2000 bytes/);
    expect(code).toBe(0);
  });

  it('the table tells when its time to live is off', async () => {
    const TableName = `bare-${randomUUID()}`;
    await client.send('CreateTable', {
      TableName,
      BillingMode: 'PAY_PER_REQUEST',
      KeySchema: [{ AttributeName: 'pk', KeyType: 'HASH' }],
      AttributeDefinitions: [{ AttributeName: 'pk', AttributeType: 'S' }],
    });
    expect(await dynamoClaims(client, TableName).removesExpired!()).toBe(false);
    await client.send('DeleteTable', { TableName });
  });
});
