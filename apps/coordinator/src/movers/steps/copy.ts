import { keyCount } from '../../redis/connection.ts';
import { scanKeys } from '../../redis/scan.ts';
import type { Transfer } from '../transfer.ts';
import { relieverOf } from './catch-up.ts';

/** Pages being read and written while the next is scanned. */
const PAGES_IN_FLIGHT = 2;
/** The part of a source's progress that the scan stands for. */
const SCAN_SHARE = 0.9;

/** Scans the source once, whatever the number of slots, and copies every key that moves. */
export async function copy(transfer: Transfer): Promise<void> {
  const { crew, throttle, source, node, slots } = transfer;
  const { job } = crew;
  job.progress.enter('copy', [node]);
  const total = keyCount(await source.connection.info('keyspace'));
  const slotsOf = (moves: typeof job.moves) =>
    moves.reduce((sum, move) => sum + (move.from === node ? move.slots.length : 0), 0);
  const planned = slotsOf(job.moves);
  const committed = planned - slotsOf(job.remainingMoves());

  const inFlight: Promise<void>[] = [];
  const relieve = relieverOf(transfer);
  let scanned = 0;
  try {
    for await (const page of scanKeys(source.connection, () => throttle.pageSize())) {
      await throttle.turn(node);
      const sent = transfer.send(page, 'paced').then(() => {
        scanned += page.length;
        job.progress.source(node).progress =
          (SCAN_SHARE * (committed + slots.length * Math.min(1, scanned / (total || 1)))) / planned;
      });
      inFlight.push(sent.catch((error) => crew.fail(error)));
      if (inFlight.length > PAGES_IN_FLIGHT) await inFlight.shift();
      await relieve();
    }
  } catch (error) {
    crew.fail(error);
  }
  await crew.all(inFlight);
  await transfer.sendBigKeys(slots, 'paced');
}
