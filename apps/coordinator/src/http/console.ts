import { existsSync } from 'node:fs';
import { join } from 'node:path';
import fastifyStatic from '@fastify/static';
import { SlotwiseError } from '@slotwise/protocol';
import type { FastifyInstance } from 'fastify';

const NOT_A_SCREEN = /^\/(v\d+|assets|docs)(\/|$)/;

/** Serves the console's files, and its page for every path that one of its screens could have. */
export async function serveConsole(app: FastifyInstance, root: string): Promise<void> {
  const isBuilt = existsSync(join(root, 'index.html'));
  if (isBuilt) {
    // Each file gets a route at start-up, so that no request's path reaches the file system.
    await app.register(fastifyStatic, { root, wildcard: false, dotfiles: 'ignore' });
  }
  app.setNotFoundHandler((request, reply) => {
    const [path = ''] = request.url.split('?');
    const wantsPage = request.method === 'GET' && request.headers.accept?.includes('text/html');
    if (isBuilt && wantsPage && !NOT_A_SCREEN.test(path)) return reply.sendFile('index.html');
    throw new SlotwiseError('not-found', `There is no ${request.method} ${path}. The routes are listed at /docs.`);
  });
}
