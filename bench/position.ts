// Dedup by position, with a handler for each record and with one for the batch.
import { faster, type Benchmark, type Result, type Setting } from './compare.ts';
import { AT_500, time, type Case } from './consume.ts';
import type { FunctionName } from './container.ts';
import { batchOf, metered, throughput, timeDetails, usageDetails } from './samples.ts';
import type { Pair } from './sides/side.ts';

/** A batch costs more where it crosses from one block to the next, so one alone says little. */
const COUNTED_BATCHES = 8;

type ByPosition = Case & Required<Pick<Case, 'functions' | 'nextOffsets'>>;

export const caseOf = (id: string, functions: Pair<FunctionName>): ByPosition => ({
  ...AT_500,
  id,
  functions,
  nextOffsets: { ours: new Map(), peer: new Map() },
});

async function usageByPosition(
  setting: Setting,
  { id, records, functions, nextOffsets }: ByPosition,
): Promise<Result['details']> {
  const usage = await metered(setting, functions, async (side, container, meter) => {
    const invoke = (name: string): Promise<unknown> =>
      container.invoke(batchOf(setting, `${id} ${name}`, { records, nextOffsets: nextOffsets[side] }));
    // A process's first batch also reads the live settings.
    await invoke('before counting');
    return meter.measure(async () => {
      for (let batch = 0; batch < COUNTED_BATCHES; batch++) await invoke(`counted ${batch}`);
    });
  });
  return usageDetails(usage, COUNTED_BATCHES * records);
}

export async function timeAndCount(setting: Setting, which: ByPosition): Promise<Result> {
  const samples = await time(setting, which);
  return faster(throughput(samples, which.records), 'records/s', {
    ...timeDetails(samples),
    ...(await usageByPosition(setting, which)),
  });
}

export const positionBenchmark: Benchmark = {
  id: 'consume-position',
  run: (usual) =>
    timeAndCount(
      { ...usual, env: { ...usual.env, BENCH_PEER_KEY: 'position' } },
      caseOf('consume-position', { ours: 'ours-position', peer: 'peer' }),
    ),
};

export const batchBenchmark: Benchmark = {
  id: 'consume-batch',
  peerName: 'bare loop',
  run: (setting) => timeAndCount(setting, caseOf('consume-batch', { ours: 'ours-batch', peer: 'bulk-loop' })),
};
