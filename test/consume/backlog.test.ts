import { PermanentError, type ConsumerOptions } from 'millrace';
import { expect, test } from 'vitest';
import { VirtualClock } from '../../src/adapters/memory/clock.ts';
import { memoryStores } from '../../src/adapters/memory/index.ts';
import { chunks } from '../../src/collections.ts';
import { Directory, TRUST_MS } from '../../src/waiting/directory.ts';
import { gate, World } from '../support/world.ts';

/** Each key has a dead letter, and `each` records queued behind it. A bizId is `key/place`. */
async function backlog(keys: number, each: number, options: Partial<ConsumerOptions> = {}) {
  const failing = new Set(Array.from({ length: keys }, (_, key) => `${key}/0`));
  const world = new World({
    handle: ({ bizId }) => failing.has(bizId) && Promise.reject(new PermanentError('No')),
    ...options,
  });
  const records = Array.from({ length: keys * (each + 1) }, (_, index) =>
    world.record(`${index % keys}/${Math.floor(index / keys)}`, { key: `${index % keys}` }),
  );
  for (const batch of chunks(records, 100)) await world.settle(batch);
  failing.clear();
  await world.replay();
  return { world, failing, bizIds: records.map(({ value }) => JSON.parse(String(value)).bizId as string) };
}

test('a release reads no page of the directory, which it keeps changing', async () => {
  const { world, bizIds } = await backlog(30, 7, { batchSize: 10 });
  let pages = 0;
  world.fault('readPages', (proceed, _group, some) => ((pages += some.length), proceed()));
  world.deploy();
  for (let records; (records = await world.retries(TRUST_MS)).length > 0;)
    for (const batch of chunks(records, 10)) await world.settle(batch);
  expect([pages, world.effects.toSorted()]).toEqual([0, bizIds.toSorted()]);
});

test('a long line is read for each batch and not for each record, and its removals are bounded', async () => {
  const { world, bizIds } = await backlog(1, 400);
  let [reads, removing, mostRemoving] = [0, 0, 0];
  world.fault('readLines', (proceed) => (reads++, proceed()));
  world.fault('removeEntry', async (proceed) => {
    mostRemoving = Math.max(mostRemoving, ++removing);
    await world.sleep(1);
    removing--;
    return proceed();
  });
  await world.finish();
  expect([world.effects, world.waiting.entries.size]).toEqual([bizIds, 0]);
  expect(reads).toBeLessThan(15);
  expect(mostRemoving).toBe(32);
});

test('a line that is held between the reads of its front and of its entries does not run', async () => {
  const { world, failing } = await backlog(1, 3);
  await world.settle(await world.retries());
  const signals = await world.retries();
  const slow = gate();
  world.faultOnce('readEntries', (proceed) => slow.opened.then(proceed));
  const late = world.start(signals);
  await world.clock.advance(0);
  failing.add('0/1');
  await world.settle(signals);
  slow.open();
  await world.clock.run(late);
  expect([world.effects, await world.dead()]).toEqual([['0/0'], ['0/1:failed']]);
});

test('while lines are opened, the names that are read grow no faster than the lines', async () => {
  async function namesRead(lines: number) {
    const { waiting } = memoryStores();
    const clock = new VirtualClock();
    let names = 0;
    const readPages = async (group: string, pages: readonly string[]) => {
      const found = await waiting.readPages(group, pages);
      names += found.length;
      return found;
    };
    const directory = new Directory({ ...waiting, readPages }, clock, 'group');
    // All on one page, as if the group had 256 times as many.
    for (let line = 0; line < lines; line++) {
      await directory.add(`00${line}`);
      await clock.advance(TRUST_MS);
      expect(await directory.find(() => new Set([`00${line}`]))).toMatchObject([{ id: `00${line}` }]);
    }
    return names;
  }
  expect((await namesRead(1_000)) / (await namesRead(250))).toBeLessThan(5);
});
