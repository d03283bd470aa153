import type { MapNode } from '@slotwise/protocol/wire';
import { ClientError, type ClientErrorCode } from '../errors.ts';
import type { Call } from './call.ts';

/** Makes an error that names the command, its slot and its node. Keys and values stay out, since errors get logged. */
export function callError(code: ClientErrorCode, call: Call, node: MapNode | undefined, what: string, cause?: unknown) {
  const [slot] = call.slots;
  const place = (slot === undefined ? '' : ` for slot ${slot}`) + (node ? ` on ${nameOf(node)}` : '');
  return new ClientError(code, `${call.command.name.toUpperCase()}${place} ${what}`, { node: node?.id, slot, cause });
}

export const nameOf = (node: MapNode): string => `node ${node.id} (${node.host}:${node.port})`;

export const isClosedByCaller = (cause: unknown): cause is ClientError & { code: 'closed' } =>
  cause instanceof ClientError && cause.code === 'closed';

/** Makes the error for a call that was sent and never answered. */
export function noReplyError(code: ClientErrorCode, call: Call, node: MapNode, why: string, cause?: unknown) {
  // Libraries recognise a call that their own `disconnect` ended by the exact text of its error.
  if (isClosedByCaller(cause)) {
    const place = { node: node.id, slot: call.slots[0] };
    return call.command.readOnly ? cause : new ClientError('outcome-unknown', cause.message, place);
  }
  return call.command.readOnly
    ? callError(code, call, node, `got no reply: ${why}`, cause)
    : callError(
        'outcome-unknown',
        call,
        node,
        `got no reply, outcome unknown (it may have been applied): ${why}`,
        cause,
      );
}

/** Adds ioredis's `command` field and our `code`, `node` and `slot` to a server's error. */
export function withCallDetails(error: Error, call: Call, node: MapNode): Error {
  if (error instanceof ClientError) return error;
  const command = { name: call.command.spelling, args: call.command.name === 'auth' ? [] : call.args };
  return Object.assign(error, { command, code: error.message.split(' ', 1)[0], node: node.id, slot: call.slots[0] });
}
