import { expect, test } from 'vitest';
import { GUARDS } from '../../verify/simulate/guards.ts';
import { markedFiles, switching } from '../../verify/simulate/removal.ts';
import { bundleSimulation, runSeeds } from '../../verify/simulate/runner.ts';

test('400 simulated runs keep every promise', async () => {
  const { failures, runs, tally } = await runSeeds(
    await bundleSimulation(),
    { first: 401, runs: 400 },
    { jobs: 1 },
  );
  expect(failures).toEqual([]);
  expect(runs).toBe(400);
  for (const kind of [
    'died',
    'fault',
    'committed',
    'outboxed',
    'failed letter',
    'stored in retry',
    'lined',
    'held',
    'wake signal',
  ])
    expect(tally[kind], kind).toBeGreaterThan(100);
  for (const kind of ['discard signal', 'conflict letter', 'crashed letter', 'expired'])
    expect(tally[kind], kind).toBeGreaterThan(10);
  for (const kind of ['retry signal', 'given-up letter', 'releasing', 'with a rate limit'])
    expect(tally[kind], kind).toBeGreaterThan(0);
  // Each mix of handler, types and dedup, and both ways in which a batch's message fails with another.
  expect(Object.keys(tally).filter((kind) => kind.startsWith('run: '))).toHaveLength(21);
  // Overtaking, a back-off, and each way of delivering transactions.
  expect(Object.keys(tally).filter((kind) => kind.startsWith('trigger: '))).toHaveLength(5);
  for (const kind of ['shared failure', 'behind failure']) expect(tally[kind], kind).toBeGreaterThan(0);
});

test('without a guard a run fails, and its seed alone gives the same history again', async () => {
  const bundle = await bundleSimulation([switching(GUARDS)]);
  const guards = ['hold'];
  const { hold } = (await runSeeds(bundle, { first: 1, runs: 400, guards }, { jobs: 1 })).noticed;
  expect(hold.account).toMatch(/STARTS m\d+/);

  const again = await runSeeds(bundle, { first: hold.seed, runs: 1, guards });
  expect(again.noticed).toEqual({ hold });
});

test('each guard that the source marks has a removal, and each removal a marker', () => {
  expect([...markedFiles().keys()].sort()).toEqual(Object.keys(GUARDS).sort());
});
