import { randomBytes } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { messageOf, SlotwiseError } from '@slotwise/protocol';
import { type ListedUser, observerName, passwordRule, passwordRules, setPasswords } from '../redis/users.ts';
import type { Core } from '../publish/core.ts';
import { rearm } from '../publish/fence.ts';
import { assertUpToDate, nodeOf } from '../publish/publisher.ts';
import type { Cluster, ClusterNode } from '../model/records.ts';
import { fenceAll } from './fence-all.ts';

const PASSWORDS_AT_ONCE = 16;

export const newPassword = (): string => randomBytes(24).toString('hex');
export const secondsAhead = (seconds: number): string => new Date(Date.now() + seconds * 1000).toISOString();

/** Catches up a node that missed a rotation, or the end of its grace period. */
export async function mendPasswords(
  core: Core,
  cluster: Cluster,
  node: ClusterNode,
  users: ListedUser[],
): Promise<void> {
  const wanted = passwordRules(cluster);
  const [data = [], observer = []] = [node.user, observerName(cluster.id)].map(
    (user) => users.find(({ name }) => name === user)?.passwords,
  );
  if (data.some((rule) => !wanted.includes(rule))) await rearm(core, cluster.name, node.id, node.runId);
  else if ([data, observer].some((rules) => !isDeepStrictEqual(new Set(rules), new Set(wanted)))) {
    await alignPasswords(core, cluster.name, node.id);
  }
}

/** Gives a node's data user and observer exactly the passwords that the cluster accepts now. */
function alignPasswords({ publisher, admins, locks }: Core, name: string, nodeId: string): Promise<void> {
  return locks.users(name, nodeId, async () => {
    const admin = await admins.get(nodeOf(publisher.cluster(name), nodeId));
    const cluster = publisher.cluster(name);
    const users = [nodeOf(cluster, nodeId).user, observerName(cluster.id)];
    await Promise.all(users.map((user) => setPasswords(admin, user, cluster)));
  });
}

/** The nodes take the new password before any client hears of it. Those that are down take it when they are back. */
export async function rotatePassword(core: Core, name: string, graceSeconds: number, live: readonly ClusterNode[]) {
  const { publisher, log } = core;
  const password = newPassword();
  const coming = { rule: passwordRule(password), until: secondsAhead(3600) };
  publisher.amend(name, (cluster) => {
    const others = cluster.otherPasswords ?? [];
    assertUpToDate(cluster);
    if (others.length >= PASSWORDS_AT_ONCE) {
      throw new SlotwiseError(
        'limit-exceeded',
        `${PASSWORDS_AT_ONCE} former passwords are still in their grace period.`,
      );
    }
    return { ...cluster, otherPasswords: [...others, coming] };
  });
  await Promise.all(
    live.map(({ id }) =>
      alignPasswords(core, name, id).catch((error) => {
        log.warn({ cluster: name, node: id }, `Password not yet on a node. ${messageOf(error)}`);
      }),
    ),
  );
  const formerWorksUntil = secondsAhead(graceSeconds);
  const { passwordVersion } = publisher.publish(name, 'Password rotated', (cluster) => ({
    ...cluster,
    password,
    passwordVersion: cluster.passwordVersion + 1,
    // A short grace is asked for after a leak, so it also cuts short that of earlier passwords.
    otherPasswords: [
      ...(cluster.otherPasswords ?? []),
      { rule: passwordRule(cluster.password), until: formerWorksUntil },
    ]
      .filter(({ rule }) => rule !== coming.rule)
      .map(({ rule, until }) => ({ rule, until: until < formerWorksUntil ? until : formerWorksUntil })),
  }));
  return { passwordVersion, formerWorksUntil };
}

export const isExpired = ({ until }: { until: string }): boolean => Date.parse(until) <= Date.now();

/** Redis checks a password only at sign-in, so the connections made with a former one are fenced off too. */
export async function expirePasswords(core: Core, name: string, live: readonly ClusterNode[]): Promise<void> {
  await fenceAll(core, name, live, 'Former password withdrawn', (cluster) => ({
    ...cluster,
    otherPasswords: cluster.otherPasswords?.filter((other) => !isExpired(other)),
  }));
}
