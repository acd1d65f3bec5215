/** What one phase used. Only the server's CPU time is not of the consumer's process. */
export const MEASURES = ['seconds', 'CPU s', 'server CPU s', 'peak MB', 'requests', 'MB moved'] as const;

export type Usage = Readonly<Record<(typeof MEASURES)[number], number>>;

/** Times are left out, as they depend on what else the machine does. */
const JUDGED = ['peak MB', 'requests', 'MB moved'] as const;
const TOLERANCE = 1.1;

/** The measures that grew clearly faster than the records, which grew by `factor`. One that reads 0 is among them. */
export function superlinear(small: Usage, large: Usage, factor: number): string[] {
  return JUDGED.filter((name) => !(large[name] / small[name] <= factor * TOLERANCE));
}
