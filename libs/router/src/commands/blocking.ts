import { type Argument, readStreamOptions, wordAt } from '@slotwise/resp';
import { ask, type Call } from '../connections/call.ts';
import type { Connection } from '../connections/connection.ts';
import { UNCONFIRMED } from '../connections/replica-wait.ts';
import { clock } from '../connections/write-scheduler.ts';
import { ClientError, closedError, ignore } from '../errors.ts';
import type { ExclusiveConnections } from '../routing/exclusive-connections.ts';
import { refusalOf } from '../routing/refusals.ts';
import type { Router } from '../routing/router.ts';

/** The place of the timeout, counted from the end if negative. */
const TIMEOUT_AT = new Map(
  Object.entries({
    ...{ blpop: -1, brpop: -1, brpoplpush: -1, blmove: -1, bzpopmin: -1, bzpopmax: -1 },
    ...{ blmpop: 0, bzmpop: 0, bzmove: 3, blmovem: 4 },
  }),
);

const readsStreams = (name: string) => name === 'xread' || name === 'xreadgroup';

export const mayBlock = (name: string): boolean => TIMEOUT_AT.has(name) || readsStreams(name);

/** Where a call's timeout stands, if it blocks. */
export function timeoutPlace({ command: { name }, args }: Pick<Call, 'command' | 'args'>): number | undefined {
  const place = TIMEOUT_AT.get(name);
  if (place !== undefined) return place < 0 ? args.length + place : place;
  return readsStreams(name) ? readStreamOptions(args).timeoutPlace : undefined;
}

/** `$` means "after the last entry now". Sent again after a move, it would skip what was added in between. */
async function pinLastIds(router: Router, { args, slot }: Call, keyPlaces: number[]): Promise<void> {
  const pin = async (place: number) => {
    const last = await router
      .askSlot<[string][]>(slot, ['xrevrange', args[place]!, '+', '-', 'count', '1'])
      .catch((error: Error) => {
        // XREAD itself will report the wrong type.
        if (error.message.startsWith('WRONGTYPE')) return [];
        throw error;
      });
    args[place + keyPlaces.length] = last[0]?.[0] ?? '0-0';
  };
  await Promise.all(keyPlaces.filter((place) => wordAt(args, place + keyPlaces.length) === '$').map(pin));
}

const SLOT_OUTDATED = new Error('The keys were given other slots while the call waited for a connection.');

const isRefused = (call: Call, error: Error) =>
  refusalOf(call, error) !== undefined || error.message.startsWith('UNBLOCKED');

/** Whether a call got no reply because its server failed, and the node has failed over by the time it answers again. */
async function hasFailedOver(exclusive: ExclusiveConnections, used: Connection, slot: number, error: Error) {
  if (!(error instanceof ClientError) || error.code !== 'outcome-unknown' || error.cause === UNCONFIRMED) return false;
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
  if (command.name === 'xread') await pinLastIds(router, call, keyPlaces);

  for (let losses = 0, words: Argument[] = args; ;) {
    let used: Connection | undefined;
    let hasBlocked = false;
    const { staleThrough } = router;
    const { slot } = call.order <= staleThrough ? router.relocate(call) : call;
    try {
      return await exclusive.lend(slot, (connection) => {
        if (router.staleThrough !== staleThrough) return (exclusive.release(connection), Promise.reject(SLOT_OUTDATED));
        if (signal?.aborted) return (exclusive.release(connection), Promise.reject(closedError()));
        const hangUp = () => connection.finish();
        signal?.addEventListener('abort', hangUp);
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
          signal?.removeEventListener('abort', hangUp);
          exclusive.release(connection);
        });
      });
    } catch (thrown) {
      const error = thrown as Error;
      if (error === SLOT_OUTDATED) continue;
      if (!used) throw error;
      const isLostRead = error instanceof ClientError && error.code === 'connection-lost' && ++losses < 3;
      const goesOn = isLostRead || isRefused(call, error);
      if (!goesOn && !(hasBlocked && (await hasFailedOver(exclusive, used, slot, error)))) throw error;
      await exclusive.reach(slot);
      // If the map still names this user, the denial is no redirect, and a missing stream was deleted rather than moved.
      if (/^NOPERM|no longer exists/.test(error.message) && exclusive.owns(used, slot)) throw error;
      words = [...args];
    }
  }
}
