import type { Check } from '@slotwise/protocol';
import { checkCrossSlot } from '../decide/cross-slot.ts';
import { nodesById } from '../model/layout.ts';
import { inspect } from '../redis/inspect.ts';
import type { CheckPort } from '../controller/task-ports.ts';
import type { Admins } from '../redis/admins.ts';
import type { StoredPlan } from '../model/records.ts';
import { busyKeys } from './checks/busy-keys.ts';
import { commands } from './checks/commands.ts';
import { clocks, dumpFormat } from './checks/compatibility.ts';
import { functions, modules } from './checks/extensions.ts';
import { durability, eviction } from './checks/data-safety.ts';
import { mappingObstacles } from './checks/key-mapping.ts';
import { notifications } from './checks/notifications.ts';
import { heldKeys } from './checks/held-keys.ts';
import { type Concern, checkEachNode, type PreflightContext, type InspectedNode } from './checks/preflight-context.ts';
import { checkReplicas } from './checks/replicas.ts';
import { bigKeys, memory } from './checks/sizes.ts';
import { checkOutsideClients } from './checks/outside-clients.ts';

/** Asks the nodes whether a plan can work. It leaves nothing behind on them. At the `start`, no time is spent on searches that only warn. */
export async function checkPlan(
  controller: CheckPort,
  admins: Admins,
  { view: plan, to }: StoredPlan,
  occasion: 'preview' | 'start' = 'preview',
): Promise<Check[]> {
  const cluster = controller.record;
  const sources = [...new Set(plan.moves.map(({ from }) => from))];
  const targets = [...new Set(plan.moves.map(({ to }) => to))];
  const known = nodesById(cluster, to);
  const involved = [...new Set([...sources, ...targets])];
  // The checks come in the plan's order, and not in that of the nodes' answers, so each node has its place beforehand.
  const nodes = new Map(involved.map((node) => [node, {} as InspectedNode]));
  const unreachable = await checkEachNode(involved, async (node) => {
    const admin = await admins.get(known.get(node)!);
    const { info } = await inspect(admin, () => controller.record);
    nodes.set(node, { admin, info, managedReplicas: known.get(node)!.replicas?.length });
    return [];
  });
  const reachability = verdicts(
    'reachability',
    'Every node involved answers, and grants the rights needed.',
    unreachable,
  );
  if (unreachable.length > 0) return reachability;

  const incoming: PreflightContext['incoming'] = new Map(targets.map((node) => [node, []]));
  for (const move of plan.moves) incoming.get(move.to)!.push(move);
  const context = { cluster, plan, nodes, sources, targets, incoming };
  const members = new Set(cluster.nodes.map(({ id }) => id));
  const joining = to.nodes.filter(({ id }) => !members.has(id)).map(({ id }) => id);
  const ofReplicas = await checkEachNode(joining, (node) => checkReplicas(admins, cluster, [known.get(node)!]));
  const ofMoves = [
    ...reachability,
    ...(plan.keyMapping && occasion === 'preview'
      ? verdicts(
          'key-mapping',
          'No key was seen to stand in the way of the new mapping.',
          await mappingObstacles(controller, admins, plan.keyMapping),
        )
      : []),
    ...(plan.moves.length > 0 ? checkCrossSlot(controller.record, Date.now()) : []),
    ...verdicts(
      'memory',
      'Every target has room.',
      targets.flatMap((node) => memory(context, node)),
    ),
    ...verdicts('eviction', 'No target of a store evicts keys.', eviction(context)),
    ...verdicts(
      'durability',
      'No target of a store persists or replicates less than its source.',
      await durability(context),
    ),
    ...verdicts('dump-format', "Every target can hold its sources' values.", await dumpFormat(context)),
    ...verdicts('modules', "Every target has its sources' modules.", await modules(context)),
    ...verdicts('commands', 'No command that is needed has been renamed.', await commands(context)),
    ...verdicts('functions', "Every target can load the sources' functions.", await functions(context)),
    ...verdicts('keyspace-events', "Every target sends its sources' keyspace events.", await notifications(context)),
    ...verdicts('clock', 'The clocks agree, so expiries hold.', await clocks(context)),
    ...verdicts('big-keys', 'No key found is big enough to hold up its slot.', await bigKeys(context)),
    ...verdicts(
      'busy-keys',
      'No big key that is being written has to be copied inside a freeze.',
      await busyKeys(context, (node) => admins.open(known.get(node)!)),
    ),
    ...verdicts(
      'outside-clients',
      `No client was seen using the data without Slotwise.${plan.seals ? ' The migration seals the servers against any other.' : ''}`,
      await checkOutsideClients(controller, admins, { view: plan, to }),
    ),
    ...verdicts(
      'kept-keys',
      'No target was seen to have keys of these slots already.',
      await heldKeys(context, controller.published, occasion === 'preview'),
    ),
  ];
  const isDisproved = ({ name, verdict }: Check) => verdict === 'pass' && ofReplicas.some((each) => each.name === name);
  return [...ofMoves.filter((check) => !isDisproved(check)), ...(ofReplicas as Check[])];
}

function verdicts(name: string, fine: string, concerns: Concern[]): Check[] {
  return concerns.length > 0
    ? concerns.map((concern) => ({ name, ...concern }))
    : [{ name, verdict: 'pass', message: fine }];
}
