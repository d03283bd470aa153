import type { Server } from 'node:http';
import cookie from '@fastify/cookie';
import helmet from '@fastify/helmet';
import { SlotwiseError } from '@slotwise/protocol';
import Fastify, { type FastifyBaseLogger, type FastifyInstance, LogController } from 'fastify';
import type { Coordinator } from '../coordinator.ts';
import { serveApi } from './api.ts';
import { serveConsole } from './console.ts';
import { Feed } from './feed.ts';
import { BODY_LIMIT, sendProblem } from './problems.ts';

export interface AppOptions {
  /** The folder of the built console. */
  consoleDir: string;
}

const CONTENT_POLICY = {
  defaultSrc: ["'self'"],
  imgSrc: ["'self'", 'data:'],
  objectSrc: ["'none'"],
  baseUri: ["'none'"],
  formAction: ["'self'"],
  frameAncestors: ["'none'"],
};

/** The whole HTTP face of a coordinator, not yet listening. */
export async function createApp(coordinator: Coordinator, options: AppOptions): Promise<FastifyInstance> {
  const app = Fastify<Server>({
    loggerInstance: coordinator.core.log as FastifyBaseLogger,
    bodyLimit: BODY_LIMIT,
    requestTimeout: 60_000,
    routerOptions: { ignoreTrailingSlash: true, maxParamLength: 1000 },
    frameworkErrors: sendProblem,
    logController: new LogController({ disableRequestLogging: true }),
  });
  app.setErrorHandler(sendProblem);
  acceptOnlyJson(app);
  await app.register(helmet, {
    contentSecurityPolicy: { useDefaults: false, directives: CONTENT_POLICY },
    hsts: false,
  });
  await app.register(cookie);

  const feed = new Feed(coordinator);
  app.addHook('preClose', (done) => (feed.close(), done()));
  app.get('/healthz', () => ({ status: 'ok' }));
  serveApi(app, coordinator, feed);
  await serveConsole(app, options.consoleDir);
  return app;
}

/** A page of another site can post a form or plain text unasked, but not JSON. An empty body may have any type. */
function acceptOnlyJson(app: FastifyInstance): void {
  const parseJson = app.getDefaultJsonParser('error', 'error');
  app.removeAllContentTypeParsers();
  app.addContentTypeParser<string>('*', { parseAs: 'string' }, (request, text, done) => {
    if (text.trim() === '') return done(null, undefined);
    if (!/^application\/json\s*(;|$)/i.test(request.headers['content-type'] ?? '')) {
      return done(Object.assign(new Error('Not JSON'), { statusCode: 415 }));
    }
    // JSON.parse's own message quotes the text, which may hold a password.
    void parseJson(request, text, (error, body) =>
      done(error && new SlotwiseError('invalid-request', 'The body is not valid JSON.'), body),
    );
  });
}
