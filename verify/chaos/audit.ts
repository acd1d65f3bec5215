import { millrace, type CommandTarget } from './command.ts';
import type { Verdict } from './verdict.ts';

export interface Audit {
  readonly passed: boolean;
  readonly counts: Readonly<Record<string, number>>;
}

/** Runs `millrace audit` over all of a consumer's records. */
export async function runAudit(target: CommandTarget, group: string): Promise<Audit> {
  const output = await millrace(target, 'audit', group, '--json');
  const summary = output.split('\n').find((line) => line.includes('"summary"'));
  if (!summary) throw new Error(`millrace audit gave no summary.\n${output}`);
  const { passed, counts } = JSON.parse(summary) as Audit;
  return { passed, counts };
}

/** Where the audit, which reads claims and offsets, differs from the verdict. */
export function disagreements({ passed, counts }: Audit, verdict: Verdict): string[] {
  const { done = 0, 'dead-lettered': dead = 0, duplicate: _, ...open } = counts;
  const { tookEffect, deadLettered } = verdict;
  return [
    ...(passed ? [] : ['it did not pass']),
    ...Object.entries(open).flatMap(([outcome, count]) =>
      count > 0 ? `${count} records are ${outcome}` : [],
    ),
    ...(done === tookEffect ? [] : [`${done} are done, but ${tookEffect} took effect`]),
    // It counts records, and a message that was sent again has several.
    ...(dead < deadLettered ? [`${dead} are dead-lettered, but ${deadLettered} have a letter`] : []),
  ];
}
