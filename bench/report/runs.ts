import { readFileSync } from 'node:fs';
import type { Results } from '../compare.ts';
import { TARGETS, type Target } from '../targets.ts';

export type Measured = Results[string];

/** One benchmark over all the runs. Its own figures are those of the run with the median ratio. */
export interface Row extends Measured {
  readonly target: Target;
  /** Of each run on MiniStack, in the order of the files. */
  readonly ratios: readonly number[];
  readonly onDynoxide: Measured | undefined;
}

export function readRun(file: string): Results {
  const results = JSON.parse(readFileSync(file, 'utf8')) as Results;
  const stray = Object.entries(results).find(([, result]) => !result?.conditions || !(result.ratio > 0));
  if (stray) throw new Error(`"${stray[0]}" in ${file} is not a result of npm run bench.`);
  return results;
}

const isOnDynoxide = ({ conditions }: Measured): boolean => conditions.server.startsWith('dynoxide');

/** Of two in the middle, the worse. */
const medianRun = (runs: readonly Measured[]): Measured | undefined =>
  runs.toSorted((a, b) => a.ratio - b.ratio)[(runs.length - 1) >> 1];

export function rowsOf(runs: readonly Results[]): Row[] {
  return TARGETS.flatMap((target) => {
    const all = runs.flatMap((run) => run[target.id] ?? []);
    const usual = all.filter((result) => !isOnDynoxide(result));
    const median = medianRun(usual);
    const ratios = usual.map(({ ratio }) => ratio);
    return median ? [{ ...median, target, ratios, onDynoxide: medianRun(all.filter(isOnDynoxide)) }] : [];
  });
}

export const rowOf = (rows: readonly Row[], id: string): Row | undefined =>
  rows.find(({ target }) => target.id === id);

/** A sentence for each set of runs that differ only in their seeds. */
export function conditionsOf(runs: readonly Results[]): string {
  const seeds = new Map<string, Set<number>>();
  for (const { conditions } of runs.flatMap((run) => Object.values(run))) {
    const { hardware, node, server, seed, quick } = conditions;
    const how = `${quick ? 'Quick' : 'Full'} runs on ${hardware}, with Node ${node} and ${server}`;
    seeds.set(how, (seeds.get(how) ?? new Set<number>()).add(seed));
  }
  return Array.from(
    seeds,
    ([how, used]) => `${how}: seed${used.size > 1 ? 's' : ''} ${[...used].join(', ')}.`,
  ).join('\n');
}
