import { Argument, Command } from 'commander';
import { parseCount, parseWhole } from '../../src/cli/arguments.ts';
import { GUARDS } from './guards.ts';
import { switching } from './removal.ts';
import { bundleSimulation, runSeeds } from './runner.ts';
import type { Failure } from './trial.ts';

const program = new Command('simulate:guards')
  .description('remove each guard of the protocol in turn, and require the simulation to notice')
  .addArgument(new Argument('[guard...]', 'remove only these').choices(Object.keys(GUARDS)))
  .option('--seed <n>', 'the first seed to try', parseWhole, 1)
  .option('--runs <n>', 'the most seeds to try', parseCount, 100_000)
  .option('--jobs <n>', 'threads (default: one a core)', parseCount)
  .option('--history', 'print each failing history', false)
  .parse();
const { seed, runs, jobs, history } = program.opts<{
  seed: number;
  runs: number;
  jobs?: number;
  history: boolean;
}>();
const guards = program.args.length > 0 ? program.args : Object.keys(GUARDS);

function onNoticed(name: string, failure: Failure): void {
  if (history) console.log(`${failure.account}\n\n${failure.what}`);
  console.log(`${name.padEnd(26)} seed ${failure.seed} breaks "${failure.promise}"`);
}

const bundle = await bundleSimulation([switching(GUARDS)]);
const found = await runSeeds(bundle, { first: seed, runs, guards }, { jobs, onNoticed });
const missed = guards.filter((name) => !found.noticed[name]);
for (const name of missed) console.log(`${name.padEnd(26)} NOT NOTICED in ${found.runs} runs`);
for (const failure of found.failures) console.log(`Seed ${failure.seed} fails with every guard in place.`);
console.log(`The simulation noticed ${guards.length - missed.length} of ${guards.length} removals.`);
if (missed.length > 0 || found.failures.length > 0) process.exitCode = 1;
