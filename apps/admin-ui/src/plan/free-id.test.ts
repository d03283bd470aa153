import { expect, test } from 'vitest';
import { freeId } from './free-id.ts';

test.for([
  [[], 'n1'],
  [['old'], 'n2'],
  [['redis-1', 'redis-3', 'redis-2'], 'redis-4'],
  [['cache-07'], 'cache-08'],
  [['10.0.0.1'], 'n2'],
])('after %j comes %s', ([taken, id]) => expect(freeId(taken)).toBe(id));
