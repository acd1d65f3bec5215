import { setTimeout as sleep } from 'node:timers/promises';
import { book, type Ledger, type Order } from '../workload.ts';

const MAX_HANDLER_MS = Number(process.env.BENCH_MAX_HANDLER_MS ?? 0);
const BULK_CALL_MS = 5;

export const ledger: Ledger = new Map();

/** The bizId decides how long it waits, so that the sides wait alike. */
function bookOrder(bizId: string, order: Order): Promise<void> | void {
  const ms = MAX_HANDLER_MS && parseInt(bizId.slice(0, 6), 16) % (MAX_HANDLER_MS + 1);
  return ms ? sleep(ms).then(() => book(ledger, bizId, order)) : book(ledger, bizId, order);
}

/** Every side's handler. */
export let handleOrder = bookOrder;

/** Gives the handler a second step, for a consumer that is otherwise the same. */
export function afterEachOrder(step: (bizId: string, order: Order) => Promise<unknown>): void {
  handleOrder = async (bizId, order) => {
    await bookOrder(bizId, order);
    await step(bizId, order);
  };
}

/** The bulk call of both sides. */
export async function handleOrders(orders: readonly { bizId: string; payload: Order }[]): Promise<void> {
  await sleep(BULK_CALL_MS);
  for (const { bizId, payload } of orders) book(ledger, bizId, payload);
}
