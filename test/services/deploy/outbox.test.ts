import { defineTopic } from 'millrace';
import { Consumers } from 'millrace/cdk';
import { afterAll, expect, it, vi } from 'vitest';
import { dynamoClient } from '../../../src/adapters/dynamodb/client.ts';
import { dynamoOutbox } from '../../../src/adapters/dynamodb/outbox.ts';
import { kafkaLog } from '../../../src/adapters/kafka/log.ts';
import { kafkaSettings } from '../../../src/adapters/kafka/settings.ts';
import { toOutgoing } from '../../../src/publish/outgoing.ts';
import { deferringApp, DELAY_MS } from '../../support/deferring-app.ts';
import { startAudit } from '../../support/deploy/audit.ts';
import { createTables, RELAY_FUNCTION, topicsEvent, triggerFor } from '../../support/deploy/run.ts';
import { SynthesizedStack } from '../../support/deploy/template.ts';
import { describeWithServices } from '../../support/services.ts';

describeWithServices('the synthesized consumer and relay', (services) => {
  const log = kafkaLog(kafkaSettings(process.env));
  const client = dynamoClient();
  afterAll(() => log.close());

  it('delay, retry later and park, each with just the grants of its role', async () => {
    const audit = await startAudit(services);
    const { handlers, topic, effects } = deferringApp();
    const stack = new SynthesizedStack(
      (scope) => new Consumers(scope, 'Shop', { cluster: audit.cluster(scope), handlers, operations: false }),
    );
    await createTables(stack);
    for (const planned of JSON.parse(topicsEvent(stack, 'Create').ResourceProperties.Topics))
      await log.createTopic(planned);

    const consumer = stack.function(/normal lane/);
    const relay = stack.function(RELAY_FUNCTION);
    const TableName = relay.Environment!.Variables.MILLRACE_OUTBOX!;
    const outbox = dynamoOutbox(client, TableName);
    const message = (bizId: string, payload: unknown, key = 'k') =>
      toOutgoing(defineTopic({ name: topic }), payload, { bizId, key }, Date.now());
    const append = (...messages: ReturnType<typeof message>[]) =>
      log.append(
        topic,
        messages.map(({ record }) => record),
      );
    const keys = async () =>
      (await client.send('Scan', { TableName, ProjectionExpression: 'pk, sk' })).Items!;

    const invokeConsumer = await audit.start(consumer);
    const triggers = consumer.mappings.map((mapping) => triggerFor(mapping, log, invokeConsumer));
    const deliver = async () => {
      for (const trigger of triggers) expect((await trigger.deliver()).kind).not.toBe('handed-back');
    };
    const invokeRelay = await audit.start(relay);
    const signal = async () =>
      invokeRelay({ Records: (await keys()).map((Keys) => ({ eventName: 'INSERT', dynamodb: { Keys } })) });
    const sweep = () => invokeRelay({ source: 'aws.events', 'detail-type': 'Scheduled Event' });
    /** Runs the relay and the triggers in turn until these have been handled. */
    const settle = (runRelay: () => Promise<unknown>, ...bizIds: string[]) =>
      vi.waitFor(
        async () => {
          await runRelay();
          await deliver();
          expect(effects(...bizIds)).toHaveLength(bizIds.length);
        },
        { timeout: 90_000 },
      );

    await append(message('first', 'flaky'), message('second', 'fine'), message('ping', 'echo', 'other'));
    await deliver();
    expect(effects('first', 'second', 'transacted')).toMatchObject([{ event: 'failed' }]);
    await settle(signal, 'second', 'published', 'transacted');
    const [failure, retry, second] = effects('first', 'second');
    expect([retry, second]).toMatchObject([{ bizId: 'first', event: 'handled' }, { bizId: 'second' }]);
    expect(retry!.at - failure!.at).toBeGreaterThanOrEqual(DELAY_MS);

    await append(message('order', 'remind'), message('invalid', 5));
    await outbox.put(message('oversized', '!'.repeat(1_100_000), 'large'));
    await deliver();
    await settle(sweep, 'reminder');
    expect(effects('reminder')[0]!.at - effects('order')[0]!.at).toBeGreaterThanOrEqual(DELAY_MS);
    const left = (await keys()).map(({ pk }) => pk!.S!.split('#')[0]);
    expect(new Set(left)).toEqual(new Set(['large', 'parked', 'part']));

    const spare = ['secretsmanager:DescribeSecret'];
    audit.expectGranted(stack, relay, [...spare, 'ec2:DescribeSecurityGroups', 'ec2:DescribeVpcs']);
    audit.expectGranted(stack, consumer, spare);
  });
});
