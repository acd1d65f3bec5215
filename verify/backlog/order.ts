/** Begins the line that the handler prints for each payment: then come its account and its sequence. */
export const RAN = 'ran: ';
const MAX_FAULTS = 5;

/** An account's payments count up from 0. */
export interface Payment {
  readonly account: number;
  readonly sequence: number;
}

/** Checks the handler's own output: each account's payments ran once, and in order. */
export class Order {
  count = 0;
  readonly #next = new Map<number, number>();
  readonly #faults: string[] = [];

  read(line: string): void {
    if (!line.startsWith(RAN)) return;
    const [account, sequence] = line.slice(RAN.length).split(' ').map(Number) as [number, number];
    const next = this.#next.get(account) ?? 0;
    if (sequence !== next && this.#faults.length < MAX_FAULTS)
      this.#faults.push(`Account ${account} ran payment ${sequence}, when ${next} was next.`);
    this.#next.set(account, sequence + 1);
    this.count++;
  }

  faults(published: number): string[] {
    const miscount = this.count === published ? [] : [`${this.count} payments ran, of ${published}.`];
    return [...this.#faults, ...miscount];
  }
}
