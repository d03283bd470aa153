// Rotating the password of a cluster's data users and observer.
import { SlotwiseError } from '@slotwise/protocol';
import type { Transition } from '../model/change.ts';
import { assertUpToDate } from '../model/cluster.ts';
import type { Cluster } from '../model/records.ts';
import { passwordRule } from '../model/user-names.ts';

const PASSWORDS_AT_ONCE = 16;
/** How long the nodes accept a new password whose rotation was cut short before any client heard of it. */
const UNANNOUNCED_PASSWORD_MS = 3_600_000;

/** The first step of a rotation: the nodes accept the new password before any client hears of it. */
export const allowPassword =
  (password: string, now: number): Transition =>
  (cluster) => {
    const others = cluster.otherPasswords ?? [];
    assertUpToDate(cluster);
    if (others.length >= PASSWORDS_AT_ONCE) {
      throw new SlotwiseError(
        'limit-exceeded',
        `${PASSWORDS_AT_ONCE} former passwords are still in their grace period.`,
      );
    }
    const coming = { rule: passwordRule(password), until: new Date(now + UNANNOUNCED_PASSWORD_MS).toISOString() };
    return { cluster: { ...cluster, otherPasswords: [...others, coming] } };
  };

/** The second step gives clients the password. No earlier one outlasts `formerWorksUntil`, since it may have leaked. */
export const announcePassword =
  (password: string, formerWorksUntil: string): Transition =>
  (cluster) => ({
    reason: 'Password rotated',
    cluster: {
      ...cluster,
      password,
      passwordVersion: cluster.passwordVersion + 1,
      otherPasswords: [
        ...(cluster.otherPasswords ?? []),
        { rule: passwordRule(cluster.password), until: formerWorksUntil },
      ]
        .filter(({ rule }) => rule !== passwordRule(password))
        .map(({ rule, until }) => ({ rule, until: until < formerWorksUntil ? until : formerWorksUntil })),
    },
  });

const isExpired = ({ until }: { until: string }, now: number) => Date.parse(until) <= now;

export const hasExpiredPassword = (cluster: Cluster, now: number): boolean =>
  cluster.otherPasswords?.some((other) => isExpired(other, now)) ?? false;

/** The last step withdraws the former passwords. It needs a fence, since Redis checks a password only at sign-in. */
export const withdrawExpiredPasswords =
  (now: number): Transition =>
  (cluster) => ({
    reason: 'Former password withdrawn',
    cluster: { ...cluster, otherPasswords: cluster.otherPasswords?.filter((other) => !isExpired(other, now)) },
  });
