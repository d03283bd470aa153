import { hash } from 'node:crypto';
import { Command as IoredisCommand } from 'ioredis';
import type { Command } from '@slotwise/resp';
import type { Call } from '@slotwise/router';

type ArgumentTransformer = (args: unknown[]) => unknown[];
type ReplyTransformer = (reply: unknown, context: object) => unknown;

/**
 * The tables that `setArgumentTransformer` and `setReplyTransformer` fill, by a command's name as it is spelled. They
 * are private, so package.json pins ioredis to one version. The only public way to run a transformer is to make an
 * ioredis `Command` for every call, which costs a quarter of the SDK's pipelined rate.
 */
const { argument: argumentTransformers, reply: replyTransformers } = (
  IoredisCommand as unknown as {
    _transformer: {
      argument: Record<string, ArgumentTransformer | undefined>;
      reply: Record<string, ReplyTransformer | undefined>;
    };
  }
)._transformer;

export const argumentTransformerOf = ({ spelling }: Command) => argumentTransformers[spelling];

/**
 * ioredis's own transformer for HGETALL looks each field up twice, which takes a quarter off the rate of a large hash, so
 * `toObject` stands in for it. The application may have replaced it before this module loads, and only a digest of its
 * source tells the two apart.
 */
const IOREDIS_HGETALL = [replyTransformers.hgetall].find(
  (transform) => hash('sha1', String(transform)) === 'eb857e27bf2e2bd231f8038e6555f50f1ed67e63',
);

function toObject(reply: unknown): unknown {
  if (!Array.isArray(reply)) return reply;
  const fields: Record<string, unknown> = {};
  for (let i = 0; i < reply.length; i += 2) {
    const field = String(reply[i]);
    const value: unknown = reply[i + 1];
    if (field !== '__proto__') fields[field] = value;
    else Object.defineProperty(fields, field, { value, configurable: true, enumerable: true, writable: true });
  }
  return fields;
}

/** Returns the reply transformer that ioredis or the application has set for a command, if there is one. */
export function replyTransformerOf({ spelling }: Command): Call['transformReply'] {
  const transform = replyTransformers[spelling];
  if (transform === undefined) return undefined;
  if (transform === IOREDIS_HGETALL) return toObject;
  return (reply) => {
    try {
      return transform(reply, { commandName: spelling, protocol: 2, replyMapping: 'legacy' });
    } catch (error) {
      return error instanceof Error ? error : new Error(String(error));
    }
  };
}
