// What a failed run leaves behind, so that it can be understood without another.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { millrace, type CommandTarget } from './command.ts';
import type { History } from './history.ts';
import type { Verdict } from './verdict.ts';

/** Of each kind of violation. */
export const EXAMPLES = 5;
/** Each trace reads the whole topic. */
const TRACES = 2;

/** Adds the history to a consumer's logs, and for the first offenders all that is known of them. */
export async function keepEvidence(
  into: string,
  history: History,
  verdict: Verdict,
  target: CommandTarget,
): Promise<void> {
  writeFileSync(join(into, 'history.json'), JSON.stringify({ ...history, effects: undefined }));
  const examples = Object.values(verdict.violations).flatMap((found) => found.slice(0, EXAMPLES));
  if (examples.length === 0) return;
  const offenders = [...new Set(examples.flatMap((text) => text.match(/\bm\d+/g) ?? []))];
  const stories = offenders.map((id) => storyOf(id, history));
  writeFileSync(join(into, 'offenders.txt'), [examples.join('\n'), ...stories].join('\n\n'));
  for (const id of offenders.slice(0, TRACES))
    writeFileSync(join(into, `trace-${id}.txt`), await millrace(target, 'trace', id));
}

function storyOf(id: string, history: History): string {
  const { acknowledged, stored, commits, letters, effects, invocations } = history;
  const facts = Object.entries({ acknowledged, stored, commits, letters }).flatMap(([name, all]) =>
    all.flatMap((fact) => (fact.id === id ? `${name}: ${JSON.stringify(fact)}` : [])),
  );
  const runs = effects.flatMap(({ id: ran, event, partition, offset, invocation }, at) =>
    ran === id
      ? `line ${at + 1}: ${event} at ${partition}/${offset} in invocation ${invocation} ` +
        JSON.stringify(invocations[invocation] ?? {})
      : [],
  );
  return [id, ...facts, ...runs].join('\n  ');
}
