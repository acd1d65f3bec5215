import type { Credentials } from 'aws4';

/** Where requests go, and who signs them. */
export interface Target {
  readonly url: URL;
  readonly region: string;
  credentials(): Credentials | Promise<Credentials>;
}

/** Those of the `aws` partition and GovCloud. The others have domains of their own. */
const STANDARD_REGION = /^(us|us-gov|af|ap|ca|eu|il|me|mx|sa)-[a-z]+-\d+$/;
const ENDPOINT_SWITCHES = [
  'AWS_USE_FIPS_ENDPOINT',
  'AWS_USE_DUALSTACK_ENDPOINT',
  'AWS_IGNORE_CONFIGURED_ENDPOINT_URLS',
];

/** Lambda's variables say it all, which spares a cold start the SDK. Anywhere else the SDK knows where to look. */
export async function findTarget(endpoint: string | undefined): Promise<Target> {
  return lambdaTarget(endpoint) ?? (await import('./sdk.ts')).sdkTarget(endpoint);
}

function lambdaTarget(endpoint: string | undefined): Target | undefined {
  const { env } = process;
  const { AWS_REGION: region, AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = env;
  if (!env.AWS_LAMBDA_FUNCTION_NAME || !region || !accessKeyId || !secretAccessKey) return undefined;
  if (env.AWS_PROFILE || !STANDARD_REGION.test(region)) return undefined;
  if (ENDPOINT_SWITCHES.some((name) => env[name] && env[name] !== 'false')) return undefined;
  const url = endpoint || env.AWS_ENDPOINT_URL_DYNAMODB || env.AWS_ENDPOINT_URL;
  const credentials = { accessKeyId, secretAccessKey, sessionToken: env.AWS_SESSION_TOKEN };
  return {
    url: new URL(url || `https://dynamodb.${region}.amazonaws.com`),
    region,
    credentials: () => credentials,
  };
}
