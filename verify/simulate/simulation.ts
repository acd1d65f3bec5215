import { startProducer, startRelay } from './actors.ts';
import type { Entry } from './history.ts';
import { Lambda } from './lambda.ts';
import { Mapping } from './mapping.ts';
import { operate, operateOnKeys } from './operators.ts';
import type { Command, Message, Scenario, Storm } from './scenario.ts';
import { isConsumed, Services, TOPICS } from './services.ts';
import { Stage } from './stage.ts';

const HOUR_MS = 3_600_000;
/** Past a claim's `dedup.ttl`, and its receipt's further day. */
const EXPIRY_MARGIN_MS = 60 * HOUR_MS;
const BACK_OFFS_A_RECORD = 20;

export interface Outcome {
  readonly scenario: Scenario;
  readonly functionTimeoutMs: number;
  /** When all is sent again after an expiry, that is a history of its own. */
  readonly histories: readonly (readonly Entry[])[];
}

class Stalled extends Error {}

export async function simulate(seed: number, narrates: boolean = false): Promise<Outcome> {
  const stage = new Stage(seed, narrates);
  const { scenario, functionTimeoutMs } = stage;
  const histories = [stage.history];
  // The runtime's jitter.
  const { random } = Math;
  Math.random = () => stage.dice.fraction();
  try {
    const world = new World(stage);
    await world.live();
    if (scenario.recurs) {
      histories.push((stage.history = []));
      if (scenario.dedupBy === 'position') world.recreateSource();
      else world.expire();
      await world.live();
    }
  } catch (error) {
    if (!(error instanceof Stalled)) throw error;
    stage.record({ kind: 'stalled', what: error.message });
  } finally {
    Math.random = random;
  }
  return { scenario, functionTimeoutMs, histories };
}

class World {
  readonly #stage: Stage;
  readonly #services: Services;
  readonly #mappings = new Map<string, Mapping>();
  readonly #send: (message: Message) => void;

