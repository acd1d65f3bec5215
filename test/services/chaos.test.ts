import { expect, it, onTestFinished } from 'vitest';
import { FAULT_KINDS } from '../../verify/chaos/schedule.ts';
import { jsonLines, start } from '../support/cli.ts';
import { describeWithPostgres } from '../support/services.ts';

const SHORT_RUN =
  '--messages 4000 --rate 600 --faults 9 --add-partitions --longest-fault 2s --function-timeout 10s';

describeWithPostgres('chaos on three brokers', () => {
  it(
    'loses nothing, keeps order and commits once under every kind of fault',
    { timeout: 300_000 },
    async () => {
      const { child, ended } = start('verify/chaos/main.ts', [
        ...SHORT_RUN.split(' '),
        '--time-limit=280s',
        '--json',
      ]);
      onTestFinished(async () => {
        if (child.kill()) await ended;
      });
      const { code, stdout, stderr } = await ended;

      expect(code, stderr + stdout).toBe(0);
      const sound = {
        acknowledged: 1_000,
        ...Object.fromEntries(FAULT_KINDS.map((kind) => [kind, 1])),
        'add-partition': 0,
        poison: 1,
        lost: 0,
        'order violations': 0,
        'ran while a dead letter held the key': 0,
        'repeated transactional effects': 0,
        'healthy records dead-lettered': 0,
        'disagreements of millrace audit': 0,
      };
      expect(jsonLines(stdout)).toMatchObject([
        {
          consumers: {
            'by-biz-id': { ...sound, 'add-partition': 1 },
            'by-position': sound,
            'in-batches': sound,
            'on-postgres': sound,
          },
        },
      ]);
    },
  );
});
