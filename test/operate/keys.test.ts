import { defineTopic, PermanentError, type ConsumerOptions } from 'millrace';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { writeEvent } from '../../src/adapters/lambda/event.ts';
import { describeKeys } from '../../src/cli/describe.ts';
import { whatWillRun } from '../../src/cli/rewind-forecast.ts';
import { runAudit } from '../../src/operate/audit/run.ts';
import { surveyKeys } from '../../src/operate/keys/survey.ts';
import { describeOutlook, outlookOf } from '../../src/operate/letters/outlook.ts';
import { directOperator } from '../../src/operate/operator.ts';
import { pages } from '../../src/operate/pages.ts';
import { inspected } from '../support/inspected.ts';
import { readAll, record } from '../support/records.ts';
import { outage } from '../support/world.ts';

const consumer = 'charge';
const MINUTE = 60_000;
const handle: ConsumerOptions['handle'] = ({ payload }) => {
  if (payload === 'poison') throw new PermanentError('refused');
  if (payload === 'flaky') throw new Error('down');
};

async function application(options: Parameters<typeof inspected>[0] = {}) {
  const app = await inspected({ handle, ...options });
  const { world, operator, application } = app;
  const writer = () => directOperator({ ...application, log: app.log });
  async function keys() {
    const found = [];
    for await (const key of surveyKeys(operator, consumer)) found.push(key);
    return found.sort((a, b) => String(a.key).localeCompare(String(b.key)));
  }
  return {
    ...app,
    writer,
    keys,
    states: async () => (await keys()).map(({ key, state, records }) => `${key} ${state} ${records}`),
    /** Takes `bizId` or `bizId:payload`. A bizId's first letter is its key. */
    async publish(this: void, words: string) {
      for (const [bizId = '', payload] of words.split(' ').map((word) => word.split(':')))
        await app.send(bizId, payload, { key: Buffer.from(bizId[0]!) });
    },
    async drain(this: void) {
      while ((await app.unread()).length > 0) await app.consume();
    },
    async audit(this: void) {
      const { counts } = await runAudit(operator, { consumer, since: 0 });
      return Object.fromEntries(Object.entries(counts).filter(([, count]) => count));
    },
    checks: async () =>
      (await operator.call('doctor', {})).findings
        .filter(({ check }) => check.endsWith('-keys'))
        .map(({ severity, check }) => `${severity} ${check}`),
    outlook: async (action: 'replay' | 'discard') =>
      outlookOf(pages(operator, 'dlq.forecast', { consumer, action })),
    async release(this: void) {
      const stranded = (await keys()).filter(({ state }) => state === 'stranded');
      const holds = stranded.map(({ id, hold }) => ({ id, origin: hold!.origin, replays: hold!.replays }));
      return (await writer().call('keys.release', { consumer, holds })).count;
    },
    mend: () => world.deploy({ handle() {} }),
  };
}

