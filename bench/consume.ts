// A warm function handles batches of fresh 1 KB records.
import {
  cheaper,
  faster,
  interleave,
  mapPair,
  medianOf,
  roundsOf,
  type Benchmark,
  type Rounds,
  type Setting,
} from './compare.ts';
import { AGAINST_POWERTOOLS, withContainers, type FunctionName } from './container.ts';
import { holdKeys } from './held-keys.ts';
import { withLatency } from './latency.ts';
import {
  batchOf,
  sample,
  through,
  throughput,
  timeDetails,
  usageDetails,
  usageOf,
  type Sample,
} from './samples.ts';
import type { Pair, SideName } from './sides/side.ts';
import type { Workload } from './workload.ts';

export interface Case {
  readonly id: string;
  readonly records: number;
  readonly keys?: number;
  readonly latencyMs?: number;
  /** Other keys, which dead letters hold meanwhile. The peer has no such thing. */
  readonly heldKeys?: number;
  readonly rounds: Rounds;
  /** @default AGAINST_POWERTOOLS */
  readonly functions?: Pair<FunctionName>;
  /** Where dedup goes by position, each batch must follow the last. */
  readonly nextOffsets?: Pair<Workload['nextOffsets']>;
  /** Told of each batch that a side gets, in turn. */
  readonly onBatch?: (side: SideName, batch: Workload) => void;
}

export const AT_500: Case = { id: 'consume-500', records: 500, rounds: { quick: 21, full: 21 } };
const CASES: readonly Case[] = [
  { id: 'consume-100', records: 100, rounds: { quick: 9, full: 31 } },
  AT_500,
  { id: 'consume-3000', records: 3000, rounds: { quick: 1, full: 3 } },
  { id: 'consume-10', records: 10, rounds: { quick: 101, full: 301 } },
  { id: 'consume-1', records: 1, rounds: { quick: 151, full: 601 } },
  { id: 'consume-latency', records: 500, latencyMs: 5, rounds: { quick: 3, full: 7 } },
  { id: 'consume-hot-key', records: 500, keys: 1, latencyMs: 5, rounds: { quick: 1, full: 3 } },
  { ...AT_500, id: 'consume-held', heldKeys: 100 },
];

/** V8 compiles a path after so many calls, and millrace makes few requests: it needs thousands of records. */
const WARM_UP_RECORDS = 10_000;
const MAX_WARM_UPS: Rounds = { quick: 100, full: 200 };

export async function time(setting: Setting, which: Case): Promise<Pair<Sample[]>> {
  const { id, records, keys, latencyMs = 0, heldKeys, rounds, functions = AGAINST_POWERTOOLS } = which;
  const batchFor = (side: SideName, name: string, shape: Omit<Workload, 'seed'>): Workload => {
    const batch = batchOf(setting, `${id} ${name}`, { ...shape, nextOffsets: which.nextOffsets?.[side] });
    which.onBatch?.(side, batch);
    return batch;
  };
  if (heldKeys) await holdKeys(setting.env.MILLRACE_TABLE!, heldKeys);
  // Small batches of many keys warm the same code in less time.
  const warmUp = { records: Math.min(records, 100) };
  const warmUps = Math.min(WARM_UP_RECORDS / warmUp.records, roundsOf(setting, MAX_WARM_UPS));
  return withLatency(setting.server.endpoint, latencyMs, (endpoint) =>
    withContainers(functions, through(setting, endpoint), async (containers) => {
      await interleave(warmUps, (side, round) =>
        containers[side].invoke(batchFor(side, `warm-up ${round}`, warmUp)),
      );
      return interleave(roundsOf(setting, rounds), (side, round) =>
        sample(setting, containers[side], batchFor(side, `${round}`, { records, keys })),
      );
    }),
  );
}

const taken = new Map<Case, Promise<Pair<Sample[]>>>();

function samplesOf(setting: Setting, which: Case): Promise<Pair<Sample[]>> {
  if (!taken.has(which)) taken.set(which, time(setting, which));
  return taken.get(which)!;
}

export const consumeBenchmarks: readonly Benchmark[] = CASES.map((which) => ({
  id: which.id,
  async run(setting) {
    const samples = await samplesOf(setting, which);
    return faster(throughput(samples, which.records), 'records/s', timeDetails(samples));
  },
}));

export const cpuBenchmark: Benchmark = {
  id: 'consume-cpu',
  run: async (setting) =>
    cheaper(
      medianOf(await samplesOf(setting, AT_500), ({ cpuMs }) => cpuMs),
      'CPU ms/batch',
    ),
};

/** The result is that of the batch size at which millrace does worst. */
export const writeUnitsBenchmark: Benchmark = {
  id: 'write-units',
  async run(setting) {
    const details = {};
    const results = [];
    for (const records of setting.quick ? [100, 500] : [100, 500, 3000]) {
      // A process's first batch also reads the live settings, and looks for a redelivery.
      const before = batchOf(setting, `before counting ${records}`, { records: 1 });
      const usage = await usageOf(setting, batchOf(setting, `counted ${records}`, { records }), before);
      Object.assign(details, usageDetails(usage, records, `At${records}`));
      const units = mapPair(usage, ({ writeUnits }) => writeUnits / records);
      results.push(cheaper(units, 'write units/record', details));
    }
    return results.reduce((worst, result) => (result.ratio < worst.ratio ? result : worst));
  },
};
