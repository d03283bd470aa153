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

/** Returns the reply transformer that ioredis or the application has set for a command, if there is one. */
export function replyTransformerOf({ spelling }: Command): Call['transformReply'] {
  const transform = replyTransformers[spelling];
  if (transform === undefined) return undefined;
  return (reply) => {
    try {
      return transform(reply, { commandName: spelling, protocol: 2, replyMapping: 'legacy' });
    } catch (error) {
      return error instanceof Error ? error : new Error(String(error));
    }
  };
}
