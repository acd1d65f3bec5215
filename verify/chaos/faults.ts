import { setTimeout as sleep } from 'node:timers/promises';
import { kafkaCluster } from '../../src/adapters/kafka/cluster.ts';
import { kafkaSettings } from '../../src/adapters/kafka/settings.ts';
import { planTopics } from '../../src/define/plan.ts';
import { setUpTopics } from '../../src/operate/setup.ts';
import type { Ailment } from './app/downstream.ts';
import type { Cluster, Node } from './cluster.ts';
import type { Span } from './history.ts';
import type { Damage, Proxy } from './proxy.ts';
import type { Fault, FaultKind } from './schedule.ts';
import { narrate, until } from './supervise.ts';
import type { Trial } from './trial.ts';

/** How long a fault waits for something to hit. */
const AIM_MS = 40_000;

/** Faults overlap, but for those with one target: two dead brokers would be more than the cluster promises to bear. */
const TARGETS: Readonly<Record<FaultKind, string>> = {
  'kill-worker': 'workers',
  'kill-leader': 'brokers',
  'cut-dynamodb': 'dynamodb',
  'black-hole-dynamodb': 'dynamodb',
  'cut-kafka': 'kafka',
  'black-hole-kafka': 'kafka',
  'downstream-down': 'downstream',
  'downstream-slow': 'downstream',
  'add-partition': 'topic',
};

export class Faults {
  readonly dynamoFaults: Span[] = [];
  readonly #cluster: Cluster;
  readonly #trials: readonly Trial[];
  readonly #hits: { trial: Trial; kind: FaultKind }[] = [];
  readonly #latest = new Map<string, Promise<void>>();

  constructor(cluster: Cluster, trials: readonly Trial[]) {
    this.#cluster = cluster;
    this.#trials = trials;
  }

  /** How many faults of a kind have hit a consumer. */
  hits(trial: Trial, kind: FaultKind): number {
    return this.#hits.filter((hit) => hit.trial === trial && hit.kind === kind).length;
  }

  /** Resolves once the last fault with the same target is over. */
  async readyFor({ kind }: Fault): Promise<void> {
    await this.#latest.get(TARGETS[kind]);
  }

  async allOver(): Promise<void> {
    await Promise.all(this.#latest.values());
  }

  start(fault: Fault): void {
    const { kind } = fault;
    narrate(`${kind} begins`);
    const over = this.#inflict(fault).then((hit) => {
      for (const trial of hit) this.#hits.push({ trial, kind });
      narrate(`${kind} is over, and hit ${hit.length} of the consumers`);
    });
    this.#latest.set(TARGETS[kind], over);
  }

  /** Gives the consumers that it hit. */
  async #inflict(fault: Fault): Promise<Trial[]> {
    const { kind, holdMs, pick } = fault;
    const { nodes, dynamoProxy } = this.#cluster;
    const damage = kind.startsWith('cut') ? 'cut' : 'black-hole';
    switch (kind) {
      case 'kill-worker':
        return this.#strikeEach(killWorker);
      case 'downstream-down':
        return this.#strikeEach((trial) => afflict(trial, 'down', holdMs));
      case 'downstream-slow':
        return this.#strikeEach((trial) => afflict(trial, 'slow', holdMs));
      case 'add-partition':
        return this.#strikeEach(addPartition, this.#trials.slice(0, 1));
      case 'kill-leader':
        return this.#strikeAll(() => this.#killLeader(fault));
      case 'cut-kafka':
      case 'black-hole-kafka': {
        const hit = pick % 2 === 0 ? nodes : [await this.#leader(fault)];
        const proxies = hit.map(({ proxy }) => proxy);
        return this.#strikeAll(() => breakConnections(proxies, damage, holdMs));
      }
      case 'cut-dynamodb':
      case 'black-hole-dynamodb': {
        const span = { from: Date.now(), to: Infinity };
        this.dynamoFaults.push(span);
        const strike = (): Promise<boolean> => breakConnections([dynamoProxy], damage, holdMs);
        return this.#strikeAll(strike).finally(() => (span.to = Date.now()));
      }
    }
  }

  async #strikeEach(strike: (trial: Trial) => Promise<boolean>, trials = this.#trials): Promise<Trial[]> {
    const didHit = await Promise.all(trials.map(strike));
    return trials.filter((_, at) => didHit[at]);
  }

  /** A fault of a shared service counts for the consumers that had messages to handle meanwhile. */
  async #strikeAll(strike: () => Promise<boolean>): Promise<Trial[]> {
    const reached = this.#trials.map(({ effects }) => effects.reached());
    return (await strike()) ? this.#trials.filter(({ traffic }, at) => traffic.sent > reached[at]!) : [];
  }

  async #killLeader(fault: Fault): Promise<true> {
    const node = await this.#leader(fault);
    await node.kill();
    await sleep(fault.holdMs);
    await node.start();
    for (const { resources } of this.#trials) await until(() => resources.isReplicated(), 500);
    return true;
  }

  async #leader({ pick }: Fault): Promise<Node> {
    const cluster = this.#cluster;
    const kafka = kafkaCluster(kafkaSettings(cluster.direct));
    const topic = this.#trials[0]!.consumer.topic.name;
    let node: Node | undefined;
    await until(async () => {
      const leaders = await kafka.run({ action: 'find a leader' }, (session) => session.freshLeaders(topic));
      node = cluster.nodes.find(({ port }) => port === leaders[pick % leaders.length]?.port);
      return node !== undefined;
    }, 200);
    kafka.close();
    return node!;
  }
}

/**
 * Aims at a process whose handler has just succeeded, which is when a kill can do harm. Reruns are spared, as a record
 * that was killed again and again would rightly be dead-lettered.
 */
async function killWorker({ effects, workers }: Trial): Promise<boolean> {
  const giveUpAt = Date.now() + AIM_MS;
  for (let seen = effects.firstTimeSuccess(); Date.now() < giveUpAt; await sleep(2)) {
    const latest = effects.firstTimeSuccess();
    if (latest !== seen && (await workers.kill(latest!.invocation))) return true;
    seen = latest;
  }
  return false;
}

/** As a deploy does it, but under load and with a backlog. */
async function addPartition({ resources, consumer }: Trial): Promise<true> {
  const partitions = (await resources.partitions()) + 1;
  const topics = planTopics([{ ...consumer.topic, partitions, acknowledge: ['moving-keys'] }], []);
  await setUpTopics(resources.log, topics);
  return true;
}

function afflict(trial: Trial, ailment: Ailment, holdMs: number): Promise<boolean> {
  const cure = trial.afflict(ailment);
  return hold(() => trial.effects.calls(), holdMs).finally(cure);
}

async function breakConnections(proxies: Proxy[], damage: Damage, holdMs: number): Promise<boolean> {
  for (const proxy of proxies) proxy.damage = damage;
  const didHit = await hold(() => proxies.reduce((sum, { broken }) => sum + broken, 0), holdMs);
  for (const proxy of proxies) proxy.damage = undefined;
  return didHit;
}

/** A fault's time counts from its first victim. False if it found none. */
async function hold(victims: () => number, holdMs: number): Promise<boolean> {
  const [before, giveUpAt] = [victims(), Date.now() + AIM_MS];
  await until(() => victims() > before || Date.now() > giveUpAt);
  await sleep(holdMs);
  return victims() > before;
}
