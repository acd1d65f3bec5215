import { net } from '../../builtins.ts';
import {
  AUTH_METHODS,
  METHODS_WITH_SECRET,
  OAUTH_VARIABLES,
  type OAuthSettings,
} from '../../define/authentication.ts';

export interface Address {
  readonly host: string;
  readonly port: number;
}

/** Secrets are named by their Secrets Manager id; their contents are never part of the settings. */
export type KafkaAuth =
  | { readonly kind: 'plaintext' | 'tls' }
  | { readonly kind: 'iam'; readonly region: string }
  | { readonly kind: 'iam-oauthbearer'; readonly audience: string }
  | { readonly kind: 'scram' | 'scram-256' | 'plain' | 'mtls'; readonly secret: string }
  | ({ readonly kind: 'oauthbearer'; readonly secret: string } & OAuthSettings);

export interface KafkaSettings {
  readonly brokers: readonly Address[];
  readonly auth: KafkaAuth;
  /** The secret that holds the brokers' root certificate. Default: the authorities that Node trusts. */
  readonly caSecret?: string;
  /** Where the secrets are. Default: the AWS SDK's choice. */
  readonly region?: string;
}

type Environment = Readonly<Record<string, string | undefined>>;

/** `fallbackBrokers` is the trigger event's `bootstrapServers`. An empty variable counts as unset. */
export function kafkaSettings(env: Environment, fallbackBrokers?: string): KafkaSettings {
  const brokers = env.MILLRACE_BROKERS
    ? parseBrokers('MILLRACE_BROKERS', env.MILLRACE_BROKERS)
    : parseBrokers("MILLRACE_BROKERS is not set, and the event's bootstrapServers", fallbackBrokers);
  const region = env.AWS_REGION || undefined;
  const kind = env.MILLRACE_KAFKA_AUTH || (brokers.every(isLoopback) ? 'plaintext' : 'iam');
  const auth = parseAuth(kind, env);
  const caSecret = secretId(env, 'MILLRACE_KAFKA_CA_SECRET');
  if (caSecret && auth.kind === 'plaintext') {
    throw new Error(
      `MILLRACE_KAFKA_CA_SECRET is "${caSecret}", but plaintext connections check no certificate. ` +
        'Set MILLRACE_KAFKA_AUTH to tls, or remove the secret.',
    );
  }
  return { brokers, auth, caSecret, region };
}

export function formatAddress({ host, port }: Address): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}

function parseBrokers(source: string, list: string | undefined): Address[] {
  const fix = 'Set MILLRACE_BROKERS to host:port pairs separated by commas, such as "localhost:9092".';
  if (!list) throw new Error(`MILLRACE_BROKERS is not set. ${fix}`);
  return list.split(',').map((entry) => {
    const [, ipv6, name, digits] = /^(?:\[([\da-f:.]+)\]|([\w.-]+)):(\d+)$/i.exec(entry.trim()) ?? [];
    const host = ipv6 ?? name;
    const port = Number(digits);
    if (host && port >= 1 && port <= 65_535) return { host, port };
    // Someone may have written a URL with a password in it.
    throw new Error(`${source} is "${list.replace(/^.*@/s, '…@')}". ${fix}`);
  });
}

function isLoopback({ host }: Address): boolean {
  return (
    host.toLowerCase() === 'localhost' || host === '::1' || (net().isIPv4(host) && host.startsWith('127.'))
  );
}

function parseAuth(kind: string, env: Environment): KafkaAuth {
  const secret = secretId(env, 'MILLRACE_KAFKA_SECRET');
  if (!isOneOf(AUTH_METHODS, kind))
    throw new Error(`MILLRACE_KAFKA_AUTH is "${kind}". Use one of: ${AUTH_METHODS.join(', ')}.`);
  const oauth: OAuthSettings = Object.fromEntries(
    Object.entries(OAUTH_VARIABLES).map(([name, variable]) => [name, env[variable] || undefined]),
  );
  if (isOneOf(METHODS_WITH_SECRET, kind)) {
    if (secret) return kind === 'oauthbearer' ? { kind, secret, ...oauth } : { kind, secret };
    throw new Error(
      `MILLRACE_KAFKA_AUTH is "${kind}", but MILLRACE_KAFKA_SECRET is not set. ` +
        'Set it to the name or ARN of the Secrets Manager secret that holds the credentials.',
    );
  }
  if (secret) {
    throw new Error(
      `MILLRACE_KAFKA_SECRET is "${secret}", but ${kind} authentication takes no secret. ` +
        `Remove the secret, or set MILLRACE_KAFKA_AUTH to one of: ${METHODS_WITH_SECRET.join(', ')}.`,
    );
  }
  if (kind === 'iam-oauthbearer') {
    if (oauth.audience) return { kind, audience: oauth.audience };
    throw new Error(
      `${OAUTH_VARIABLES.audience} is not set. Set it to the audience that the brokers expect.`,
    );
  }
  if (kind !== 'iam') return { kind };
  if (env.AWS_REGION) return { kind, region: env.AWS_REGION };
  throw new Error(
    "AWS_REGION is not set, and IAM authentication signs for a region. Set it to the cluster's region, " +
      'or set MILLRACE_KAFKA_AUTH to another method.',
  );
}

function isOneOf<Choice extends string>(choices: readonly Choice[], value: string): value is Choice {
  return choices.includes(value as Choice);
}

function secretId(env: Environment, variable: string): string | undefined {
  const value = env[variable];
  if (!value) return undefined;
  if (/^[\w/+=.@:!-]+$/.test(value)) return value;
  throw new Error(
    `${variable} is not a Secrets Manager name or ARN (its value is withheld, as it may be the secret ` +
      'itself). Store the secret in Secrets Manager and give its name.',
  );
}
