import { printJson, printTable } from '../../src/cli/output.ts';
import { disagreements } from './audit.ts';
import { EXAMPLES } from './evidence.ts';
import type { Outcome } from './trial.ts';
import { VIOLATIONS, type Violation } from './verdict.ts';

export interface Findings extends Outcome {
  readonly name: string;
  /** What the run did to the consumer, by a name for people. */
  readonly figures: Readonly<Record<string, number>>;
  /** Checks of this run's own, each with what failed it. */
  readonly checks?: Readonly<Record<string, readonly string[]>>;
}

/** Prints a column for each consumer, and gives examples of each violation. */
export function report(findings: readonly Findings[], json = false): string[] {
  const columns = findings.map(columnOf);
  const examples = columns.flatMap((column) => column.examples);
  if (json) {
    const consumers = Object.fromEntries(columns.map(({ name, figures }) => [name, figures]));
    printJson({ consumers, examples, passed: examples.length === 0 });
    return examples;
  }
  const titles = new Set(columns.flatMap(({ figures }) => Object.keys(figures)));
  printTable(
    ['', ...columns.map(({ name }) => name)],
    Array.from(titles, (title) => [title, ...columns.map(({ figures }) => figures[title])]),
  );
  return examples;
}

function columnOf({ name, figures, history, verdict, audit, checks }: Findings): {
  name: string;
  figures: Record<string, number>;
  examples: string[];
} {
  const all = Object.entries({
    ...Object.fromEntries(
      Object.entries(VIOLATIONS).map(([kind, title]) => [title, verdict.violations[kind as Violation]]),
    ),
    'disagreements of millrace audit': disagreements(audit, verdict),
    ...checks,
  });
  return {
    name,
    figures: {
      acknowledged: history.acknowledged.length,
      'failed calls': history.effects.filter(({ event }) => event === 'fail').length,
      ...figures,
      'took effect': verdict.tookEffect,
      'dead-lettered': verdict.deadLettered,
      ...Object.fromEntries(all.map(([title, found]) => [title, found.length])),
    },
    examples: all.flatMap(([title, found]) =>
      found.slice(0, EXAMPLES).map((text) => `${name}: ${title}: ${text}`),
    ),
  };
}
