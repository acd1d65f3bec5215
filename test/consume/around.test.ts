import { AsyncLocalStorage } from 'node:async_hooks';
import { defineConsumer, defineTopic, PermanentError, type ConsumerOptions } from 'millrace';
import { createRig } from 'millrace/testing';
import { expect, test } from 'vitest';

const orders = defineTopic({ name: 'orders' });
const refuse = () => Promise.reject(new Error('Declined'));

async function run(options: Partial<ConsumerOptions>, value = '{"bizId":"a","payload":1}') {
  const consumer = defineConsumer({
    app: 'shop',
    scene: 'bill',
    topic: orders,
    patience: 0,
    attempts: 1,
    ...options,
  });
  const rig = createRig({ consumers: [consumer] });
  await rig.publishRaw(orders, { value: value || null });
  await rig.drain();
  return (await rig.deadLetters(consumer)).map(({ error }) => error);
}

test.for(['handle', 'handleBatch', 'onTombstone'])(
  'middleware wraps %s, the first outermost',
  async (name) => {
    const steps: string[] = [];
    const step = (label: string) => async (_: unknown, __: unknown, next: () => Promise<void>) => {
      steps.push(`before ${label}`);
      await next();
      steps.push(`after ${label}`);
    };
    const handlers = { ...(name === 'onTombstone' && { handle: refuse }), [name]: () => steps.push(name) };
    expect(
      await run({ around: [step('1'), step('2')], ...handlers }, name === 'onTombstone' ? '' : undefined),
    ).toEqual([]);
    expect(steps).toEqual(['before 1', 'before 2', name, 'after 2', 'after 1']);
  },
);

test("it can turn the handler's error into another", async () => {
  const errors = await run({
    patience: '30m',
    around: [(_, __, next) => next().catch(() => Promise.reject(new PermanentError('No such card')))],
    handle: refuse,
  });
  expect(errors).toEqual(['PermanentError: No such card']);
});

test.for<[string, NonNullable<ConsumerOptions['around']>[number], string]>([
  ['forgets next()', () => {}, 'around[0] returned without calling next()'],
  ["swallows the handler's error", (_, __, next) => next().catch(() => {}), 'Declined'],
  ['does not await next()', (_, __, next) => void next(), 'Declined'],
  ['calls next() again', (_, __, next) => next().catch(next), 'around[0] called next() twice'],
])('one that %s is no success', async ([, middleware, error]) => {
  expect(await run({ around: [middleware], handle: refuse })).toEqual([expect.stringContaining(error)]);
});

test('anything but a list of functions is refused', async () => {
  await expect(run({ around: (() => {}) as never, handle() {} })).rejects.toThrow(
    'around is a function. Pass a list',
  );
});

test("a spread copy of the context has the call's signal and logger", async () => {
  const isSame: boolean[] = [];
  await run({
    handle(_, context) {
      const copy = { ...context };
      isSame.push(
        copy.signal instanceof AbortSignal,
        copy.signal === context.signal,
        copy.logger === context.logger,
      );
    },
  });
  expect(isSame).toEqual([true, true, true]);
});

test("what one handler puts into an AsyncLocalStorage does not reach another's", async () => {
  const tenant = new AsyncLocalStorage<string>();
  const inherited = new Set<string | undefined>();
  const consumer = defineConsumer({
    app: 'shop',
    scene: 'bill',
    topic: orders,
    handle({ bizId }) {
      inherited.add(tenant.getStore());
      tenant.enterWith(bizId);
    },
  });
  const rig = createRig({ consumers: [consumer] });
  for (let bizId = 0; bizId < 20; bizId++) await rig.publish(orders, 1, { bizId, key: bizId % 3 });
  await rig.drain();
  tenant.disable();
  expect([...inherited]).toEqual([undefined]);
});
