import type { SecureContext, SecureContextOptions } from 'node:tls';
import { tls } from '../../builtins.ts';
import { bearer } from './bearer.ts';
import { KafkaError, causeText } from './errors.ts';
import type { Sasl } from './kafkajs.ts';
import { restorePem } from './pem.ts';
import type { Secret } from './secrets.ts';
import type { KafkaSettings } from './settings.ts';

export interface Credentials {
  readonly tls?: SecureContext;
  readonly sasl?: Sasl;
  /** A clock time and not a timer, since timers stop while Lambda freezes the process. */
  readonly renewAt?: number;
}

export interface CredentialCache {
  get(signal: AbortSignal): Promise<Credentials>;
  /** The next `get` reads the secrets again, in case they were rotated. */
  forget(): void;
}

const MECHANISMS = { plain: 'plain', 'scram-256': 'scram-sha-256', scram: 'scram-sha-512' } as const;

export function credentialCache(settings: KafkaSettings): CredentialCache {
  let cached: Credentials | undefined;
  return {
    async get(signal) {
      if (!cached || Date.now() >= (cached.renewAt ?? Infinity))
        cached = await loadCredentials(settings, signal);
      return cached;
    },
    forget() {
      cached = undefined;
    },
  };
}

async function loadCredentials(settings: KafkaSettings, signal: AbortSignal): Promise<Credentials> {
  const { auth, caSecret, region } = settings;
  if (auth.kind === 'plaintext') return {};

  // The AWS libraries load only when needed, and through modules of our own: in a split bundle, a dynamic
  // import of a CommonJS package has no named exports.
  const readSecret = async (id: string): Promise<Secret> =>
    (await import('./secrets.ts')).readSecret(id, region, signal);
  const authority = caSecret ? await readSecret(caSecret) : undefined;
  const trust = { ca: authority && restorePem(authority.required('certificate')) };

  switch (auth.kind) {
    case 'tls':
      return { tls: tls().createSecureContext(trust) };
    case 'iam': {
      const { signIamToken } = await import('./iam-token.ts');
      const oauthBearerProvider = (): Promise<{ value: string }> => signIamToken(auth.region);
      return {
        tls: tls().createSecureContext(trust),
        sasl: { mechanism: 'oauthbearer', oauthBearerProvider },
      };
    }
    case 'plain':
    case 'scram-256':
    case 'scram': {
      const secret = await readSecret(auth.secret);
      const login = { username: secret.required('username'), password: secret.required('password') };
      return {
        tls: tls().createSecureContext(trust),
        sasl: { mechanism: MECHANISMS[auth.kind], ...login } as Sasl,
      };
    }
    case 'oauthbearer': {
      const { fetchAccessToken } = await import('./oauth.ts');
      const token = await fetchAccessToken(await readSecret(auth.secret), auth, signal);
      const { logicalCluster, identityPool: identityPoolId } = auth;
      const extensions = {
        ...(logicalCluster && { logicalCluster }),
        ...(identityPoolId && { identityPoolId }),
      };
      return { tls: tls().createSecureContext(trust), ...bearer(token, extensions) };
    }
    case 'iam-oauthbearer': {
      const { fetchWebIdentityToken } = await import('./web-identity.ts');
      return {
        tls: tls().createSecureContext(trust),
        ...bearer(await fetchWebIdentityToken(auth.audience, region, signal)),
      };
    }
    case 'mtls': {
      const secret = await readSecret(auth.secret);
      const context = clientCertificate(auth.secret, {
        ...trust,
        cert: restorePem(secret.required('certificate')),
        key: restorePem(secret.required('privateKey')),
        passphrase: secret.optional('privateKeyPassword'),
      });
      return { tls: context };
    }
  }
}

function clientCertificate(secretId: string, options: SecureContextOptions): SecureContext {
  try {
    return tls().createSecureContext(options);
  } catch (cause) {
    throw new KafkaError(
      `secret "${secretId}" holds no usable client certificate (${causeText(cause)}). Check that ` +
        'certificate and privateKey are a matching PEM pair and that privateKeyPassword is right. ' +
        'Node cannot open a key encrypted with single DES or RC2: use "openssl pkcs8 -topk8 -v1 PBE-SHA1-3DES"',
      'never',
      { cause },
    );
  }
}
