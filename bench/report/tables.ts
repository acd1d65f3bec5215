import { figure } from '../compare.ts';
import type { Pair } from '../sides/side.ts';
import { rowOf, type Measured, type Row } from './runs.ts';

/** A server that is busy for this much of a batch's time sets the limit. */
const LIMITING_SHARE = 0.7;

/** Rounded down, so that a miss never reads as its target. */
export function times(ratio: number): string {
  const steps = ratio < 10 ? 100 : 10;
  return `${Math.floor(ratio * steps + 1e-9) / steps}x`;
}

/** Each run's ratio, and the target. */
function verdict({ ratios, target }: Row): string[] {
  const isMet = ratios.every((ratio) => ratio >= target.ratio);
  return [ratios.map(times).join(', '), isMet ? `${target.ratio}x` : `${target.ratio}x, **missed**`];
}

export function table(head: readonly string[], rows: readonly string[][]): string {
  const line = (cells: readonly string[]): string => `| ${cells.join(' | ')} |`;
  return [line(head), `|${'---|'.repeat(head.length)}`, ...rows.map(line)].join('\n');
}

export function resultsTable(rows: readonly Row[]): string {
  return table(
    ['Benchmark', 'Work', 'Unit', 'millrace', 'Peer', 'Ratio in each run', 'Target'],
    rows.map((row) => [
      `\`${row.target.id}\``,
      row.target.work,
      row.unit,
      figure(row.ours),
      figure(row.peer),
      ...verdict(row),
    ]),
  );
}

/** The benchmarks that the manual shows: the work, and what millrace is compared with. */
const HEADLINES = [
  ['consume-1', 'Batches of 1', 'Powertools'],
  ['consume-10', 'Batches of 10', 'Powertools'],
  ['consume-100', 'Batches of 100', 'Powertools'],
  ['consume-500', 'Batches of 500', 'Powertools'],
  ['consume-position', 'The same, by position', 'Powertools'],
  ['consume-publish', 'Handlers that publish', 'Powertools, kafkajs'],
  ['cold-start', 'Cold start, 100 records', 'Powertools'],
  ['cold-start-1', 'Cold start, 1 record', 'Powertools'],
  ['postgres-message', 'SQL for each message', 'Hand-written `pg`'],
  ['postgres-bulk', 'SQL for each batch', 'Hand-written `pg`'],
  ['consume-batch', '`handleBatch`', 'A bare loop'],
  ['publish', 'Publishing', 'kafkajs'],
] as const;

/** How busy MiniStack was and the ratio on dynoxide, if MiniStack sets millrace's limit. */
function serverLimit({ details: { serverCpuMsPerBatch, msPerBatch }, onDynoxide }: Row): string {
  if (!serverCpuMsPerBatch || !msPerBatch || serverCpuMsPerBatch.ours < LIMITING_SHARE * msPerBatch.ours)
    return '';
  const busy = `Busy ${Math.round(serverCpuMsPerBatch.ours)} of ${Math.round(msPerBatch.ours)} ms`;
  return onDynoxide ? `${busy}; ${times(onDynoxide.ratio)} on dynoxide` : busy;
}

export function headlineTable(rows: readonly Row[]): string {
  const lines = HEADLINES.flatMap(([id, work, peerName]) => {
    const row = rowOf(rows, id);
    return row
      ? [[work, `${figure(row.ours)} ${row.unit}`, peerName, ...verdict(row), serverLimit(row)]]
      : [];
  });
  return table(
    ['Work', 'millrace', 'Against', 'Ratio in each run', 'Target', 'Server, if it is the limit'],
    lines,
  );
}

const both = (pair?: Pair<number>): string => (pair ? `${figure(pair.ours)} / ${figure(pair.peer)}` : '');

export function serversTable(rows: readonly Row[]): string {
  const line = (id: string, result: Measured | undefined): string[][] => {
    if (!result?.details.msPerBatch) return [];
    const { msPerBatch, cpuMsPerBatch, serverCpuMsPerBatch } = result.details;
    const spent = [msPerBatch, cpuMsPerBatch, serverCpuMsPerBatch].map(both);
    return [[`\`${id}\``, result.conditions.server, ...spent, times(result.ratio)]];
  };
  return table(
    ['Benchmark', 'Server', 'Elapsed', "Function's CPU", "Server's CPU", 'Ratio'],
    rows
      .filter(({ target }) => target.usesDynamoDb)
      .flatMap((row) => [row, row.onDynoxide].flatMap((result) => line(row.target.id, result))),
  );
}

const VARIANTS = [
  ['consume-position', 'writeUnitsPerRecord', 'Write units a record, of which the target is at most 0.025'],
  ['postgres-message', 'writeUnitsPerRecord', 'The same'],
  ['consume-duplicates', 'warmRecordsPerSecond', 'To a warm process, records/s'],
  ['cold-start', 'loadMs', 'Loading the bundle alone, ms'],
  ['overhead', 'recordsPerSecondAt100', 'Batches of 100, records/s'],
  ['key-parallel', 'recordsPerSecondWithDynamoDb', 'With claims in DynamoDB, records/s'],
  ['priority', 'medianDelayMs', 'Median delay, ms'],
] as const;

export function variantsTable(rows: readonly Row[]): string {
  const lines = VARIANTS.flatMap(([id, detail, label]) => {
    const pair = rowOf(rows, id)?.details[detail];
    return pair ? [[`\`${id}\``, label, figure(pair.ours), figure(pair.peer)]] : [];
  });
  return table(['Benchmark', 'Variant', 'millrace', 'Peer'], lines);
}
