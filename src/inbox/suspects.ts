// Tells a record whose statement kills its connection from an outage, which looks the same the first time.
import { brand } from '../brand.ts';
import { messageOf, UnavailableError } from '../errors.ts';

/** After this many lost connections, a record gets calls of its own. */
const LOSSES_TO_ISOLATE = 2;
const LOSSES_TO_BLAME = 5;
/** Twice the largest batch. */
const MAX_SUSPECTS = 20_000;

/** An open transaction's connection has ended, and the server has named no fault of its own. */
export class LostConnectionError extends UnavailableError {
  static {
    brand(this, 'lost-connection');
  }
}

interface Suspect {
  losses: number;
  readonly lastError: string;
  blamedIn?: symbol;
}

/** By inbox key, the records whose transactions lost their connection, though the database had just taken their rows. */
export class Suspects {
  readonly #byKey = new Map<string, Suspect>();

  add(keys: readonly string[], { cause }: LostConnectionError): void {
    const lastError = messageOf(cause);
    for (const key of keys)
      this.#byKey.set(key, { losses: (this.#byKey.get(key)?.losses ?? 0) + 1, lastError });
    for (const oldest of this.#byKey.keys()) {
      if (this.#byKey.size <= MAX_SUSPECTS) break;
      this.#byKey.delete(oldest);
    }
  }

  clear(key: string): void {
    this.#byKey.delete(key);
  }

  /**
   * Throws in place of a call for these records. A real call would not do: it may restart the server, or end in a
   * COMMIT whose result is unknown. A blamed record fails so for the rest of the invocation, and then gets one more call.
   */
  check(keys: readonly string[], invocation: symbol): void {
    const isAlone = keys.length === 1;
    for (const key of keys) {
      const suspect = this.#byKey.get(key);
      if (!suspect) continue;
      if (isAlone && suspect.losses >= LOSSES_TO_BLAME) {
        suspect.losses--;
        suspect.blamedIn = invocation;
      }
      if (isAlone ? suspect.blamedIn === invocation : suspect.losses >= LOSSES_TO_ISOLATE)
        throw new Error(`The transaction keeps losing its connection to the database: ${suspect.lastError}`);
    }
  }
}
