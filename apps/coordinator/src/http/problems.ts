import { maxHeaderSize, STATUS_CODES } from 'node:http';
import type { Socket } from 'node:net';
import { PlacementError } from '@slotwise/placement';
import { ERROR_STATUS, type ErrorCode, type Problem, SlotwiseError } from '@slotwise/protocol';
import type { FastifyError, FastifyReply, FastifyRequest } from 'fastify';
import { GUESS_WINDOW_SECONDS } from '../services/access/guess-limiter.ts';

function problem(code: ErrorCode, detail: string, status: number = ERROR_STATUS[code]): Problem {
  return { type: `urn:slotwise:problem:${code}`, title: STATUS_CODES[status]!, status, code, detail };
}

/** Turns any error into a problem document. An unexpected error may hold a secret, so its text stays in the log. */
function problemOf(error: unknown, request: FastifyRequest): Problem {
  if (error instanceof SlotwiseError) {
    const { code, message, checks, needs, template, sessionEnded } = error;
    return { ...problem(code, message), checks, needs, template, sessionEnded };
  }
  if (error instanceof PlacementError) {
    return problem(error.code === 'limit-exceeded' ? error.code : 'invalid-request', error.message);
  }
  const { statusCode = 500, message } = error as FastifyError;
  if (statusCode === 413) {
    const limit = request.routeOptions.bodyLimit.toLocaleString('en');
    return problem('limit-exceeded', `The body may be at most ${limit} bytes.`, 413);
  }
  if (statusCode === 415) return problem('invalid-request', 'Send the body with Content-Type: application/json.', 415);
  if (statusCode < 500) return problem('invalid-request', message, statusCode);
  return problem('internal', "Something unforeseen went wrong. The coordinator's log has the cause.");
}

export function sendProblem(error: unknown, request: FastifyRequest, reply: FastifyReply): void {
  const answer = problemOf(error, request);
  if (answer.status >= 500 && answer.status !== 503)
    request.log.error({ err: error, route: request.routeOptions.url }, 'Request failed');
  if (answer.status === 401) reply.header('www-authenticate', 'Bearer');
  if (answer.status === 429) reply.header('retry-after', GUESS_WINDOW_SECONDS);
  reply.code(answer.status).type('application/problem+json').send(JSON.stringify(answer));
}

/** Answers input that could not be parsed as an HTTP request, such as a URL that is too long. */
export function refuseUnreadable(error: NodeJS.ErrnoException, socket: Socket): void {
  const answer =
    error.code === 'HPE_HEADER_OVERFLOW'
      ? problem('limit-exceeded', `The address and headers may be at most ${maxHeaderSize} bytes together.`, 431)
      : problem('invalid-request', 'The request is not valid HTTP, or did not arrive in time.');
  const body = JSON.stringify(answer);
  const head = `HTTP/1.1 ${answer.status} ${answer.title}\r\ncontent-type: application/problem+json\r\nconnection: close`;
  if (socket.writable) socket.write(`${head}\r\ncontent-length: ${body.length}\r\n\r\n${body}`);
  socket.destroy();
}
