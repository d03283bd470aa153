import { resolveKeyMapping } from '@slotwise/placement';
import { tableOf, type TwemproxySample, type TwemproxySampleRequest } from '@slotwise/protocol';
import { total } from '../../model/figures.ts';
import type { Admins } from '../../redis/admins.ts';
import { inspect } from '../../redis/inspect.ts';
import { otherSign, findMisplacedKeys } from './misplaced-keys.ts';

const KEYS_SAMPLED = 100_000;

/** C's `char` is unsigned on these systems, as INFO names them, and signed on the rest. */
const UNSIGNED_CHAR = /^(?!Darwin).*\b(aarch64|arm|ppc|s390|riscv)/;

/**
 * Compares some of each server's keys with where the pool's settings put them, and works out `keyBytes` if it is
 * absent.
 */
export async function sampleTwemproxy(admins: Admins, request: TwemproxySampleRequest): Promise<TwemproxySample> {
  const { nodes, keyMapping: input } = request;
  const table = tableOf(request);
  const survey = (keyBytes: TwemproxySample['keyBytes']) =>
    findMisplacedKeys(
      admins,
      { keyMapping: resolveKeyMapping({ ...input, keyBytes }), table },
      nodes,
      KEYS_SAMPLED / nodes.length,
    );

  const { info } = await inspect(await admins.get(nodes[0]!));
  let keyBytes = input.keyBytes ?? (UNSIGNED_CHAR.test(info.os ?? '') ? 'unsigned' : 'signed');
  let surveys = await survey(keyBytes);
  const gain = total(surveys.map(({ gainFromOtherSign }) => gainFromOtherSign));
  if (gain > 0 && !input.keyBytes) surveys = await survey((keyBytes = otherSign(keyBytes)));
  return {
    sampled: total(surveys.map(({ seen }) => seen)),
    misplaced: total(surveys.map(({ misplaced }) => misplaced)),
    example: surveys.find(({ example }) => example)?.example,
    keyBytes,
    keyBytesFrom: input.keyBytes ? 'request' : gain === 0 ? 'servers' : 'keys',
  };
}
