import { Command } from 'commander';
import { parseCount, parseWhole } from '../../src/cli/arguments.ts';
import { bundleSimulation, runSeeds } from './runner.ts';
import type { Failure } from './trial.ts';

const { seed, runs, jobs } = new Command('simulate')
  .description('run millrace under seeded faults in virtual time, and check every promise')
  .option('--seed <n>', "the first run's seed; each further run takes the next", parseWhole, 1)
  .option('--runs <n>', 'how many runs', parseCount, 1_000)
  .option('--jobs <n>', 'threads (default: one a core)', parseCount)
  .parse()
  .opts<{ seed: number; runs: number; jobs?: number }>();

const RUNS_A_LINE = 10_000;
let printed = 0;

function onProgress(done: number): void {
  if (done < printed + RUNS_A_LINE) return;
  printed += RUNS_A_LINE;
  console.error(`${printed} runs in ${Math.round(process.uptime())} s`);
}

const verdictOf = (failure: Failure): string =>
  `Seed ${failure.seed} breaks "${failure.promise}": ${failure.what}.`;

const { tally, failures } = await runSeeds(
  await bundleSimulation(),
  { first: seed, runs },
  { jobs, onProgress, onFailure: (failure) => console.error(verdictOf(failure)) },
);

const [first] = failures;
if (first) {
  console.log(`${first.account}\n`);
  for (const failure of failures.toSorted((a, b) => a.seed - b.seed)) console.log(verdictOf(failure));
  console.log(`${failures.length} of ${runs} runs from seed ${seed} failed.`);
  console.log(`The history above is from: npm run simulate -- --seed ${first.seed} --runs 1`);
  process.exitCode = 1;
} else {
  console.table(tally);
  console.log(`${runs} runs from seed ${seed} kept every promise.`);
}