describe('what waits', () => {
  it('shows in the counts, the letters, a trace, an audit and the doctor, and no signal does', async () => {
    const app = await application();
    const { publish, drain, audit, operator, world } = app;
    await publish('a1:poison a2 a3 b1:flaky b2 c1 d1:poison e1 f1');
    await drain();
    expect(await app.states()).toEqual(['a held 2', 'b deferred 2', 'd held 0']);
    const { time, consumers } = await operator.call('keys.count', {});
    expect(describeKeys(consumers[0]!, time)).toEqual([
      expect.stringMatching(/has 2 deferred records. The next/),
      expect.stringContaining('2 held keys, with 2 queued records'),
    ]);
    expect((await operator.call('dlq.stats', { consumer })).stats).toMatchObject({ heldKeys: 2, queued: 2 });
    const { letters } = await operator.call('dlq.list', { consumer });
    expect(letters.map(({ bizId, queued }) => `${bizId} ${queued}`).sort()).toEqual(['a1 2', 'd1 0']);
    const { id } = letters.find(({ bizId }) => bizId === 'a1')!;
    expect((await operator.call('dlq.show', { consumer, id })).letter?.queued).toBe(2);
    expect((await operator.call('trace', { id: 'a3' })).sightings).toMatchObject([
      { fates: [{ outcome: 'queued', detail: expect.stringContaining('payments/0/0') }] },
    ]);
    expect(await audit()).toEqual({ done: 3, 'dead-lettered': 2, queued: 2, deferred: 2 });
    expect(await app.checks()).toEqual(['error held-keys']);

    app.mend();
    await world.relay(MINUTE);
    const { subscriptions } = await operator.call('lag', {});
    expect(subscriptions.at(-1)!.partitions.filter(({ lag }) => lag)).toMatchObject([{ lag: 1, signals: 1 }]);
    await world.replay();
    await drain();
    expect(await audit()).toEqual({ done: 9, 'dead-lettered': 2 });
    expect((await readAll(app.log, world.retryTopic)).length).toBeGreaterThan(2);
    const { records } = await operator.call('tail', { topic: world.retryTopic, last: 2 });
    expect(records.map(({ bizId }) => String(bizId)).sort()).toEqual(['a1', 'd1']);
    expect([...(await app.keys()), ...(await app.checks())]).toEqual([]);
  });

  it('includes a broken record, and a duplicate only once', async () => {
    const { publish, send, drain, audit } = await application();
    await publish('a1:poison a2');
    await send('', '', { key: Buffer.from('a'), value: Buffer.from('{broken') });
    await publish('a2');
    await drain();
    expect(await audit()).toEqual({ 'dead-lettered': 1, queued: 2, duplicate: 1 });
  });

  it('is unaccounted for once its line is lost', async () => {
    const { publish, drain, audit, world } = await application();
    await publish('a1:poison a2');
    await drain();
    world.waiting.lines.clear();
    expect(await audit()).toEqual({ 'dead-lettered': 1, unaccounted: 1 });
  });

  it('is listed whole, over several calls', async () => {
    const { world, keys, state } = await application({ batchSize: 2_000 });
    await world.settle(
      Array.from({ length: 1_200 }, (_, n) => world.record(`${n}`, { key: `${n}`, payload: 'poison' })),
    );
    const all = await keys();
    expect([all.length, new Set(all.map(({ letter }) => letter!.id)).size]).toEqual([1_200, 1_200]);
    expect(state.calls).toBeGreaterThanOrEqual(4);
  });

  it('is said to be unknown while the table is down, and the letters still show', async () => {
    const { publish, drain, application: running, operator, outlook } = await application();
    await publish('a1:poison a2');
    await drain();
    Object.assign(running.waiting!, { readVersions: outage });
    const holdsUnknown = 'Service unavailable';
    expect(await operator.call('dlq.list', { consumer })).toMatchObject({ letters: [{}], holdsUnknown });
    expect(await outlook('replay')).toMatchObject({ holdsUnknown, movedOn: 0, unchecked: 1 });
    expect((await operator.call('keys.count', {})).consumers).toMatchObject([{ problem: holdsUnknown }]);
  });

  it("leaves a signal in Lambda's on-failure records out of the letters", async () => {
    const { publish, drain, world, log, operator } = await application();
    await publish('a1:flaky b1 c1');
    await drain();
    const payload = writeEvent(await world.relay(MINUTE), '');
    await log.createTopic({ name: 'failures', partitions: 1, config: {} });
    await log.append('failures', [record(JSON.stringify({ payload }))]);
    expect(await operator.call('dlq.list', { consumer, from: 'failures' })).toMatchObject({
      letters: [],
      skipped: 1,
    });
  });
});

describe('a held key', () => {
  it('is reported for the alarm when its records were deferred before the letter', async () => {
    const { publish, drain, world } = await application({ retryLater: ['1m'] });
    await publish('a1:flaky a2 a3 b1 c1');
    await drain();
    const { report } = await world.deliver(await world.relay(2 * MINUTE));
    expect(report).toMatchObject({ counts: { 'dead-lettered': 1, queued: 0 }, newlyQueued: 2 });
  });

  it('outlives its letter, and is then released by hand', async () => {
    const app = await application();
    const { publish, drain, world } = app;
    await publish('a1:poison a2 a3');
    await drain();
    await world.clock.advance(60 * 24 * 60 * MINUTE);
    await publish('b1:poison b2');
    await drain();
    app.starts.set(world.deadLetterTopic, 1);
    expect(await app.states()).toEqual(['a stranded 2', 'b held 1']);
    expect(await app.release()).toBe(1);
    await drain();
    expect(world.effects).toEqual(['a2', 'a3']);
  });

  it('is stranded though a letter from before its last replay is pending, as that cannot release it', async () => {
    const app = await application();
    const { world } = app;
    await app.publish('a1:poison a2');
    await app.drain();
    await world.replay();
    await app.drain();
    // A process that was killed has written the first letter again, and that copy arrives last.
    const [first] = await readAll(app.log, world.deadLetterTopic);
    const headers = first.headers.map(({ name, value }) => ({
      name,
      value: name === 'millrace-time' ? Buffer.from(new Date(first.timestamp + 1).toISOString()) : value,
    }));
    await app.log.append(world.deadLetterTopic, [{ ...first, headers }]);
    await world.clock.advance(60 * MINUTE);
    expect(await app.states()).toEqual(['a held 1']);
    app.starts.set(world.deadLetterTopic, 2);
    expect(await app.keys()).toMatchObject([{ state: 'stranded', letter: { state: 'pending' } }]);
    expect(await app.release()).toBe(1);
    await app.drain();
    expect(world.effects).toEqual(['a2']);
  });

  it('is not stranded while its replay is unread, but is once that was skipped', async () => {
    const app = await application();
    await app.publish('a1:poison a2');
    await app.drain();
    await app.world.clock.advance(60 * MINUTE);
    await app.world.replay();
    expect(await app.states()).toEqual(['a held 1']);
    await app.skip();
    expect(await app.keys()).toMatchObject([{ state: 'stranded', letter: { state: 'replayed' } }]);
  });

  it("is released by a correction that the producer's mended copy, queued behind it, already has", async () => {
    const topic = defineTopic({ name: 'payments', schema: z.literal('ok') });
    const { publish, drain, world, operator, writer, keys } = await application({ topic });
    await publish('a1:wrong a1 a2');
    await drain();
    const { id } = (await operator.call('dlq.list', { consumer })).letters[0]!;
    await writer().call('dlq.correct', { consumer, id, payload: '"ok"' });
    await drain();
    expect(world.effects).toEqual(['a1', 'a2']);
    expect(await keys()).toEqual([]);
  });

  it.each([undefined, [{ id: 'a' }], [null]])('is not released by %j', async (holds) => {
    const { writer } = await application();
    await expect(writer().call('keys.release', { consumer, holds } as never)).rejects.toThrow('holds');
  });
});

