import { PRICES } from '../../src/operate/capacity/prices.ts';
import { figure, mapPair, type Result, type Results } from '../compare.ts';
import type { Pair } from '../sides/side.ts';
import { TARGETS, type Target } from '../targets.ts';

/** The constructs' default. */
const FUNCTION_GIB = 0.5;

export interface Row extends Result {
  readonly target: Target;
}

export const rowsOf = (results: Results): Row[] =>
  TARGETS.flatMap((target) => (results[target.id] ? { ...results[target.id]!, target } : []));

/** Rounded down, so that a miss never reads as its target. */
export function times(ratio: number): string {
  const steps = ratio < 10 ? 100 : 10;
  return `${Math.floor(ratio * steps + 1e-9) / steps}x`;
}

const verdict = ({ ratio, target }: Row): string =>
  ratio >= target.ratio ? `${target.ratio}x` : `${target.ratio}x, **missed**`;

function table(head: readonly string[], rows: readonly string[][]): string {
  const line = (cells: readonly string[]): string => `| ${cells.join(' | ')} |`;
  return [line(head), `|${'---|'.repeat(head.length)}`, ...rows.map(line)].join('\n');
}

export function conditionsOf(results: Results): string {
  const sentences = Object.values(results).map(
    ({ conditions: { hardware, node, server, seed, quick } }) =>
      `Measured on ${hardware}, with Node ${node}, ${server} and seed ${seed}${quick ? ', in a quick run' : ''}.`,
  );
  return [...new Set(sentences)].join('\n');
}

export function resultsTable(results: Results): string {
  return table(
    ['Benchmark', 'Work', 'Unit', 'millrace', 'Peer', 'Ratio', 'Target'],
    rowsOf(results).map((row) => [
      `\`${row.target.id}\``,
      row.target.work,
      row.unit,
      figure(row.ours),
      figure(row.peer),
      times(row.ratio),
      verdict(row),
    ]),
  );
}

/** The benchmarks that the manual shows: the work, and what millrace is compared with. */
const HEADLINES = [
  ['consume-100', 'Batches of 100', 'Powertools'],
  ['consume-500', 'Batches of 500', 'Powertools'],
  ['consume-position', 'The same, with dedup by position', 'Powertools'],
  ['consume-1', 'One record at a time', 'Powertools'],
  ['cold-start', 'A cold start and its first batch', 'Powertools'],
  ['postgres-message', 'A SQL transaction for each message', 'Hand-written `pg`'],
  ['postgres-bulk', 'One SQL transaction for a batch', 'Hand-written `pg`'],
  ['consume-batch', 'One bulk call for a batch', 'A loop with no dedup or schema'],
  ['publish', 'Publishing single messages', 'kafkajs'],
] as const;

export function headlineTable(results: Results): string {
  const rows = HEADLINES.flatMap(([id, work, peerName]) => {
    if (!results[id]) return [];
    const { ours, peer, unit, ratio } = results[id];
    return [[work, `${figure(ours)} ${unit}`, peerName, figure(peer), times(ratio)]];
  });
  return table(['Work', 'millrace', 'Compared with', 'Its result', 'Ratio'], rows);
}

const both = (pair?: Pair<number>): string => (pair ? `${figure(pair.ours)} / ${figure(pair.peer)}` : '');

export function serversTable(runs: readonly Results[]): string {
  const rows = TARGETS.filter(({ usesDynamoDb }) => usesDynamoDb).flatMap(({ id }) =>
    runs.flatMap(({ [id]: result }) => {
      if (!result?.details.msPerBatch) return [];
      const { msPerBatch, cpuMsPerBatch, serverCpuMsPerBatch } = result.details;
      const spent = [msPerBatch, cpuMsPerBatch, serverCpuMsPerBatch].map(both);
      return [[`\`${id}\``, result.conditions.server, ...spent, times(result.ratio)]];
    }),
  );
  return table(['Benchmark', 'Server', 'Elapsed', "Function's CPU", "Server's CPU", 'Ratio'], rows);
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

export function variantsTable(results: Results): string {
  const rows = VARIANTS.flatMap(([id, detail, label]) => {
    const pair = results[id]?.details[detail];
    return pair ? [[`\`${id}\``, label, figure(pair.ours), figure(pair.peer)]] : [];
  });
  return table(['Benchmark', 'Variant', 'millrace', 'Peer'], rows);
}

/** Dollars for a million fresh messages. */
export function costTable(results: Results): string {
  const rows = [100, 500].flatMap((size) => {
    const speed = results[`consume-${size}`];
    const writes = results['write-units']?.details[`writeUnitsPerRecordAt${size}`];
    const reads = results['write-units']?.details[`readUnitsPerRecordAt${size}`];
    if (!speed || !writes || !reads) return [];
    const gibSeconds = mapPair(speed, (perSecond) => (1e6 / perSecond) * FUNCTION_GIB);
    return (['ours', 'peer'] as const).map((side) => {
      const parts = [
        writes[side] * PRICES.tableMillionWrites,
        reads[side] * PRICES.tableMillionReads,
        gibSeconds[side] * PRICES.lambdaGiBSecond,
        PRICES.lambdaMillionRequests / size,
      ];
      const dollars = [...parts, parts.reduce((sum, part) => sum + part)].map(
        (cost) => `$${cost.toFixed(4)}`,
      );
      return [`${size}`, side === 'ours' ? 'millrace' : 'Powertools', ...dollars];
    });
  });
  const prices =
    `US East list prices: $${PRICES.tableMillionWrites} a million write units, $${PRICES.tableMillionReads} a million ` +
    `read units, $${PRICES.lambdaGiBSecond} a GB-second on arm64\nand $${PRICES.lambdaMillionRequests.toFixed(2)} ` +
    `a million invocations. The function has ${FUNCTION_GIB * 1024} MB.`;
  const head = ['Batch', 'Side', 'Write units', 'Read units', 'GB-seconds', 'Invocations', 'Total'];
  return `${table(head, rows)}\n\n${prices}`;
}
