// What millrace's own statements share.
import { systemClock } from '../adapters/system-clock.ts';
import { withinTime } from '../inbox/access.ts';
import type { OutgoingRecord } from '../ports/log.ts';
import { readBody, writeBody } from '../publish/record-body.ts';
import type { Driver, Query, Session } from './driver.ts';
import { codesOf, UNDEFINED_TABLE } from './errors.ts';
import { missingTable } from './schema.ts';

export const timeAt = (ms: string): string => `to_timestamp(${ms} / 1000.0)`;
export const msOf = (time: string): string => `round(extract(epoch FROM ${time}) * 1000)`;

/** For the error of one of millrace's statements on that table. */
export const explained = (table: string, error: unknown): unknown =>
  codesOf(error).includes(UNDEFINED_TABLE) ? missingTable(table, error) : error;

/** Runs a statement on a table with its parameters as JSON, and gives each row's column `text`. */
export const runOn =
  (table: string) =>
  async (query: Query, text: string, ...values: unknown[]): Promise<string[]> => {
    const json = values.map((value) => JSON.stringify(value));
    try {
      return (await query(text, json)).map((row) => (row as { text: string }).text);
    } catch (error) {
      throw explained(table, error);
    }
  };

/** One in which no handler runs. It rejects in time even if the database never answers. */
export function ownTransaction<Result>(
  driver: Driver<unknown>,
  timeoutMs: number,
  work: (session: Session<unknown>) => Promise<Result>,
): Promise<Result> {
  return withinTime(systemClock, timeoutMs, (limits) => driver.transaction(limits, work));
}

/** A record as it goes through JSON. */
export const recordToText = (record: OutgoingRecord): string =>
  Buffer.concat(writeBody(record)).toString('base64');
export const recordFromText = (text: string): OutgoingRecord => readBody([Buffer.from(text, 'base64')]);