describe('a lost signal', () => {
  it('is found by the doctor, and made up for by a wake', async () => {
    const app = await application();
    const { world } = app;
    await app.publish('a1:flaky a2 b1 c1');
    await app.drain();
    await world.relay(6 * MINUTE);
    await app.skip();
    expect(await app.checks()).toEqual(['error stuck-keys']);
    app.mend();
    await app.writer().call('keys.wake', { consumer });
    await app.consume();
    // The first has run, and the signal for the second is lost too.
    await app.skip();
    expect(await app.checks()).toEqual(['error stuck-keys']);
    await app.writer().call('keys.wake', { consumer });
    expect(await app.checks()).toEqual([]);
    await app.drain();
    expect(world.effects).toEqual(['b1', 'c1', 'a1', 'a2']);
  });

  it("is made up for without ending a replay's wait or a hold", async () => {
    const app = await application({ onDeadLetter: 'continue' });
    const { world } = app;
    await app.publish('a1:poison');
    await app.drain();
    await world.replay();
    world.deploy({ onDeadLetter: 'hold-key' });
    await app.publish('b1:poison b2');
    await app.drain();
    app.mend();
    await app.writer().call('keys.wake', { consumer });
    await app.drain();
    expect(world.effects).toEqual([]);
    await world.relay(world.leaseMs + MINUTE);
    await app.drain();
    expect(world.effects).toEqual(['a1']);
  });
});

describe('the forecast', () => {
  it('of a replay counts the keys with later records, other letters aside', async () => {
    const app = await application({ onDeadLetter: 'continue' });
    await app.publish('a1:poison a2:poison a3 b1:poison b2:poison c0 c1:poison');
    await app.drain();
    expect(describeOutlook('replay', await app.outlook('replay'))).toEqual([
      expect.stringMatching(/^1 key has moved on/),
    ]);
    app.starts.set('payments', 4);
    expect(await app.outlook('replay')).toMatchObject({ movedOn: 0, unchecked: 2 });
    app.siteLog.ranges = (topic) => (topic === 'payments' ? outage() : app.log.ranges(topic));
    expect(await app.outlook('replay')).toMatchObject({ movedOn: 0, unchecked: 3 });
  });

  it('counts what is queued, and a discarded letter as holding nothing', async () => {
    const { publish, drain, outlook, writer, operator } = await application();
    await publish('a1:poison a2 a3 b1:poison b2');
    await drain();
    expect(await outlook('replay')).toMatchObject({ heldKeys: 2, queued: 3, movedOn: 0, unchecked: 0 });
    expect(describeOutlook('discard', await outlook('discard'))).toEqual([
      expect.stringContaining('releases 2 keys and 3 queued records'),
    ]);
    await writer().call('dlq.discard', { consumer });
    await drain();
    const request = { consumer, action: 'replay', filter: { state: 'discarded' } } as const;
    expect(await outlookOf(pages(operator, 'dlq.forecast', request))).toMatchObject({
      heldKeys: 0,
      movedOn: 2,
    });
  });

  it('of a rewind says that reruns go behind what waits', async () => {
    const { publish, drain, operator } = await application();
    await publish('a1 a2:poison a3');
    await drain();
    const plan = await operator.call('rewind.plan', { consumer, start: true });
    expect(whatWillRun(plan, true)).toMatch(/1 held key and 1 deferred or queued record.*BEHIND/);
    expect(whatWillRun(plan, false)).not.toContain('BEHIND');
  });
});

describe('a bizId that comes again after a short dedup.ttl', () => {
  it.each(['ok', 'other'])('leaves the first record unknown, not missing (%s)', async (payload) => {
    const { publish, drain, audit, world } = await application({ dedup: { ttl: '1h' } });
    await publish('a1');
    await drain();
    await world.clock.advance(120 * MINUTE);
    await publish(`a1:${payload}`);
    await drain();
    expect(await audit()).toEqual({ done: 1, unknown: 1 });
  });

  it('is no duplicate if it was passed over, and a rewind says that it will run', async () => {
    const { publish, drain, skip, audit, world, operator } = await application({ dedup: { ttl: '1h' } });
    await publish('a1');
    await drain();
    await world.clock.advance(120 * MINUTE);
    await publish('a1');
    await skip();
    expect(await audit()).toEqual({ done: 1, unaccounted: 1 });
    const { dedup } = await operator.call('rewind.plan', { consumer, start: true });
    expect(dedup).toMatchObject({ older: 0, sample: { skipped: 1, unclaimed: 1 } });
  });
});
