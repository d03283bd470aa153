import { provide } from '@slotwise/cli/sandbox';

const redisTool = (tool) =>
  provide({
    names: [`redis-${tool}`, `valkey-${tool}`],
    setting: `SLOTWISE_REDIS_${tool.toUpperCase()}`,
    apt: 'redis-tools',
    brew: ['redis'],
  });

export const provideRedisCli = () => redisTool('cli');
export const provideRedisBenchmark = () => redisTool('benchmark');

/** A Python that has redis-py. */
export const providePython = () =>
  provide({
    names: ['/usr/bin/python3', 'python3'],
    probe: ['-c', 'import redis'],
    setting: 'SLOTWISE_PYTHON',
    apt: 'python3-redis',
    brew: ['python'],
  });

/** A Python that has Celery as well. */
export const provideCelery = () =>
  provide({
    names: [providePython()],
    probe: ['-c', 'import celery'],
    setting: 'SLOTWISE_PYTHON',
    apt: 'python3-celery',
    brew: ['python'],
  });

/** A Python that has Celery, RQ and django-redis. */
export function providePythonFrameworks() {
  const python = { names: [provideCelery()], setting: 'SLOTWISE_PYTHON', brew: ['python'] };
  provide({ ...python, probe: ['-c', 'import rq'], apt: 'python3-rq' });
  return provide({ ...python, probe: ['-c', 'import django_redis'], apt: 'python3-django-redis' });
}

/** A Ruby that has redis-rb. Debian packages the two apart. */
export function provideRuby() {
  const ruby = { names: ['ruby'], setting: 'SLOTWISE_RUBY', brew: ['ruby'] };
  provide({ ...ruby, apt: 'ruby' });
  return provide({ ...ruby, probe: ['-e', 'require "redis"'], apt: 'ruby-redis' });
}

/** A Ruby that has Sidekiq as well. */
export const provideSidekiq = () =>
  provide({
    names: [provideRuby()],
    probe: ['-e', 'require "sidekiq"'],
    setting: 'SLOTWISE_RUBY',
    apt: 'ruby-sidekiq',
    brew: ['ruby'],
  });

export function provideClients() {
  provideRedisCli();
  providePythonFrameworks();
  provideSidekiq();
}
