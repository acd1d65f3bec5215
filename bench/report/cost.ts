import { PRICES } from '../../src/operate/capacity/prices.ts';
import { figure } from '../compare.ts';
import type { SideName } from '../sides/side.ts';
import { rowOf, type Row } from './runs.ts';
import { table } from './tables.ts';

/** The constructs' default. */
const FUNCTION_GIB = 0.5;

interface Kind {
  readonly name: string;
  readonly batchSize: number;
  /** The benchmark that times it. */
  readonly timed: string;
  /** The benchmark that counts its units, and how their names end. @default the same */
  readonly counted?: readonly [id: string, suffix: string];
  /** What Powertools is priced by, where the benchmark has another peer. */
  readonly powertools?: Kind;
}

const byBizId = (batchSize: number): Kind => ({
  name: 'By bizId',
  batchSize,
  timed: `consume-${batchSize}`,
  counted: ['write-units', `At${batchSize}`],
});
const BY_POSITION: Kind = { name: 'By position', batchSize: 500, timed: 'consume-position' };
const alsoByPosition = (name: string, timed: string): Kind => ({
  ...BY_POSITION,
  name,
  timed,
  powertools: BY_POSITION,
});
const KINDS = [
  byBizId(100),
  byBizId(500),
  BY_POSITION,
  alsoByPosition('`handleBatch`, by position', 'consume-batch'),
  alsoByPosition('PostgreSQL, a transaction for each message', 'postgres-message'),
  alsoByPosition('PostgreSQL, a transaction for each batch', 'postgres-batch'),
];

/** Of a million messages. */
interface Cost {
  readonly writeUnits: number;
  readonly dynamoDb: number;
  readonly lambda: number;
}

function costOf(rows: readonly Row[], kind: Kind, side: SideName): Cost | undefined {
  const { batchSize, timed, counted: [id, suffix] = [timed, ''] } = kind;
  const perSecond = rowOf(rows, timed)?.[side];
  const [writes, reads] = ['write', 'read'].map(
    (unit) => rowOf(rows, id)?.details[`${unit}UnitsPerRecord${suffix}`]?.[side],
  );
  if (perSecond === undefined || writes === undefined || reads === undefined) return undefined;
  return {
    writeUnits: writes * 1e6,
    dynamoDb: writes * PRICES.tableMillionWrites + reads * PRICES.tableMillionReads,
    lambda:
      (1e6 / perSecond) * FUNCTION_GIB * PRICES.lambdaGiBSecond + PRICES.lambdaMillionRequests / batchSize,
  };
}

const dollars = (cost: number): string => `$${cost.toFixed(4)}`;
const total = ({ dynamoDb, lambda }: Cost): string => dollars(dynamoDb + lambda);

/** Dollars for a million fresh messages. */
export function costTable(rows: readonly Row[]): string {
  const lines = KINDS.map((kind) => {
    const ours = costOf(rows, kind, 'ours');
    const peer = costOf(rows, kind.powertools ?? kind, 'peer');
    const parts = ours
      ? [figure(ours.writeUnits), dollars(ours.dynamoDb), dollars(ours.lambda), `**${total(ours)}**`]
      : ['', '', '', 'Not measured'];
    return [kind.name, `${kind.batchSize}`, ...parts, peer ? total(peer) : 'Not measured'];
  });
  return table(['Consumer', 'Batch', 'Write units', 'DynamoDB', 'Lambda', 'Total', 'Powertools'], lines);
}

export const PRICE_LIST =
  `Prices are those of US East: $${PRICES.tableMillionWrites} a million write units, $${PRICES.tableMillionReads} a million ` +
  `read units, $${PRICES.lambdaGiBSecond} a GB-second on arm64\nand $${PRICES.lambdaMillionRequests.toFixed(2)} ` +
  `a million invocations. The function has ${FUNCTION_GIB * 1024} MB.`;
