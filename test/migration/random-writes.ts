import fc from 'fast-check';

const TAGS = 6;
const FAR = 4_000_000_000_000;
const one = (...choices) => fc.constantFrom(...choices);
const [member, small, tag] = [one('a', 'b', 'c', '7', '\u00e9\r\n'), fc.integer({ min: -3, max: 9 }), fc.nat(TAGS - 1)];
const KINDS = ['string', 'list', 'set', 'zset', 'hash', 'stream'];

/** A key outlives a deadline that passes before a target hears of it. */
const RESCUE = `redis.call('PEXPIRE', KEYS[1], 60000) redis.call('PEXPIRE', KEYS[1], 50) return redis.call('PERSIST', KEYS[1])`;
const SHUFFLE = `redis.call('RPUSH', KEYS[1], redis.call('INCR', KEYS[2])) return redis.call('LTRIM', KEYS[1], -20, -1)`;

/** Commands on keys that `key` makes for each type. Each does the same on any server, given the same data. */
function commandsOn(key, fieldExpiries) {
  const [string, list, set, zset, hash, stream] = KINDS.map(key);
  const any = fc.oneof(string, list, set, zset, hash, stream);
  const id = fc.nat(40).map((ms) => `${ms + 1}-1`);
  const far = small.map((offset) => FAR + offset);
  const twice = (name, ...rest) => KINDS.map((kind) => [name, key(kind), key(kind), ...rest]);
  const shapes = [
    ...[
      ['SET', string, small],
      ['SET', string, small, 'PXAT', far],
      ['SET', string, small, one('KEEPTTL', 'NX', 'XX', 'GET')],
    ],
    ...[
      ['INCRBY', string, small],
      ['INCRBYFLOAT', string, 0.5],
      ['APPEND', string, 1],
      ['SETBIT', string, 2, 1],
      ['GETDEL', string],
    ],
    ...[
      [one('MSET', 'MSETNX'), string, small, string, small],
      ['BITOP', 'OR', string, string, string],
      ['PFADD', key('counter'), member],
    ],
    ...[
      [one('LPUSH', 'RPUSH'), list, small, small],
      [one('LPOP', 'RPOP'), list],
      ['LSET', list, 0, small],
      ['LREM', list, 1, small],
    ],
    ...[
      ['LMOVE', list, list, 'LEFT', 'RIGHT'],
      ['LMPOP', 2, list, list, 'LEFT'],
      ['SORT', list, 'STORE', list],
    ],
    ...[
      ['SADD', set, member, member],
      ['SREM', set, member],
      ['SMOVE', set, set, member],
      ['SPOP', set, 100],
    ],
    [one('SUNIONSTORE', 'SDIFFSTORE'), set, set, set],
    ...[
      ['ZADD', zset, small, member],
      ['ZINCRBY', zset, 0.25, member],
      ['ZPOPMIN', zset],
      ['ZUNIONSTORE', zset, 2, zset, set],
    ],
    ...[
      ['ZRANGESTORE', zset, zset, 0, 1],
      ['GEOADD', key('places'), small, small, member],
    ],
    ...[
      ['HSET', hash, member, small],
      ['HINCRBY', hash, member, small],
      ['HINCRBYFLOAT', hash, member, 0.5],
      ['HDEL', hash, member],
    ],
    ...[
      ['XADD', stream, id, 'field', member],
      ['XADD', stream, 'MAXLEN', 3, id, 'field', member],
      ['XDEL', stream, id],
    ],
    ...[
      ['XGROUP', 'CREATE', stream, 'group', 0, 'MKSTREAM'],
      ['XACK', stream, 'group', id],
      ['XCLAIM', stream, 'group', member, 0, id],
    ],
    ['XREADGROUP', 'GROUP', 'group', member, 'COUNT', 2, 'STREAMS', stream, one('>', '0')],
    ...[
      [one('DEL', 'UNLINK'), any, any],
      ['PEXPIREAT', any, far],
      ['PERSIST', any],
      ['PEXPIRE', any, one(1, 3)],
    ],
    ...[
      ['EVAL', RESCUE, 1, any],
      ['EVAL', SHUFFLE, 2, list, string],
    ],
    ...twice('RENAME'),
    ...twice('COPY', 'REPLACE').slice(3),
    ...(fieldExpiries
      ? [
          ['HPEXPIREAT', hash, far, 'FIELDS', 1, member],
          ['HPERSIST', hash, 'FIELDS', 1, member],
        ]
      : []),
  ];
  const arbitrary = (word) => (word instanceof fc.Arbitrary ? word : fc.constant(word));
  return fc.oneof(...shapes.map((words) => fc.tuple(...words.map(arbitrary))));
}

/**
 * Seeded steps, each a list of commands: one by itself, or several for a transaction. The keys of a step share a slot,
 * unless it is made `acrossSlots`.
 */
export function randomSteps({ seed, count, fieldExpiries, acrossSlots = false }) {
  const stepWith = (tags) => {
    const key = (kind) => fc.tuple(tags, fc.nat(2)).map(([its, index]) => `{${its}}${kind}:${index}`);
    const command = commandsOn(key, fieldExpiries);
    const transaction = fc.array(
      command.filter(([name]) => name !== 'PEXPIRE'),
      { minLength: 2, maxLength: 4 },
    );
    return fc.oneof({ weight: 5, arbitrary: command.map((only) => [only]) }, transaction);
  };
  const steps = acrossSlots ? [stepWith(tag)] : Array.from({ length: TAGS }, (_, its) => stepWith(fc.constant(its)));
  return fc.sample(fc.noBias(fc.oneof(...steps)), { seed, numRuns: count });
}

/** Runs a step on each client. After a short expiry it waits until the key is gone everywhere, so time decides nothing. */
export async function runStep(clients, step) {
  const [[name, ...args]] = step;
  const refusal = (error) => (error.name === 'ReplyError' ? undefined : Promise.reject(error));
  const running = clients.map(async (client) => {
    if (step.length > 1) return step.reduce((multi, command) => multi.call(...command), client.multi()).exec();
    await client.call(name, ...args).catch(refusal);
    while (name === 'PEXPIRE' && (await client.exists(args[0])));
  });
  await Promise.all(running);
}
