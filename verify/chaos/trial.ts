import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { siblingModule } from '../../src/build/bundle.ts';
import type { ConsumerDefinition } from '../../src/define/consumer.ts';
import type { Consumer } from '../../src/index.ts';
import type { Ailment } from './app/downstream.ts';
import { runAudit, type Audit } from './audit.ts';
import type { Cluster } from './cluster.ts';
import { EffectLog } from './effect-log.ts';
import { keepEvidence } from './evidence.ts';
import type { History, Span } from './history.ts';
import { Resources } from './resources.ts';
import { evidenceFolder } from './supervise.ts';
import { Traffic } from './traffic.ts';
import { judge, type Verdict } from './verdict.ts';
import { Workers } from './workers.ts';

export interface TrialOptions {
  /** A file in `app/`. */
  readonly name: string;
  /** Of the consumer's own topic. @default one for each partition */
  readonly pollers?: number;
  /** @default as deployed */
  readonly functionTimeoutMs?: number;
}

export interface Outcome {
  readonly history: History;
  readonly verdict: Verdict;
  readonly audit: Audit;
}

/** One consumer under test, with its topic, its processes and all that is known of them. */
export class Trial {
  readonly name: string;
  readonly consumer: ConsumerDefinition;
  readonly resources: Resources;
  readonly effects: EffectLog;
  readonly workers: Workers;
  readonly traffic: Traffic;
  readonly #file: string;
  readonly #folder: string;
  readonly #observerEnv: NodeJS.ProcessEnv;

  private constructor(cluster: Cluster, resources: Resources, file: string, options: TrialOptions) {
    const { consumer } = resources;
    const { name, pollers = consumer.topic.partitions } = options;
    const { functionTimeoutMs = consumer.functionTimeoutMs } = options;
    const folder = join(evidenceFolder, name);
    mkdirSync(folder);
    const env = { ...process.env, TRIAL_FOLDER: folder };
    this.name = name;
    this.consumer = consumer;
    this.resources = resources;
    this.effects = new EffectLog(folder);
    this.workers = new Workers({ file, consumer, count: pollers, functionTimeoutMs, env, folder });
    this.traffic = new Traffic(consumer.topic);
    this.#file = file;
    this.#folder = folder;
    this.#observerEnv = { ...env, ...cluster.direct };
  }

  /** Needs `setUpServices` first. The consumer is polling when it resolves. */
  static async start(cluster: Cluster, options: TrialOptions): Promise<Trial> {
    const file = siblingModule(import.meta.url, `app/${options.name}`);
    // Only now, as a handler file reads its environment when it is loaded.
    const { handler } = (await import(file)) as { handler: Consumer };
    return new Trial(cluster, await Resources.setUp(cluster, handler.definition), file, options);
  }

  /** Makes the consumer's downstream ill. Gives the cure. */
  afflict(ailment: Ailment): () => void {
    const file = join(this.#folder, ailment);
    writeFileSync(file, '');
    return () => rmSync(file);
  }

  async judge(dynamoFaults: readonly Span[]): Promise<Outcome> {
    const { consumer, resources } = this;
    const command = { file: this.#file, env: this.#observerEnv };
    const [audit, commits, stored, letters] = await Promise.all([
      runAudit(command, consumer.group),
      resources.commits(),
      resources.stored(),
      resources.letters(),
    ]);
    const history: History = {
      acknowledged: this.traffic.acknowledged,
      effects: this.effects.read(),
      commits,
      areCommitsInOrder: consumer.hasInbox,
      stored,
      letters,
      invocations: this.workers.invocations,
      dynamoFaults,
      partitionsAdded: (await resources.partitions()) - consumer.topic.partitions,
      dedupsByPosition: consumer.dedupBy === 'position' && !consumer.hasInbox,
    };
    const verdict = judge(history);
    await keepEvidence(this.#folder, history, verdict, command);
    return { history, verdict, audit };
  }
}
