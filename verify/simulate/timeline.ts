import type { Cancel } from '../../src/ports/clock.ts';

export const START = Date.UTC(2030, 0, 1);

/** Node settles all promises between two immediates, and those queued together share a turn of its event loop. */
const TURNS_AT_ONCE = 16;

interface Step {
  readonly at: number;
  action: (() => void) | undefined;
}

/** Virtual time. It takes one step at a time, and lets all that the step has started come to rest. */
export class Timeline {
  now = START;
  /** Latest first. */
  readonly #steps: Step[] = [];

  after(ms: number, action: () => void): Cancel {
    const step: Step = { at: this.now + Math.max(0, Math.ceil(ms)), action };
    this.#steps.splice(this.#steps.findLastIndex(({ at }) => at > step.at) + 1, 0, step);
    return () => (step.action = undefined);
  }

  sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.after(ms, resolve));
  }

  /** True if nothing was left to happen within `ms`. */
  run(ms: number): Promise<boolean> {
    const end = this.now + ms;
    return new Promise((resolve, reject) => {
      let turns = 0;
      let isOver = false;
      const turn = (): void => {
        if (isOver) return;
        try {
          isOver = !this.#step(end);
        } catch (error) {
          isOver = true;
          return reject(error);
        }
        if (isOver) resolve(this.#steps.length === 0);
        else if (--turns === 0) queueTurns();
      };
      const queueTurns = (): void => {
        for (; turns < TURNS_AT_ONCE; turns++) setImmediate(turn);
      };
      queueTurns();
    });
  }

  /** False if none is due by `end`. */
  #step(end: number): boolean {
    for (let step = this.#steps.at(-1); step; step = this.#steps.at(-1)) {
      if (step.action && step.at > end) {
        this.now = end;
        return false;
      }
      this.#steps.pop();
      if (!step.action) continue;
      this.now = step.at;
      step.action();
      return true;
    }
    return false;
  }
}
