import { cheaper, interleave, medianOf, roundsOf, type Benchmark, type Setting } from './compare.ts';
import { withContainer } from './container.ts';
import { batchOf, sample, timeDetails, type Sample } from './samples.ts';
import { handler } from './sides/ours.ts';
import type { Pair } from './sides/side.ts';

function firstBatches(setting: Setting, records: number): Promise<Pair<Sample[]>> {
  return interleave(roundsOf(setting, { quick: 5, full: 11 }), (side, round) =>
    withContainer(side, setting.env, (container) =>
      sample(setting, container, batchOf(setting, `cold ${records} ${round}`, { records })),
    ),
  );
}

const total = ({ loadMs, wallMs }: Sample): number => loadMs + wallMs;

/** A new process for each sample: from the bundle's load to the end of its first batch. */
const benchmark = (id: string, records: number): Benchmark => ({
  id,
  async run(setting) {
    const samples = await firstBatches(setting, records);
    return cheaper(medianOf(samples, total), 'ms', {
      loadMs: medianOf(samples, ({ loadMs }) => loadMs),
      ...timeDetails(samples),
    });
  },
});

export const coldStartBenchmarks: readonly Benchmark[] = [
  benchmark('cold-start', handler.definition.batchSize),
  benchmark('cold-start-1', 1),
];
