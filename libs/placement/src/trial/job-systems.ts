// What is known of the common job systems. A trial sees only some of their keys: not next month's queue, the next
// host's heartbeat, or the keys that their scripts do not declare.
import { ANY_KEY, commonPrefix, isFixed, patternOf } from './key-shape.ts';

/** Bull, BullMQ, Bee-Queue, RQ and Resque keep all their keys under one prefix. */
const UNDER_PREFIX = /^(?:[^*]*?:)??(?:bull|bq|rq|resque):/;
/** Celery keeps a list for each priority of a queue, named with two control characters and a digit. */
const CELERY_PRIORITY = /\p{Cc}{2}\d$/u;
const CELERY_OWN = /^unacked(_index|_mutex)?$|^celeryev\.|^celery-taskset-meta-|\.pidbox/;
const SIDEKIQ_OWN = /^(processes|queues|stat:processed)$/;
/** Queues, results and routing tables, which are mostly used alone. */
const USED_ALONE = /^(celery|_kombu\.)|(^|:)queue:|^(schedule|retry|dead)$/;

/** A Sidekiq process names its keys `HOST:PID:NONCE`, with 12 hex digits for the nonce. */
const HEARTBEAT = /^(?!stat:|queue:)([^:]+):\*:[^:-]+/;
const HEARTBEAT_PATTERN = `*:[0-9]*:${'[0-9a-f]'.repeat(12)}`;
const SIDEKIQ_PATTERNS = [
  ...['dead', 'processes', 'queue:*', 'queues', 'retry', 'schedule', 'stat:failed*', 'stat:processed*'],
  ...['', '-signals', ':work*'].map((ending) => HEARTBEAT_PATTERN + ending),
];

/** In the shapes of `keysInUse`, this stands for any run of the characters of a host name. */
export const HOST_TEXT = '?';
/** The names of Celery's mailboxes have this in them, and no id does. */
const MAILBOX = '.pidbox';
const CELERY_PATTERNS = ['unacked*', 'celeryev.*', 'celery-taskset-meta-*', `*${MAILBOX}*`];

/** Patterns that would match a shape only if an id or a host were named like one of Celery's own keys. */
export function patternsForeignTo(shape: string): string[] {
  if (shape.includes(HOST_TEXT)) return CELERY_PATTERNS;
  return shape === ANY_KEY || shape.includes(MAILBOX) ? [] : [`*${MAILBOX}*`];
}

const isCelery = (shape: string) => CELERY_PRIORITY.test(shape) || CELERY_OWN.test(shape);
const isSidekiq = (shape: string) => SIDEKIQ_OWN.test(shape);

export const isJobKey = (shape: string): boolean =>
  UNDER_PREFIX.test(shape) || isCelery(shape) || isSidekiq(shape) || USED_ALONE.test(shape);

/** The pattern of all the keys of a system that keeps them under one prefix, if the shape is one of them. */
export function prefixPatternOf(shape: string): string | undefined {
  const prefix = UNDER_PREFIX.exec(shape)?.[0];
  return prefix && patternOf(`${prefix}*`);
}

/** The group of Celery or Sidekiq, if a command with these keys is one of theirs. */
export function groupOfSystem(shapes: readonly string[]): { name: string; patterns: string[] } | undefined {
  if (shapes.some(isSidekiq)) return { name: 'sidekiq', patterns: SIDEKIQ_PATTERNS };
  if (!shapes.some(isCelery)) return undefined;
  // A worker that stops moves its messages from `unacked` back to any of its queues, which a trial may never see.
  const queues = shapes.filter((shape) => !CELERY_OWN.test(shape)).map((shape) => shape.replace(CELERY_PRIORITY, ''));
  const lists = ['celery', ...queues.filter(isFixed)].flatMap((queue) => [queue, `${queue}???`].map(patternOf));
  return { name: 'celery', patterns: [...CELERY_PATTERNS, ...lists] };
}

/** Gives the heartbeats of all hosts with generated names one shape, so that they do not fill a record. */
export function withoutProcessIds(shapes: readonly string[]): readonly string[] {
  if (!shapes.some(isSidekiq)) return shapes;
  return shapes.map((shape) => shape.replace(HEARTBEAT, (_, host: string) => `${isFixed(host) ? host : '*'}:*:*`));
}

/** The shapes of all the keys that calls of this kind may use, where more is known of them than a trial records. */
export function keysInUse(command: string, shapes: readonly string[]): string[] {
  if (shapes.some(isSidekiq)) {
    // The next host may have any name with a number in it. One that is named just like a prefix cannot be ruled out.
    const hostsLike = (host: string) => [`${HOST_TEXT}0${HOST_TEXT}`, ...(isFixed(host) ? [host] : [])];
    return shapes.flatMap((shape) => {
      const [start, host] = HEARTBEAT.exec(shape) ?? [];
      return start ? hostsLike(host!).map((name) => `${name}:0:${'0'.repeat(12)}${shape.slice(start.length)}`) : shape;
    });
  }
  const prefix = command === 'EVAL' ? commonPrefix(shapes) : '';
  if (UNDER_PREFIX.test(prefix)) return [...shapes, prefix + ANY_KEY];
  // A mailbox for replies is named by a UUID.
  return shapes.map((shape) => (shape.includes(MAILBOX) ? shape.replace(/^\*/, '0') : shape));
}
