// The entry point of a worker process. It ends by itself if the primary process does.
import type { Socket } from 'node:net';
import { ignore } from '@slotwise/router';
import { createBirpc } from 'birpc';
import { pino } from 'pino';
import { routerSettings } from './config.ts';
import { RespServer, type SharedServices } from './resp-server.ts';
import type { WorkerCalls } from './worker-process.ts';

// A terminal or a service manager signals every process, but the primary process decides when this one drains.
process.on('SIGINT', ignore).on('SIGTERM', ignore);
process.on('disconnect', () => process.exit());

let server: RespServer | undefined;

const services: SharedServices = createBirpc<SharedServices, WorkerCalls>(
  {
    start(config, current) {
      server = new RespServer(config, routerSettings(config, pino({ level: config.logLevel })), current, services);
    },
    revoke: (credential) => server?.revoke(credential),
    metrics: () => server!.metrics(),
    drain: async () => server?.drain(),
  },
  {
    post: (message) => process.send!(message),
    on: (receive) => process.on('message', (message) => typeof message !== 'string' && receive(message)),
    timeout: -1,
  },
);

process.on('message', (message, socket) => {
  if (message !== 'connection') return;
  process.send!('accepted');
  if (socket) server!.accept((socket as Socket).on('error', ignore));
});

process.send!('ready');
