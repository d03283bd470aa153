import { existsSync } from 'node:fs';
import { join } from 'node:path';
import fastifyStatic from '@fastify/static';
import type { FastifyInstance } from 'fastify';
import type { Fallback } from './unknown-route.ts';

const NOT_A_SCREEN = /^\/(v\d+|assets|docs)(\/|$)/;

/**
 * Serves the console's files. Gives a fallback that sends its page for every path that one of its screens could have.
 */
export async function serveConsole(app: FastifyInstance, root: string): Promise<Fallback> {
  if (!existsSync(join(root, 'index.html'))) return () => undefined;
  // Each file gets a route at start-up, so that no request's path reaches the file system.
  await app.register(fastifyStatic, { root, wildcard: false, dotfiles: 'ignore' });
  return ({ method, headers, url }, reply) => {
    const wantsPage = method === 'GET' && headers.accept?.includes('text/html');
    return wantsPage && !NOT_A_SCREEN.test(url.split('?')[0]!) ? reply.sendFile('index.html') : undefined;
  };
}
