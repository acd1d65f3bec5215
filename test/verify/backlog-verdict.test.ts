import { expect, test } from 'vitest';
import { superlinear, type Usage } from '../../verify/backlog/growth.ts';
import { Order, RAN } from '../../verify/backlog/order.ts';

test.each([
  ['in order', '1 0,2 0,1 1', 0],
  ['out of order', '1 1,1 0,2 0', 2],
  ['with the last one lost', '1 0,2 0', 1],
  ['with a repeat in place of a lost one', '1 0,2 0,2 0', 1],
])('three payments that ran %s', (_, ran, faults) => {
  const order = new Order();
  for (const line of ['a log line', ...ran.split(',').map((each) => RAN + each)]) order.read(line);
  expect(order.faults(3)).toHaveLength(faults);
});

test('growth that is faster than the records, or that was not measured, is a fault', () => {
  const small: Usage = {
    seconds: 1,
    'CPU s': 1,
    'server CPU s': 1,
    'peak MB': 1,
    requests: 1,
    'MB moved': 1,
  };
  expect(superlinear(small, { ...small, requests: 10, 'MB moved': 12 }, 10)).toEqual(['MB moved']);
  expect(superlinear({ ...small, requests: 0 }, { ...small, requests: 0 }, 10)).toEqual(['requests']);
});
