// The inbox's statements. Parameters and results are JSON text, which every driver and pooler passes unchanged.
import type { Inbox, InboxRow, InboxTransaction, Unsent } from '../ports/commit.ts';
import type { Driver, Session } from './driver.ts';
import { classify } from './errors.ts';
import { insertRows } from './inbox-insert.ts';
import { msOf, recordFromText, recordToText, runOn, timeAt } from './statements.ts';

const run = runOn('millrace_inbox');

const READ = `SELECT json_build_object('key', replace(key::text, '-', ''), 'group', consumer_group, 'bizId', biz_id,
  'fingerprint', fingerprint, 'origin', origin, 'stamp', kafka_timestamp, 'handledAt', ${msOf('handled_at')},
  'expiresAt', ${msOf('expires_at')}, 'unsent', unsent)::text AS text
  FROM millrace_inbox WHERE key = ANY (ARRAY(SELECT json_array_elements_text($1::text::json)::uuid))`;

const REMOVE = `DELETE FROM millrace_inbox AS stored
  USING json_to_recordset($1::text::json) AS seen (key uuid, "handledAt" bigint)
  WHERE stored.key = seen.key AND ${msOf('stored.handled_at')} = seen."handledAt"`;

const SET_UNSENT = `UPDATE millrace_inbox AS stored SET unsent = given.value
  FROM json_each_text($1::text::json) AS given WHERE stored.key = given.key::uuid`;

const REMOVE_EXPIRED = `DELETE FROM millrace_inbox WHERE key = ANY (ARRAY(
  SELECT key FROM millrace_inbox WHERE consumer_group = $3::text::json #>> '{}' AND expires_at <= ${timeAt('$1::text::float8')}
  ORDER BY expires_at LIMIT $2::text::int FOR UPDATE SKIP LOCKED)) RETURNING '' AS text`;

export function inboxOn<Tx>(driver: Driver<Tx>): Inbox<Tx> {
  return {
    concurrency: driver.concurrency,
    transaction: (limits, work) =>
      driver
        .transaction(limits, (session) => work(inboxIn(session)))
        .catch((error: unknown) => Promise.reject(classify(error))),
  };
}

function inboxIn<Tx>(session: Session<Tx>): InboxTransaction<Tx> {
  const { tx, query, takeBack } = session;
  return {
    tx,
    takeBack,
    insert: (rows) => insertRows(session, rows),
    read: async (keys) => (await run(query, READ, keys)).map(readRow),
    remove: async (rows) => {
      await run(
        query,
        REMOVE,
        rows.map(({ key, handledAt }) => ({ key, handledAt })),
      );
    },
    setUnsent: async (byKey) => {
      await run(
        query,
        SET_UNSENT,
        Object.fromEntries([...byKey].map(([key, all]) => [key, writeUnsent(all)])),
      );
    },
    removeExpired: async (group, time, limit) =>
      (await run(query, REMOVE_EXPIRED, time, limit, group)).length,
  };
}

function readRow(text: string): InboxRow {
  const row = JSON.parse(text) as Omit<InboxRow, 'unsent'> & { unsent: string | null };
  const stored = JSON.parse(row.unsent ?? '[]') as (Omit<Unsent, 'record'> & { body: string })[];
  const unsent = stored.map(({ body, ...rest }) => ({
    ...rest,
    record: recordFromText(body),
  }));
  return { ...row, unsent };
}

function writeUnsent(messages: readonly Unsent[]): string | null {
  if (messages.length === 0) return null;
  return JSON.stringify(
    messages.map(({ id, dueAt, topic, isDelayed, record }) => {
      return { id, dueAt, topic, isDelayed, body: recordToText(record) };
    }),
  );
}
