import { PRIORITIES, type Priority } from './message.ts';
import { Settings } from './settings.ts';

export type Lane = Priority;

interface TopicName {
  readonly name: string;
  readonly lanes: boolean;
}

/** One topic that a consumer reads, and the Kafka group that it reads it with. */
export interface Subscription {
  readonly lane: Lane | 'retry';
  readonly topic: string;
  readonly group: string;
}

/** No dots: otherwise the namespace `a` could produce the same names as the namespace `a.b`. Empty means none. */
const NAMESPACE = /^([A-Za-z0-9][\w-]{0,39})?$/;

export function checkNamespace(owner: string, namespace: unknown): string {
  return new Settings(owner, { namespace }, ['namespace']).text(
    'namespace',
    NAMESPACE,
    "Use up to 40 letters, digits, '-' and '_', such as 'pr-41'.",
  );
}

/** Empty for none, and in an edge runtime that has no `process`. */
export function currentNamespace(): string {
  const variable = typeof process === 'undefined' ? undefined : process.env?.MILLRACE_NAMESPACE;
  return checkNamespace('MILLRACE_NAMESPACE', variable?.trim() ?? '');
}

export const inNamespace = (namespace: string, name: string): string =>
  namespace ? `${namespace}.${name}` : name;

/** An `existing` topic is someone else's, and keeps its name. */
export function topicNames(
  { declaredName, existing }: { readonly declaredName: string; readonly existing: boolean },
  namespace: string,
): { name: string; declaredName: string; namespace: string } {
  return { name: inNamespace(existing ? '' : namespace, declaredName), declaredName, namespace };
}

/** Finds a topic by the name that it was declared with, or else by the one that it has in Kafka. */
export function findTopic<Named extends { readonly name: string; readonly declaredName: string }>(
  topics: readonly Named[],
  wanted: string,
): Named | undefined {
  return (
    topics.find(({ declaredName }) => declaredName === wanted) ?? topics.find(({ name }) => name === wanted)
  );
}

export const groupName = (app: string, topic: string, scene: string): string => `${app}.${topic}.${scene}`;
export const deadLetterTopic = (group: string): string => `${group}.dlq`;
export const resolvedTopic = (group: string): string => `${group}.resolved`;
export const retryTopic = (group: string): string => `${group}.retry`;

export const inLane = (name: string, lane: Lane): string => (lane === 'normal' ? name : `${name}.${lane}`);

export function lanesOf(topic: TopicName): readonly Lane[] {
  return topic.lanes ? PRIORITIES : ['normal'];
}

export function laneTopic(topic: TopicName, priority: Priority): string {
  return topic.lanes ? inLane(topic.name, priority) : topic.name;
}

/** The Kafka topics behind declared ones, each once. */
export function laneTopicsOf(topics: readonly TopicName[]): string[] {
  return [...new Set(topics.flatMap((topic) => lanesOf(topic).map((lane) => laneTopic(topic, lane))))];
}

/** The lane that a record came by. Only the end of the name counts, as a mirror may add a prefix. */
export function laneOf(topic: TopicName, recordTopic: string): Lane {
  if (!topic.lanes) return 'normal';
  return PRIORITIES.find((lane) => recordTopic.endsWith(laneTopic(topic, lane))) ?? 'normal';
}

/** Most urgent first. An archive has no retry topic. */
export function subscriptionsOf(consumer: {
  readonly millrace?: 'archive';
  readonly group: string;
  readonly topic: TopicName;
}): Subscription[] {
  const { group, topic } = consumer;
  const lanes = lanesOf(topic).map((lane) => ({
    lane,
    topic: laneTopic(topic, lane),
    group: inLane(group, lane),
  }));
  if (consumer.millrace === 'archive') return lanes;
  return [...lanes, { lane: 'retry', topic: retryTopic(group), group: retryTopic(group) }];
}
