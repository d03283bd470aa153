import { createHash } from 'node:crypto';
import type { MapNode } from '@slotwise/protocol/wire';
import { type Argument, itemsOf } from '@slotwise/resp';
import { ask, type Call, type Extras } from '../connections/call.ts';
import type { Router } from '../routing/router.ts';
import { inReplyForm } from './keyspace-commands.ts';

// Twenty bits leave the cursor of any real collection below 2^53, for callers that turn it into a number.
const TAG_BITS = 20n;
const tags = new WeakMap<MapNode, bigint>();

function tagOf(node: MapNode): bigint {
  const tag = tags.get(node) ?? BigInt(`0x${createHash('sha1').update(node.runId).digest('hex').slice(0, 5)}`);
  tags.set(node, tag);
  return tag;
}

/**
 * Runs HSCAN, SSCAN or ZSCAN. Each server process orders a collection in its own way, so the cursor includes a hash of
 * the server's run_id. If another server answers, the scan starts over, so it may repeat items but skips none.
 */
export async function scanCollection(router: Router, call: Call): Promise<unknown> {
  const extras: Extras = {};
  const page = (cursor: Argument | undefined) => {
    const args = cursor === undefined ? call.args : call.args.with(1, cursor);
    const send = (sent: Call) => router.send(Object.assign(sent, { slot: call.slot, order: call.order, extras }));
    return ask([call.command.spelling, ...args], send, call.form).then(itemsOf);
  };
  if (!/^\d{1,30}$/.test(String(call.args[1]))) return page(undefined);

  const given = BigInt(String(call.args[1]));
  let [next, items] = await page(String(given >> TAG_BITS));
  if (given !== 0n && given % (1n << TAG_BITS) !== tagOf(extras.sentTo!)) [next, items] = await page('0');
  if (String(next) !== '0') next = String((BigInt(String(next)) << TAG_BITS) + tagOf(extras.sentTo!));
  return [inReplyForm(call.form, String(next)), items];
}
