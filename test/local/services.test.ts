import { mkdtemp, readdir, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { findTarget } from '../../src/adapters/dynamodb/target.ts';
import { cachedFolder } from '../../src/local/services/cache.ts';
import { daemon } from '../../src/local/services/daemon.ts';
import {
  MissingPrerequisiteError,
  servicesEnvironment,
  startServices,
} from '../../src/local/services/index.ts';

let folder: string;
beforeEach(async () => {
  folder = await mkdtemp(join(tmpdir(), 'millrace-'));
  vi.stubEnv('MILLRACE_CACHE', join(folder, 'cache'));
});
afterEach(async () => {
  vi.unstubAllEnvs();
  await rm(folder, { recursive: true });
});

describe('prerequisites', () => {
  const python3 = 'echo Python 3.12.1';
  it.each([
    [{}, /Python 3.10 or later.*could not be run.*apt install python3/],
    [{ python3: 'echo Python 3.9.6' }, /Python 3.10 or later.*is version 3.9.6/],
    [{ python3: `${python3}; [ "$1" = --version ]` }, /lacks venv.*python3-venv/],
    [{ python3 }, /Java 17 or later.*could not be run/],
    [{ python3, java: `echo 'java version "1.8.0_392"' >&2` }, /Java 17 or later.*is version 1.8.0_392/],
    [{ python3, java: `echo 'openjdk version "21" 2023-09-19' >&2` }, /Maven.*apt install maven/],
  ])('says what to install on a machine with only %j', async (programs, message) => {
    for (const [name, script] of Object.entries(programs)) {
      await writeFile(join(folder, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
    }
    vi.stubEnv('PATH', folder);
    vi.stubEnv('JAVA_HOME', undefined);
    const start = startServices({ folder });
    await expect(start).rejects.toThrow(MissingPrerequisiteError);
    await expect(start).rejects.toThrow(message);
  });
});

describe('the download cache', () => {
  it('forgets a failed download, and then downloads once for all who ask', async () => {
    const failing = cachedFolder('tool', async (target) => {
      await writeFile(join(target, 'half'), '');
      throw new Error('connection lost');
    });
    await expect(failing).rejects.toThrow('connection lost');

    const download = vi.fn((target: string) => writeFile(join(target, 'whole'), ''));
    const paths = await Promise.all([cachedFolder('tool', download), cachedFolder('tool', download)]);
    expect(download).toHaveBeenCalledOnce();
    for (const path of paths) expect(await readdir(path)).toEqual(['whole']);
  });
});

it('shows the log of a server that exits while starting', async () => {
  const start = daemon('server', folder).start({
    command: process.execPath,
    args: (tag) => ['-e', 'console.error("port taken")', tag],
    isReady: () => false,
  });
  await expect(start).rejects.toThrow(/server exited while starting.*server\.log:\nport taken/);
});

it("overrides a user's own AWS settings", async () => {
  const credentials = join(folder, 'credentials');
  await writeFile(credentials, '[work]\naws_access_key_id=theirs\naws_secret_access_key=theirs\n');
  vi.stubEnv('AWS_SHARED_CREDENTIALS_FILE', credentials);
  vi.stubEnv('AWS_PROFILE', 'work');
  vi.stubEnv('AWS_SESSION_TOKEN', 'theirs');
  vi.stubEnv('AWS_ENDPOINT_URL_SECRETS_MANAGER', 'http://127.0.0.1:1');
  const endpoint = 'http://127.0.0.1:2';
  for (const [name, value] of Object.entries(servicesEnvironment({ brokers: [], endpoint }))) {
    vi.stubEnv(name, value);
  }

  const { accessKeyId, sessionToken } = await (await findTarget(undefined)).credentials();
  expect([accessKeyId, sessionToken]).toEqual(['local', undefined]);
  expect(process.env.AWS_ENDPOINT_URL_SECRETS_MANAGER).toBe(endpoint);
});
