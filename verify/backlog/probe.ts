// Runs in the function's process, in front of the bundle, and says what that process has used when asked.
import { subscribe } from 'node:diagnostics_channel';
import { existsSync, readFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import { pathToFileURL } from 'node:url';

export interface ProcessUsage {
  readonly cpuMs: number;
  readonly peakKb: number;
  /** To and from DynamoDB, with the headers. */
  readonly bytes: number;
}

type Handler = (event: unknown, context: unknown) => Promise<unknown>;

const dynamoPort = Number(new URL(process.env.AWS_ENDPOINT_URL_DYNAMODB ?? '').port);
const sockets: Socket[] = [];
subscribe('net.client.socket', (message) => {
  const { socket } = message as { socket: Socket };
  socket.once('connect', () => socket.remotePort === dynamoPort && sockets.push(socket));
});

const bundle = (await import(pathToFileURL(process.env.BACKLOG_BUNDLE ?? '').href)) as { handler: Handler };

async function measure(): Promise<ProcessUsage> {
  await new Promise((resolve) => process.stdout.write('', resolve));
  const { user, system } = process.cpuUsage();
  // On Linux, maxRSS starts from the parent's.
  const status = existsSync('/proc/self/status') ? readFileSync('/proc/self/status', 'utf8') : '';
  return {
    cpuMs: (user + system) / 1000,
    peakKb: Number(/VmHWM:\s*(\d+)/.exec(status)?.[1] ?? process.resourceUsage().maxRSS),
    bytes: sockets.reduce((sum, { bytesRead, bytesWritten }) => sum + bytesRead + bytesWritten, 0),
  };
}

export const handler: Handler = (event, context) =>
  event === 'measure' ? measure() : bundle.handler(event, context);
