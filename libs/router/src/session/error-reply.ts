import { encodeError } from '@slotwise/resp';
import { ClientError } from '../errors.ts';

const HAS_REDIS_CODE = /^[A-Z]{2,} /;
const BORROWED_CODE = /^(ERR|CROSSSLOT) /;

/**
 * Encodes an error as a reply. A server's error passes as it is. Ours begin with ERR and then name their code, because
 * client libraries retry after codes such as TRYAGAIN, and a write whose outcome is unknown must not run twice.
 */
export function encodeFailure(error: Error): string {
  const { message } = error;
  if (error instanceof ClientError)
    return encodeError(BORROWED_CODE.test(message) ? message : `ERR ${error.code}: ${message}`);
  const isFromServer = error.name === 'ReplyError';
  return encodeError(isFromServer || HAS_REDIS_CODE.test(message) ? message : `ERR ${message}`);
}
