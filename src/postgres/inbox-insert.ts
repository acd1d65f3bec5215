// Stores inbox rows. Every message pays for this, so one row and many each have the form that costs the least.
import pg from 'pg';
import type { InboxRow } from '../ports/commit.ts';
import type { Session } from './driver.ts';
import { explained } from './statements.ts';

const INTO = `INSERT INTO millrace_inbox
  (key, biz_id, fingerprint, origin, kafka_timestamp, consumer_group, handled_at, expires_at)`;

/** Parameters are text, which every tool passes unchanged. The answer is one row, as each costs the client a message. */
const INSERT_MANY = `WITH stored AS (${INTO}
  SELECT unnest($1::text::uuid[]), unnest($2::text::text[]), unnest($3::text::text[]), unnest($4::text::text[]),
    unnest($5::text::bigint[]), $6::text, $7::text::timestamptz, $8::text::timestamptz
  ON CONFLICT DO NOTHING RETURNING key)
  SELECT string_agg(encode(uuid_send(key), 'hex'), ',') AS keys FROM stored`;

const QUOTE_OR_BACKSLASH = /['\\]/;

/** Gives the keys of those that were absent. */
export async function insertRows(session: Session<unknown>, rows: readonly InboxRow[]): Promise<string[]> {
  const first = rows[0]!;
  try {
    if (rows.length === 1) return (await session.insert(insertOne(first))) > 0 ? [first.key] : [];
    const [stored] = (await session.query(INSERT_MANY, parametersOf(rows))) as [{ keys: string | null }];
    return stored.keys?.split(',') ?? [];
  } catch (error) {
    throw explained('millrace_inbox', error);
  }
}

/** Without parameters it can be sent together with BEGIN. */
function insertOne(row: InboxRow): string {
  const values = [...OWN_COLUMNS.map((column) => column(row)), ...sharedColumns(row)];
  return `${INTO} VALUES (${values.map(literal).join()}) ON CONFLICT DO NOTHING`;
}

function parametersOf(rows: readonly InboxRow[]): string[] {
  // In one order, so that two batches with the same messages cannot deadlock.
  const sorted = rows.toSorted((a, b) => (a.key < b.key ? -1 : 1));
  return [...OWN_COLUMNS.map((column) => arrayOf(sorted.map(column))), ...sharedColumns(rows[0]!)];
}

const OWN_COLUMNS: readonly ((row: InboxRow) => string)[] = [
  ({ key }) => key,
  // PostgreSQL's text cannot hold a NUL.
  ({ bizId }) => bizId.replaceAll('\0', '\uFFFD'),
  ({ fingerprint }) => fingerprint,
  ({ origin }) => origin,
  ({ stamp }) => String(stamp),
];

const sharedColumns = ({ group, handledAt, expiresAt }: InboxRow): string[] => [
  group,
  new Date(handledAt).toISOString(),
  new Date(expiresAt).toISOString(),
];

/** pg copies a text character by character, even if it has nothing to escape. */
const literal = (text: string): string =>
  QUOTE_OR_BACKSLASH.test(text) ? pg.escapeLiteral(text) : `'${text}'`;

const arrayOf = (texts: readonly string[]): string =>
  `{"${texts.map((text) => text.replace(/["\\]/g, '\\$&')).join('","')}"}`;
