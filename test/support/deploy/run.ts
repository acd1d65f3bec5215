import { join } from 'node:path';
import type { CreateTableInput } from '@aws-sdk/client-dynamodb';
import { onTestFinished } from 'vitest';
import type { TopicsProperties } from '../../../cdk/functions/topics.ts';
import { dynamoClient } from '../../../src/adapters/dynamodb/client.ts';
import { bundle } from '../../../src/build/bundle.ts';
import { ProcessFunction } from '../../../src/local/process-function.ts';
import { scratchFolder } from '../../../src/local/scratch.ts';
import type { TriggerBehaviour } from '../../../src/local/trigger-behaviour.ts';
import { Trigger, type Invoke } from '../../../src/local/trigger.ts';
import type { LogReader } from '../../../src/ports/log.ts';
import { root } from '../cli.ts';
import {
  groupOf,
  type MappingProperties,
  type SynthesizedFunction,
  type SynthesizedStack,
} from './template.ts';

export const TOPIC_FUNCTION = /Kafka topics/;
export const RELAY_FUNCTION = /outbox/;

/** The template's variables, and of ours only the dummy credentials and where AWS is. */
export function environmentOf({ Environment }: SynthesizedFunction, endpoint: string) {
  return {
    AWS_ENDPOINT_URL: endpoint,
    AWS_REGION: process.env.AWS_REGION,
    AWS_ACCESS_KEY_ID: 'local',
    AWS_SECRET_ACCESS_KEY: 'local',
    AWS_EC2_METADATA_DISABLED: 'true',
    ...Environment?.Variables,
  };
}

let worker: string | undefined;

/** Runs the function's asset in a process of its own, until the test ends. */
export function startFunction(lambda: SynthesizedFunction, endpoint: string) {
  const [file, exportName] = lambda.Handler.split('.') as [string, string];
  const running = new ProcessFunction({
    name: lambda.name,
    worker: (worker ??= bundle(join(root, 'src/local/worker.ts'), scratchFolder()).file),
    bundle: join(lambda.asset, `${file}.mjs`),
    exportName,
    timeoutMs: lambda.Timeout * 1000,
    env: environmentOf(lambda, endpoint),
    onLine() {},
  });
  onTestFinished(() => running.stop());
  return (event: unknown) => running.invoke(event);
}

/** Polls as the mapping says. Whether a partial response counts is the mapping's choice, not the function's. */
export function triggerFor(
  mapping: MappingProperties,
  log: LogReader,
  invoke: Invoke,
  behaviour?: TriggerBehaviour,
) {
  return new Trigger({
    behaviour,
    log,
    invoke,
    subscription: { lane: 'normal', topic: mapping.Topics[0], group: groupOf(mapping) },
    batchSize: mapping.BatchSize,
    partialResponses: mapping.FunctionResponseTypes?.includes('ReportBatchItemFailures') ?? false,
    bootstrapServers: '',
  });
}

/** Creates the template's tables, until the test ends. */
export async function createTables(stack: SynthesizedStack) {
  const client = dynamoClient();
  for (const table of stack.all<CreateTableInput>('AWS::DynamoDB::Table')) {
    const { name: TableName, KeySchema, AttributeDefinitions, BillingMode } = table;
    await client.send('CreateTable', { TableName, KeySchema, AttributeDefinitions, BillingMode });
    onTestFinished(async () => {
      await client.send('DeleteTable', { TableName });
    });
  }
}

/** What CloudFormation sends about the stack's topics. An update is from the template `before`, of the same stack. */
export function topicsEvent(
  stack: SynthesizedStack,
  RequestType: 'Create' | 'Update' | 'Delete',
  before = stack,
) {
  const propertiesOf = (template: SynthesizedStack) => {
    const { name: _name, ...properties } = template.all<TopicsProperties>('Custom::MillraceTopics')[0]!;
    return properties;
  };
  return {
    RequestType,
    StackId: stack.stackId,
    ResourceType: 'Custom::MillraceTopics',
    ResourceProperties: propertiesOf(stack),
    ...(RequestType === 'Update' && { OldResourceProperties: propertiesOf(before) }),
  };
}
