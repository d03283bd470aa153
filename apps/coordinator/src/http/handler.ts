import type { Readable } from 'node:stream';
import type { RouteName, RouteParams, RouteResponse, Routes } from '@slotwise/protocol';
import type { FastifyReply, FastifyRequest } from 'fastify';
import type { z } from 'zod';
import type { Caller } from '../services/access/access.ts';

/** A request that is authorized and valid. Its path parameters are fields of their own. */
export type Call<N extends RouteName> = RouteParams<N> & {
  query: Routes[N] extends { query: infer S } ? z.output<S> : undefined;
  body: Routes[N] extends { body: infer S } ? z.output<S> : undefined;
  caller: Routes[N]['allow'] extends 'open' ? undefined : Caller;
  /** The name of the caller's token. */
  actor: string;
  request: FastifyRequest;
  reply: FastifyReply;
};

/**
 * Gives the answer, which is checked against the route's schema and stripped to it. A handler may instead give a stream
 * of JSON text, or give `reply` once it has sent an answer itself.
 */
export type Handler<N extends RouteName> = (
  call: Call<N>,
) => RouteResponse<N> | Promise<RouteResponse<N> | Readable> | FastifyReply;

export type Handlers = { [N in RouteName]: Handler<N> };
