import { type Argument, readStreamOptions, wordAt } from '@slotwise/resp';
import { ask, type Call } from '../connections/call.ts';
import { clock } from '../clock.ts';
import { ClientError, closedError, ignore } from '../errors.ts';
import { type ExclusiveConnection, NOT_ON_SUCCESSOR } from '../routing/exclusive-connection.ts';
import type { ExclusiveConnections } from '../routing/exclusive-connections.ts';
import { refusalOf } from '../routing/refusals.ts';
import type { Router } from '../routing/router.ts';
import { ON_SUCCESSOR } from '../routing/settlement.ts';

/** The index of each blocking command's timeout among its arguments, counted from the end if negative. */
const TIMEOUT_AT = new Map(
  Object.entries({
    ...{ blpop: -1, brpop: -1, brpoplpush: -1, blmove: -1, bzpopmin: -1, bzpopmax: -1 },
    ...{ blmpop: 0, bzmpop: 0, bzmove: 3, blmovem: 4 },
  }),
);

const readsStreams = (name: string) => name === 'xread' || name === 'xreadgroup';

export const mayBlock = (name: string): boolean => TIMEOUT_AT.has(name) || readsStreams(name);

/** Returns the index of a call's timeout argument, or undefined if the call does not block. */
export function timeoutPlace({ command: { name }, args }: Pick<Call, 'command' | 'args'>): number | undefined {
  const place = TIMEOUT_AT.get(name);
  if (place !== undefined) return place < 0 ? args.length + place : place;
  return readsStreams(name) ? readStreamOptions(args).timeoutPlace : undefined;
}

/** Replaces XREAD's `$` with the stream's last id. Sent again after a move, `$` would skip entries added in between. */
async function resolveLastIds(router: Router, { args, slot }: Call, keyPlaces: number[]): Promise<void> {
  const resolve = async (place: number) => {
    const last = await router
      .askSlot<[string][]>(slot, ['xrevrange', args[place]!, '+', '-', 'count', '1'])
      .catch((error: Error) => {
        // XREAD itself will report the wrong type.
        if (error.message.startsWith('WRONGTYPE')) return [];
        throw error;
      });
    args[place + keyPlaces.length] = last[0]?.[0] ?? '0-0';
  };
  await Promise.all(keyPlaces.filter((place) => wordAt(args, place + keyPlaces.length) === '$').map(resolve));
}

const SLOT_OUTDATED = new Error('The keys were given other slots while the call waited for a connection.');

const isRefused = (call: Call, error: Error) =>
  refusalOf(call, error) !== undefined || error.message.startsWith('UNBLOCKED');

/** Whether a call lost its reply because its server failed, and a replica has since taken that server's place. */
async function hasFailedOver(exclusive: ExclusiveConnections, used: ExclusiveConnection, slot: number, error: Error) {
  if (!(error instanceof ClientError) || error.code !== 'outcome-unknown' || error.cause === ON_SUCCESSOR) return false;
  await exclusive.reach(slot).catch(ignore);
  return used.isReplaced;
}

/** Runs a blocking call on a connection of its own, and follows its slot for as long as its timeout lasts. */
export async function block(
  router: Router,
  exclusive: ExclusiveConnections,
  call: Call,
  keyPlaces: number[],
  place: number,
): Promise<unknown> {
  const { command, args } = call;
  const signal = call.extras?.signal;
  const unitMs = readsStreams(command.name) ? 1 : 1000;
  const timeoutMs = Number(String(args[place])) * unitMs;
  const endsAt = timeoutMs > 0 ? clock() + timeoutMs : Infinity;
  if (command.name === 'xread') await resolveLastIds(router, call, keyPlaces);

  for (let losses = 0, words: Argument[] = args; ;) {
    let used: ExclusiveConnection | undefined;
    let hasBlocked = false;
    const { lastStaleOrder } = router;
    const { slot } = call.order <= lastStaleOrder ? router.relocate(call) : call;
    try {
      return await exclusive.lend(slot, !command.readOnly, (connection) => {
        if (router.lastStaleOrder !== lastStaleOrder)
          return (exclusive.release(connection), Promise.reject(SLOT_OUTDATED));
        if (signal?.aborted) return (exclusive.release(connection), Promise.reject(closedError()));
        const halfClose = () => connection.finish();
        signal?.addEventListener('abort', halfClose);
        const leftMs = Math.max(1, Math.ceil(endsAt - clock()));
        if (words !== args && endsAt < Infinity) words[place] = String(leftMs / unitMs);
        used = connection;
        connection.timeoutMs += leftMs;
        // A call that is served at once is answered together with this PING, so a PONG alone shows that it has blocked.
        connection.ask('ping').then(() => (hasBlocked = true), ignore);
        const reply = ask(
          [command.spelling, ...words],
          (sent) => connection.send(Object.assign(sent, { slot })),
          call.form,
        );
        // A connection that was refused would be refused again, so it does not return to the pool.
        reply.catch((error: Error) => isRefused(call, error) && connection.close());
        return reply.finally(() => {
          signal?.removeEventListener('abort', halfClose);
          exclusive.release(connection);
        });
      });
    } catch (thrown) {
      const error = thrown as Error;
      if (error === SLOT_OUTDATED) continue;
      if (!used) throw error;
      const isLostRead = error instanceof ClientError && error.code === 'connection-lost' && ++losses < 3;
      const isAbsent = error.cause === NOT_ON_SUCCESSOR && ++losses < 2;
      const canRetry = isLostRead || isAbsent || isRefused(call, error);
      if (!canRetry && !(hasBlocked && (await hasFailedOver(exclusive, used, slot, error)))) throw error;
      await exclusive.reach(slot);
      // If the map still names this user, the error is real: the command is forbidden, or the stream was deleted.
      if (/^NOPERM|no longer exists/.test(error.message) && exclusive.owns(used, slot)) throw error;
      words = [...args];
    }
  }
}
