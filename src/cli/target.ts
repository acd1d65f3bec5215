import { basename, extname, resolve } from 'node:path';
import { Option, type Command } from 'commander';
import type { DynamoClient } from '../adapters/dynamodb/client.ts';
import type { HandlerFile } from '../adapters/lambda/declarations.ts';
import type { Consumer } from '../adapters/lambda/handler.ts';
import type { Archive } from '../define/archive.ts';
import { checkNamespace } from '../define/names.ts';
import type { Catalog } from '../build/catalog.ts';
import type { HandlerPaths } from '../build/find.ts';
import { findByName } from '../operate/application.ts';
import type { Log } from '../ports/log.ts';
import { parseName } from './arguments.ts';
import type { Cluster } from './existing-topics.ts';
import { tell } from './output.ts';

export interface TargetOptions {
  readonly handlers: HandlerPaths;
  readonly services?: boolean;
  readonly brokers?: string;
  readonly table?: string;
  readonly outbox?: string;
}

export interface Table {
  readonly client: DynamoClient;
  readonly name: string;
}

export const NAME_THE_OUTBOX = 'Name the outbox table with --outbox or MILLRACE_OUTBOX.';

/** The cluster and tables that a command works on. */
export interface Target extends Cluster {
  readonly log: Log;
  table(): Promise<Table>;
  /** Undefined if none is named. */
  outbox(): Promise<Table | undefined>;
}

/** Repeated, not variadic, which would swallow the arguments that follow it. */
function handlersOption(): Option {
  return new Option('--handlers <path>', 'a file, folder or quoted glob of declarations; repeat it for more')
    .default('handlers')
    .argParser<HandlerPaths>((path, earlier) => (typeof earlier === 'string' ? [path] : [...earlier, path]));
}

export function withTargetOptions(command: Command): Command {
  return command
    .addOption(handlersOption())
    .option(
      '--namespace <name>',
      'the stage, which begins the names of topics and groups (default: MILLRACE_NAMESPACE)',
    )
    .option('--services', 'use the local services, starting them if need be')
    .option(
      '--brokers <list>',
      'use this cluster (default: MILLRACE_BROKERS, else the running local services)',
      parseName,
    )
    .option('--table <name>', 'the DynamoDB table (default: MILLRACE_TABLE)', parseName)
    .option('--outbox <name>', 'the outbox table (default: MILLRACE_OUTBOX)', parseName)
    .hook('preAction', enterNamespace);
}

/** Before any handler file is loaded, as a topic takes its name when it is declared. */
function enterNamespace(command: Command): void {
  const { namespace } = command.opts<{ namespace?: string }>();
  if (namespace !== undefined) process.env.MILLRACE_NAMESPACE = checkNamespace('millrace', namespace);
}

/** Puts the target into the environment, where the AWS SDK and the functions' processes find it too. */
export async function connect(options: TargetOptions, { startIfDown = false } = {}): Promise<Target> {
  const { env } = process;
  if (options.services && options.brokers) throw new Error('Pass either --services or --brokers, not both.');
  if (options.brokers) {
    env.MILLRACE_BROKERS = options.brokers;
  } else if (options.services || !env.MILLRACE_BROKERS) {
    const { findServices, servicesEnvironment, startServices } = await import('../local/services/index.ts');
    const services = await (options.services || startIfDown
      ? startServices({ onProgress: tell })
      : findServices());
    if (!services) {
      throw new Error(
        'The local services are not running. Run "millrace services up", or name a cluster with --brokers.',
      );
    }
    Object.assign(env, servicesEnvironment(services));
  }
  if (options.table) env.MILLRACE_TABLE = options.table;
  if (options.outbox) env.MILLRACE_OUTBOX = options.outbox;

  const { kafkaLog } = await import('../adapters/kafka/log.ts');
  const { kafkaSettings } = await import('../adapters/kafka/settings.ts');
  return {
    log: kafkaLog(kafkaSettings(env)),
    async isLocal() {
      const { findServices } = await import('../local/services/index.ts');
      const services = await findServices();
      return services !== undefined && services.brokers.join(',') === env.MILLRACE_BROKERS;
    },
    async table() {
      if (!env.MILLRACE_TABLE) throw new Error('Name the DynamoDB table with --table or MILLRACE_TABLE.');
      return openTable(env.MILLRACE_TABLE);
    },
    outbox: async () => (env.MILLRACE_OUTBOX ? openTable(env.MILLRACE_OUTBOX) : undefined),
  };
}

async function openTable(name: string): Promise<Table> {
  const { dynamoClient } = await import('../adapters/dynamodb/client.ts');
  return { client: dynamoClient(), name };
}

/** Imports the bundler only now, so that a command that reads no handlers does not wait for it. */
export async function loadHandlers(paths: HandlerPaths): Promise<Catalog> {
  const { loadCatalog, requireDeclarations } = await import('../build/catalog.ts');
  const catalog = await loadCatalog(paths);
  requireDeclarations(paths, catalog);
  return catalog;
}

/** Finds a consumer or an archive by its group, its scene or its file. */
export function findDeclared<Declared extends Consumer | Archive>(
  files: readonly HandlerFile<Declared>[],
  name: string,
  noun: string,
): Declared['definition'] {
  const named = files.map(({ file, consumer: { definition } }) => {
    const aliases = [basename(file, extname(file)), file === resolve(name) ? name : file];
    const { group, declaredGroup, scene } = definition;
    return { group, declaredGroup, scene, aliases, definition };
  });
  return findByName(named, name, noun).definition;
}