  constructor(stage: Stage) {
    this.#stage = stage;
    const services = (this.#services = new Services(stage));
    const lambda = new Lambda(stage, services);
    for (const [topic, partitions] of services.records) {
      if (!isConsumed(topic)) continue;
      const mapping = new Mapping(stage, lambda, partitions);
      if (topic === TOPICS.retry) services.retryOffsets = mapping.committed;
      else mapping.onCaughtUp = () => stage.record({ kind: 'caught-up' });
      this.#mappings.set(topic, mapping);
    }
    services.onRecords = (topic) =>
      topic === TOPICS.dead ? this.#react() : this.#mappings.get(topic)?.poll();
    services.onDeferred = () => this.#reactToDeferral();
    this.#send = startProducer(stage, services);
    startRelay(stage, services);
  }

  /** Traffic under faults, then calm, then mended handlers and an operator who resolves every letter. */
  async live(): Promise<void> {
    const stage = this.#stage;
    const { dice, scenario } = stage;
    stage.isMended = false;
    await this.#weather(scenario.storm, [...scenario.abortedMessages, ...scenario.messages]);

    if (scenario.expires) {
      this.expire();
      const again = scenario.messages.filter(({ shape }) => shape === 'envelope' && dice.chance(0.4));
      await this.#weather({ lastsMs: 10_000, commands: [] }, again);
    }
    if (scenario.lettersExpire && this.#hasLetters) await this.#expireLetters();
    stage.isMended = true;
    stage.record({ kind: 'mended' });
    if (this.#hasLetters) {
      if (scenario.laterStorm) await this.#weather(scenario.laterStorm, []);
      await this.#resolveAll();
      const discarded = [false, ...(scenario.replaysConflicts ? [true] : [])];
      for (const conflicts of discarded) {
        if (await this.#operate({ verb: 'replay', filter: { state: 'discarded', conflicts } }))
          await this.#resolveAll();
      }
    }
    stage.record({ kind: 'resolved', ...this.#services.stillWaiting() });
    stage.record({ kind: 'finished' });
  }

  /** Call it when nothing is under way. */
  expire(): void {
    const { scenario, timeline } = this.#stage;
    timeline.now += scenario.ttl + EXPIRY_MARGIN_MS;
    this.#stage.record({ kind: 'expired' });
    for (const mapping of this.#mappings.values()) mapping.forgetThePast();
    this.#services.deleteExpired(scenario.storm.lastsMs);
  }

  /** Call it when nothing is under way. */
  recreateSource(): void {
    this.#stage.timeline.now += HOUR_MS;
    for (const mapping of this.#mappings.values()) mapping.forgetThePast();
    this.#services.recreate(TOPICS.source);
    this.#mappings.get(TOPICS.source)!.startAgain();
  }

  get #hasLetters(): boolean {
    return this.#services.records.get(TOPICS.dead)![0]!.length > 0;
  }

  #react(): void {
    const stage = this.#stage;
    const { dice, scenario, timeline } = stage;
    if (!stage.isStormy) return;
    const afterMs = dice.between(0, dice.pick([20, 1_500]));
    for (const command of scenario.reactions[stage.next('reaction') - 1] ?? [])
      timeline.after(afterMs, () => void operate(stage, this.#services, command));
  }

  #reactToDeferral(): void {
    const stage = this.#stage;
    const command = stage.isStormy && stage.scenario.keysCommands[stage.next('deferral') - 1];
    if (command)
      stage.timeline.after(command.afterMs, () => void operateOnKeys(stage, this.#services, command));
  }

  async #expireLetters(): Promise<void> {
    const stage = this.#stage;
    // A key that has just been held does not count as stranded.
    stage.timeline.now += stage.functionTimeoutMs + 2 * stage.scenario.skewMs;
    this.#services.expireLetters();
    void operateOnKeys(stage, this.#services, { verb: 'release' });
    await this.#drain();
  }

  async #weather({ lastsMs, commands }: Storm, messages: readonly Message[]): Promise<void> {
    const stage = this.#stage;
    const { timeline } = stage;
    [stage.isStormy, stage.began] = [true, timeline.now];
    for (const message of messages) timeline.after(message.sentAfterMs, () => this.#send(message));
    for (const command of commands)
      timeline.after(command.afterMs, () => this.#hasLetters && void operate(stage, this.#services, command));
    await timeline.run(lastsMs);

    stage.isStormy = false;
    stage.record({ kind: 'calm' });
    await this.#drain();
    stage.record({ kind: 'drained', ...this.#services.stillWaiting() });
  }

  /** A released key's records can become letters in turn. */
  async #resolveAll(): Promise<void> {
    const { messages, replaysConflicts } = this.#stage.scenario;
    const commands: Command[] = [];
    if (messages.some(({ shape }) => shape === 'junk'))
      commands.push({ verb: 'discard', filter: { reason: 'undecodable' } });
    commands.push({ verb: 'replay', filter: {} });
    if (messages.some(({ variant }) => variant > 0))
      commands.push({ verb: replaysConflicts ? 'replay' : 'discard', filter: { conflicts: true } });

    const letters = this.#services.records.get(TOPICS.dead)![0]!;
    for (let rounds = 0, seen = 0; seen < letters.length; rounds++) {
      if (rounds > 2 * messages.length + 5) throw new Stalled('letters keep coming back');
      seen = letters.length;
      for (const command of commands) await this.#operate(command);
    }
    this.#stage.record({ kind: 'resolved', ...this.#services.stillWaiting() });
  }

  async #operate(command: Command): Promise<number> {
    const count = operate(this.#stage, this.#services, command);
    await this.#drain();
    return count;
  }

  async #drain(): Promise<void> {
    const { scenario, timeline } = this.#stage;
    // A key's failing records each have their patience, one after the other.
    const recordMs = 3 * scenario.patience + BACK_OFFS_A_RECORD * (scenario.trigger.backOffMs ?? 0);
    if (!(await timeline.run(2 * HOUR_MS + scenario.messages.length * recordMs)))
      throw new Stalled('the system is still busy hours after the faults stopped');
  }
}
