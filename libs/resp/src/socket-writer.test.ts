import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { borrow } from './buffer-pool.ts';
import { writeCopy } from './socket-writer.ts';

test('bytes that wait for a slow reader survive the reuse of their source and of the pool', async () => {
  const server = createServer().listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  const reader = connect((server.address() as AddressInfo).port, '127.0.0.1');
  const [socket] = (await once(server, 'connection')) as [Socket];

  const source = Buffer.alloc(1 << 20);
  const sent: Buffer[] = [];
  while (socket.writableLength < 3 * source.length) {
    sent.push(Buffer.from(source.fill(sent.length + 1)));
    writeCopy(socket, [source], source.length);
    borrow(source.length).fill(0);
  }
  socket.end();
  expect((await buffer(reader)).equals(Buffer.concat(sent))).toBe(true);
});
