// Operators run millrace's own commands, each in a process that can fail or be killed half-way.
import type { Application } from '../../src/operate/application.ts';
import { endWaitsOf, releaseHolds } from '../../src/operate/keys/change.ts';
import { surveyKeys, type SurveyedKey } from '../../src/operate/keys/survey.ts';
import { directOperator, type Operator } from '../../src/operate/operator.ts';
import { declare } from './consumer.ts';
import { withoutTime } from './history.ts';
import { Machine } from './machine.ts';
import type { Command, KeysCommand } from './scenario.ts';
import { GROUP as consumer, type Services } from './services.ts';
import type { Stage } from './stage.ts';

/** Undefined if the command fails. */
async function inProcess<Result>(
  stage: Stage,
  services: Services,
  name: string,
  command: (operator: Operator, by: string) => Promise<Result>,
): Promise<Result | undefined> {
  const machine = new Machine(stage, 'operator');
  const application: Partial<Application> = {
    consumers: [declare(stage.scenario, { handle() {}, handleBatch() {} }).definition],
    log: services.logOf(machine),
    waiting: services.waitingOf(machine),
    clock: machine.clock,
  };
  if (stage.narrates) stage.record({ kind: 'note', by: machine.name, what: name });
  try {
    return await command(directOperator(application as Application), machine.name);
  } catch (error) {
    machine.fault(`${name} failed: ${(error as Error).message}`);
    return undefined;
  }
}

/** Gives the number of letters, if it ends. */
export async function operate(stage: Stage, services: Services, { verb, filter }: Command): Promise<number> {
  const answer = await inProcess(stage, services, `dlq ${verb} ${JSON.stringify(filter)}`, (operator) =>
    operator.call(`dlq.${verb}`, { consumer, filter }),
  );
  return answer?.count ?? 0;
}

export async function operateOnKeys(stage: Stage, services: Services, { verb }: KeysCommand): Promise<void> {
  await inProcess<unknown>(stage, services, `keys ${verb}`, async (operator, by) => {
    if (verb === 'wake') return operator.call('keys.wake', { consumer });
    const keys: SurveyedKey[] = [];
    for await (const key of surveyKeys(operator, consumer)) keys.push(key);
    if (verb === 'release') {
      const stranded = keys.filter(({ state }) => state === 'stranded');
      for (const { hold } of stranded)
        stage.record({ kind: 'releasing', by, origin: withoutTime(hold!.origin), replays: hold!.replays });
      return releaseHolds(operator, consumer, stranded);
    }
    for (const { wait } of keys)
      if (wait)
        stage.record({ kind: 'ending-wait', by, verb, label: services.labelAt(wait.epoch, wait.first) });
    return endWaitsOf(operator, verb, consumer, keys);
  });
}
