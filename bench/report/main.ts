import { readFileSync, writeFileSync } from 'node:fs';
import { basename } from 'node:path';
import { Command } from 'commander';
import { describeError } from '../../src/errors.ts';
import { TARGETS } from '../targets.ts';
import { chart } from './chart.ts';
import { costTable, PRICE_LIST } from './cost.ts';
import { conditionsOf, readRun, rowOf, rowsOf } from './runs.ts';
import { headlineTable, resultsTable, serversTable, variantsTable } from './tables.ts';

const SUMMARY = 'docs/performance.md';
const DETAILS = 'bench/README.md';
const CHART = 'bench/results.svg';

function rewrite(file: string, regions: Record<string, readonly string[]>): void {
  let page = readFileSync(file, 'utf8');
  for (const [marker, paragraphs] of Object.entries(regions)) {
    const region = new RegExp(`(<!-- ${marker} -->)[^]*(<!-- /${marker} -->)`);
    if (!region.test(page)) throw new Error(`${file} lacks <!-- ${marker} --> and <!-- /${marker} -->.`);
    page = page.replace(region, (_, open, close) =>
      [open, ...paragraphs.filter(Boolean), close].join('\n\n'),
    );
  }
  writeFileSync(file, page);
}

function write(files: readonly string[]): void {
  const runs = files.map(readRun);
  const rows = rowsOf(runs);
  if (rows.length === 0) throw new Error('These files hold no run on MiniStack, which the targets are for.');
  const missing = TARGETS.filter(({ id }) => !rowOf(rows, id)).map(({ id }) => `\`${id}\``);
  const gaps = missing.length > 0 ? `Not measured: ${missing.join(', ')}.` : '';

  const image = `![Each benchmark's ratio against its target](${basename(CHART)})`;
  rewrite(SUMMARY, {
    results: [headlineTable(rows)],
    cost: [costTable(rows)],
    conditions: [conditionsOf(runs), PRICE_LIST],
  });
  rewrite(DETAILS, {
    results: [conditionsOf(runs), resultsTable(rows), gaps, image, variantsTable(rows)],
    servers: [serversTable(rows)],
  });
  writeFileSync(CHART, chart(rows));
  console.log(`Wrote ${SUMMARY}, ${DETAILS} and ${CHART}. ${gaps}`);
}

const program = new Command('bench:report')
  .description(`write the results into ${SUMMARY} and ${DETAILS}`)
  .argument('<file...>', 'what `npm run bench -- --json` wrote, one file for each run')
  .parse();
try {
  write(program.args);
} catch (error) {
  program.error(describeError(error));
}
