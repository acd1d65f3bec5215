import type { Row } from './runs.ts';
import { times } from './tables.ts';

const WIDTH = 760;
const LEFT = 165;
const RIGHT = WIDTH - 135;
const TOP = 62;
const ROW = 24;

// It paints its own background, as a page's theme may differ from the system's.
const STYLE = `
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.back { fill: #fff } .grid { stroke: #d0d7de } .target { stroke: #1f2328 }
.met { fill: #0969da } .missed { fill: #bc4c00 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 }
  .back { fill: #0d1117 } .grid { stroke: #3d444d } .target { stroke: #e6edf3 }
  .met { fill: #58a6ff } .missed { fill: #f0883e }
}`;

/** A bar for each benchmark, from its target to its worst run's ratio, on a logarithmic scale. */
export function chart(all: readonly Row[]): string {
  const rows = all.map(({ ratios, target }) => ({ ratio: Math.min(...ratios), target }));
  const doublings = rows.map(({ ratio, target }) => Math.log2(ratio / target.ratio));
  const least = Math.floor(Math.min(-1, ...doublings));
  const most = Math.ceil(Math.max(1, ...doublings));
  const x = (doubling: number): number =>
    Math.round(LEFT + ((doubling - least) / (most - least)) * (RIGHT - LEFT));
  const bottom = TOP + rows.length * ROW;

  const grid = Array.from({ length: most - least + 1 }, (_, step) => {
    const at = least + step;
    const label = at === 0 ? 'target' : at < 0 ? `1/${2 ** -at}` : `${2 ** at}×`;
    return (
      `<path class="${at === 0 ? 'target' : 'grid'}" d="M${x(at)} ${TOP - 4}V${bottom}"/>` +
      `<text x="${x(at)}" y="${TOP - 10}" text-anchor="middle">${label}</text>`
    );
  });
  const bars = rows.map(({ ratio, target }, index) => {
    const [y, end] = [TOP + index * ROW, x(doublings[index]!)];
    const box = `x="${Math.min(x(0), end)}" y="${y + 4}" width="${Math.max(2, Math.abs(end - x(0)))}" height="15"`;
    return (
      `<text x="${LEFT - 12}" y="${y + 16}" text-anchor="end">${target.id}</text>` +
      `<rect class="${ratio >= target.ratio ? 'met' : 'missed'}" ${box}/>` +
      `<text x="${RIGHT + 12}" y="${y + 16}">${times(ratio)} of ${target.ratio}x</text>`
    );
  });
  const title = 'The lowest ratio of each benchmark, against its target. Further right is better.';
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" viewBox="0 0 ${WIDTH} ${bottom + 12}" role="img">`,
    `<title>${title}</title><style>${STYLE}</style>`,
    '<rect class="back" width="100%" height="100%" rx="6"/>',
    `<text x="16" y="24">${title}</text>`,
    ...grid,
    ...bars,
    '</svg>\n',
  ].join('\n');
}
