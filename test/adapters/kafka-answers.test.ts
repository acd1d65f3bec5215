import { once } from 'node:events';
import { createServer, type AddressInfo } from 'node:net';
import { expect, it, onTestFinished, vi } from 'vitest';
import { kafkaLog } from '../../src/adapters/kafka/log.ts';
import { kafkaSettings } from '../../src/adapters/kafka/settings.ts';
import { API, onFrames } from '../support/fault-proxy.ts';
import { record } from '../support/records.ts';

const [LIST_OFFSETS, API_VERSIONS] = [2, 18];
const [UNKNOWN_TOPIC, DUPLICATE_SEQUENCE] = [3, 46];

const int16 = (value: number) => [(value >> 8) & 255, value & 255];
const int32 = (value: number) => [...int16(value >> 16), ...int16(value)];
const int64 = (value: number) => [...int32(0), ...int32(value)];
const text = (value: string) => [...int16(value.length), ...Buffer.from(value)];
const list = (...items: number[][][]) => [...int32(items.length), ...items.flat(2)];

/** A broker with the one partition of "orders", in states that a local one cannot be held in. */
async function startBroker({
  startingFor = 0,
  leader = 1,
  produceErrors = [] as number[],
  findTime = () => {},
} = {}) {
  const seen = { lookUps: 0, batches: 0 };
  function metadata() {
    const isStarting = seen.lookUps++ < startingFor;
    const brokers = isStarting ? list() : list([int32(1), text('127.0.0.1'), int32(port), text('rack')]);
    const partitions = isStarting
      ? list()
      : list([int16(0), int32(0), int32(leader), list(), list(), list()]);
    const topic = [int16(isStarting ? UNKNOWN_TOPIC : 0), text('orders'), [0], partitions];
    return [int32(0), brokers, text('cluster'), int32(1), list(topic)];
  }
  function produce() {
    seen.batches++;
    const outcome = [int32(0), int16(produceErrors.shift() ?? 0), int64(0), int64(0), int64(0)];
    return [list([text('orders'), list(outcome)]), int32(0)];
  }
  const answers: Record<number, () => number[][]> = {
    [API_VERSIONS]: () => [int16(0), list(), int32(0)],
    [API.initProducerId]: () => [int32(0), int16(0), int64(7), int16(0)],
    [API.metadata]: metadata,
    [API.produce]: produce,
    [LIST_OFFSETS]: () => [int32(0), list([text('orders'), list([int32(0), int16(0), int64(0), int64(7)])])],
  };
  const server = createServer((socket) => {
    socket.on('error', () => {});
    onFrames(socket, (frame) => {
      if (frame.readInt16BE(4) === LIST_OFFSETS && frame.readBigInt64BE(frame.length - 8) > 0) findTime();
      const answer = [...frame.subarray(8, 12), ...answers[frame.readInt16BE(4)]!().flat()];
      socket.write(Buffer.from([...int32(answer.length), ...answer]));
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const { port } = server.address() as AddressInfo;
  return { address: `127.0.0.1:${port}`, seen };
}

/** It asks the first broker first. */
function logOf(...brokers: { address: string }[]) {
  const random = vi.spyOn(Math, 'random').mockReturnValue(0);
  const log = kafkaLog(kafkaSettings({}, brokers.map(({ address }) => address).join()));
  onTestFinished(() => {
    random.mockRestore();
    return log.close();
  });
  return log;
}

it('does not believe a starting broker, which knows no broker, that a topic is missing', async () => {
  const broker = await startBroker({ startingFor: 3 });
  await logOf(broker).append('orders', [record('a')]);
  expect(broker.seen.batches).toBe(1);
  expect(await logOf(await startBroker({ startingFor: 1 })).brokers()).toBe(1);
});

it('asks another bootstrap broker when the answers of one keep leading nowhere', async () => {
  const [cutOff, current] = [await startBroker({ leader: -1 }), await startBroker()];
  await logOf(cutOff, current).append('orders', [record('a')], 4_000);
  expect([cutOff.seen.batches, current.seen.batches]).toEqual([0, 1]);
});

it('does not send a batch again that the broker calls a duplicate', async () => {
  const broker = await startBroker({ produceErrors: [DUPLICATE_SEQUENCE] });
  await logOf(broker).append('orders', [record('a')], 2_000);
  expect(broker.seen.batches).toBe(1);
});

it('tries again after the newer errors that may pass, and names those that do not', async () => {
  const broker = await startBroker({ produceErrors: [89, 100, 103, 0, 90] });
  const log = logOf(broker);
  await log.append('orders', [record('a')]);
  expect(broker.seen.batches).toBe(4);
  await expect(log.append('orders', [record('b')])).rejects.toThrow('error 90 (PRODUCER_FENCED)');
});

it('gives a look-up by time the 30 s that tiered storage may take', async () => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  const findTime = vi.fn(() => void vi.advanceTimersByTime(30_000));
  expect(await logOf(await startBroker({ findTime })).offsetsAt('orders', 1)).toEqual(new Map([[0, 7]]));
  expect(findTime).toHaveBeenCalledOnce();
});

it('gives each waiting append up at its own deadline, in whatever order they came', async () => {
  const log = logOf(await startBroker({ leader: -1 }));
  const endings: string[] = [];
  await Promise.all(
    [600, 50, 300].map((timeoutMs) =>
      log.append('orders', [record('a')], timeoutMs).catch((error: Error) => endings.push(error.message)),
    ),
  );
  expect(endings.map((message) => /gave up after (\d+) ms/.exec(message)?.[1])).toEqual(['50', '300', '600']);
});
