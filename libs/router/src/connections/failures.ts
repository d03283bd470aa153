import { type MapNode } from '@slotwise/protocol/wire';
import { ClientError, type ClientErrorCode } from '../errors.ts';
import type { Call } from './call.ts';

/** An error that names the command, its slot and its node. Keys and values stay out, since errors get logged. */
export function failure(code: ClientErrorCode, call: Call, node: MapNode | undefined, what: string, cause?: unknown) {
  const [slot] = call.slots;
  const place = (slot === undefined ? '' : ` for slot ${slot}`) + (node ? ` on ${nameOf(node)}` : '');
  return new ClientError(code, `${call.command.name.toUpperCase()}${place} ${what}`, { node: node?.id, slot, cause });
}

export const nameOf = (node: MapNode): string => `node ${node.id} (${node.host}:${node.port})`;

/** For a call that was written and never answered. */
export function unanswered(code: ClientErrorCode, call: Call, node: MapNode, why: string, cause?: unknown) {
  // Libraries know a call that they ended themselves, by `disconnect`, by the exact text of its error.
  if (cause instanceof ClientError && cause.code === 'closed') {
    const place = { node: node.id, slot: call.slots[0] };
    return call.command.readOnly ? cause : new ClientError('outcome-unknown', cause.message, place);
  }
  return call.command.readOnly
    ? failure(code, call, node, `got no reply: ${why}`, cause)
    : failure('outcome-unknown', call, node, `got no reply, outcome unknown (it may have been applied): ${why}`, cause);
}

/** Gives a server's error the `command` that ioredis gives it, and the fields of our own errors. */
export function withCallDetails(error: Error, call: Call, node: MapNode): Error {
  if (error instanceof ClientError) return error;
  const command = { name: call.command.spelling, args: call.command.name === 'auth' ? [] : call.args };
  return Object.assign(error, { command, code: error.message.split(' ', 1)[0], node: node.id, slot: call.slots[0] });
}
