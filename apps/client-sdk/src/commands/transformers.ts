import { Command as IoredisCommand } from 'ioredis';
import type { Command } from '@slotwise/resp';
import type { Call } from '@slotwise/router';

type ArgumentTransformer = (args: unknown[]) => unknown[];
type ReplyTransformer = (reply: unknown, context: object) => unknown;

/** ioredis has methods that fill these tables, and none that reads them. They go by a command's name as it is spelled. */
const { argument: argumentTransformers, reply: replyTransformers } = (
  IoredisCommand as unknown as {
    _transformer: {
      argument: Record<string, ArgumentTransformer | undefined>;
      reply: Record<string, ReplyTransformer | undefined>;
    };
  }
)._transformer;

export const argumentTransformerOf = ({ spelling }: Command) => argumentTransformers[spelling];

/** ioredis's own transformer for HGETALL looks each field up twice. If its text ever changes, it is simply used. */
const OWN_HGETALL = [replyTransformers.hgetall].find((each) => String(each).includes('ioredis/issues/1267'));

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

/** What ioredis would do to the command's reply, with the transformers that the application has given it. */
export function shapeOf({ spelling }: Command): Call['shape'] {
  const transform = replyTransformers[spelling];
  if (transform === undefined) return undefined;
  if (transform === OWN_HGETALL) return toObject;
  return (reply) => {
    try {
      return transform(reply, { commandName: spelling, protocol: 2, replyMapping: 'legacy' });
    } catch (error) {
      return error instanceof Error ? error : new Error(String(error));
    }
  };
}
