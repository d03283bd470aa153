import { ReplyError } from 'ioredis';
import { times } from './support.ts';

const BYTES = Buffer.from([0, 255, 13, 10, 200, 123, 125]);
const RETURN_ALL = 'return {KEYS[1], ARGV[1], 7, false, {ok="fine"}}';

/** One command a line, its words split at spaces. */
const lines = (text) =>
  text
    .trim()
    .split(/\s*[;\n]\s*/)
    .map((line) => {
      const [name, ...args] = line.split(' ');
      return (r) => r[name](...args);
    });

/** Steps that each take a client with ioredis's methods. They run in order, on an empty database. */
export const SUITE = {
  strings: lines(`
    set s hello; get s; getBuffer s; get absent; append s é☃; strlen s; getrange s 1 3; setrange s 2 X; getset s 5
    incr s; incrby s 10; decr s; decrby s 3; incrbyfloat s 0.25; setnx s 1; set s 1 NX; set s 2 XX GET; setex t 100 v
    persist t; ttl t; getex t; getdel t; set {s}a ohmytext; set {s}b mynewtext; lcs {s}a {s}b; lcs {s}a {s}b IDX
    msetnx {s}c 1 {s}d 2; rename {s}c {s}e; renamenx {s}d {s}e; copy {s}e {s}f; type {s}f; dumpBuffer {s}f
    expireat {s}f 4000000000; expiretime {s}f; object ENCODING {s}f; setBuffer s 1; ping; ping hi; echo é`),
  'keys on many nodes': lines(`
    mset m1 1 m2 2 m3 3 m4 4 m1 5; mget m4 absent m1 m2 m4; mgetBuffer m1 m2 m3; exists m1 m2 m1 absent
    touch m1 m3 absent; del m1 m2 absent m1; unlink m3 m4; mset m1 1 m2; mget m1 m2; mget; del`),
  bits: lines(`
    setbit {b}1 7 1; getbit {b}1 7; bitcount {b}1; bitpos {b}1 1; bitop NOT {b}2 {b}1; getBuffer {b}2
    bitfield {b}3 INCRBY u4 0 20 GET u4 0; pfadd {b}p a b; pfadd {b}q c; pfmerge {b}r {b}p {b}q; pfcount {b}r {b}p`),
  hashes: lines(`
    hset h a 1 b 2 __proto__ x constructor y; hget h a; hmget h a z; hgetall h; hgetallBuffer h; hgetall absent
    hincrby h a 2; hincrbyfloat h a 0.5; hkeys h; hvals h; hlen h; hexists h a; hsetnx h a 1; hstrlen h a; hdel h b z
    hscan h 0; hscanBuffer h 0 MATCH a; hscan h x; hset h1 f v; hrandfield h1 1 WITHVALUES
    call HGETALL h; call hgetall h; callBuffer GET absent`),
  lists: lines(`
    rpush {l}a 3 1 2 9 8 7 6; lpush {l}a 0; lrange {l}a 0 -1; lindex {l}a 1; linsert {l}a BEFORE 1 5; lpos {l}a 2
    lset {l}a 0 4; lrem {l}a 1 9; sort {l}a; sort {l}a DESC LIMIT 0 2 STORE {l}s; lrange {l}s 0 -1; lpop {l}a 2
    lmove {l}a {l}b LEFT RIGHT; rpoplpush {l}a {l}b; lmpop 2 {l}z {l}b LEFT; blpop {l}z {l}a 1; brpopBuffer {l}a 1
    blmove {l}a {l}b LEFT LEFT 1; blmpop 1 1 {l}b LEFT; blpop {l}none 0.01; blpop {l}a -1; blpop {l}a soon; ltrim {l}a 0 0`),
  sets: lines(`
    sadd {e}a 1 2 3; sadd {e}b 3 4; smembers {e}a; sismember {e}a 1; smismember {e}a 1 9; sinter {e}a {e}b
    sunion {e}a {e}b; sdiffstore {e}c {e}a {e}b; sintercard 2 {e}a {e}b; smove {e}a {e}b 1; srem {e}a 2; spop {e}a
    sscan {e}b 0`),
  'sorted sets': lines(`
    zadd {z}a 1 a 2.5 b inf c; zadd {z}b 5 b; zadd {z}a INCR 1 a; zscore {z}a b; zmscore {z}a a z; zrank {z}a b
    zrange {z}a 0 -1 WITHSCORES; zrangeBuffer {z}a 0 0 WITHSCORES; zrangebyscore {z}a -inf 3; zincrby {z}a 0.1 a
    zunionstore {z}c 2 {z}a {z}b WEIGHTS 1 2; zinter 2 {z}a {z}b WITHSCORES; zdiff 2 {z}a {z}b; zrangestore {z}d {z}a 0 1
    zpopmin {z}c; zpopmax {z}c 2; zmpop 1 {z}d MIN; bzpopmin {z}d 1; bzmpop 1 1 {z}b MAX; zscan {z}a 0
    geoadd {z}g 13.36 38.11 p 15.08 37.5 c; geodist {z}g p c km; geopos {z}g p; geohash {z}g p
    geosearch {z}g FROMMEMBER p BYRADIUS 200 km ASC WITHDIST; georadius {z}g 15 37 200 km STORE {z}h`),
  streams: lines(`
    xadd {x}a 1-1 f v; xadd {x}a 2-1 g w; xadd {x}b 1-1 h x; xlen {x}a; xrange {x}a - +; xrevrangeBuffer {x}a + - COUNT 1
    xread COUNT 1 STREAMS {x}a {x}b 0 0; xread BLOCK 10 STREAMS {x}a $; xread BLOCK 10 STREAMS {x}none $
    xgroup CREATE {x}a block 0; xreadgroup GROUP block streams COUNT 1 STREAMS {x}a >
    xreadgroup GROUP block c BLOCK 10 STREAMS {x}a >; xpending {x}a block; xack {x}a block 1-1; xinfo GROUPS {x}a
    xautoclaim {x}a block d 0 0; xdel {x}a 1-1; xtrim {x}a MAXLEN 0; xreadgroup GROUP none c BLOCK 10 STREAMS {x}a >`),
  errors: lines(`
    set text x; incr text; lpush text 1; hgetall text; get a b; set text x EX 0; expire text soon; zunionstore text x
    eval return( 0; eval x -1 k; evalsha ffffffffffffffffffffffffffffffffffffffff 1 text; xread BLOCK 1 STREAMS text 0
    fcall absent 1 text; object nonsense text`),
  'argument conventions': [
    (r) => r.set(BYTES, BYTES),
    (r) => r.getBuffer(BYTES),
    (r) => r.mgetBuffer(BYTES, 'absent'),
    (r) => r.mset({ o1: 1, o2: 'é' }),
    (r) => r.mset(new Map([['o3', BYTES]])),
    (r) => r.mgetBuffer(['o1', 'o2'], 'o3'),
    (r) => r.hset('object', { a: 1, b: null, c: [1, 2] }),
    (r) => r.hmset('object', new Map([['d', true]])),
    (r) => r.hgetall('object'),
    (r) =>
      r.rpush('odd', null, undefined, 1.5, 1e21, -0, NaN, 10n, true, {}, '', Buffer.alloc(0), [1, [2, 3]], '\ud800'),
    (r) => r.lrange('odd', 0, -1),
    (r) => r.set(42, 'é'.repeat(100_000)),
    (r) => r.get('42'),
    (r) => r.set('', 'empty'),
    (r) => r.call('GET', ['']),
    (r) => new Promise((resolve) => r.get('o1', (...given) => resolve(given))),
    (r) => new Promise((resolve) => r.lpop('o1', (error) => resolve(error))),
    (r) => r.rpush('holes', Object.assign([], { 1: 'a', 3: 'b' })),
    (r) => r.select(0),
    (r) => r.addBuiltinCommand('STRLEN'),
    (r) =>
      r
        .pipeline()
        .addBatch([['STRLEN', 'o2']])
        .exec(),
    (r) => r.del(times(3000, (i) => `many${i}`)),
    (r) => {
      const reused = Buffer.from('first');
      const done = r.set('reused', reused);
      reused.fill('x');
      return done.then(() => r.get('reused'));
    },
  ],
  scripts: [
    (r) => r.eval(RETURN_ALL, 1, 'script', 'arg'),
    (r) => r.evalBuffer(RETURN_ALL, 1, 'script', BYTES),
    (r) => r.eval('return 1', 0),
    (r) => r.eval('return redis.error_reply("NOPERM made up")', 1, 'script'),
    async (r) => r.evalsha(await r.script('LOAD', 'return #KEYS'), 2, '{k}1', '{k}2'),
    async (r) => r.script('EXISTS', await r.script('LOAD', 'return 2'), 'f'.repeat(40)),
    (r) => r.defineCommand('fixed', { numberOfKeys: 1, lua: RETURN_ALL }),
    (r) => r.defineCommand('counted', { lua: RETURN_ALL }),
    (r) => r.fixed('script', 'a'),
    (r) => r.fixedBuffer(['script', 'a']),
    (r) => r.counted(1, 'script', 'a'),
    (r) => r.pipeline().fixed('p', 1).counted(1, 'q', 2).exec(),
    (r) => r.multi().fixed('p', 1).exec(),
    (r) => r.function('LOAD', 'REPLACE', `#!lua name=p\nredis.register_function('first', function(k) return k[1] end)`),
    (r) => r.fcall('first', 1, 'script'),
    (r) => r.function('LIST'),
  ],
  'pipelines and transactions': [
    (r) => r.pipeline().set('p1', 1).incr('p2').lpop('p1').getBuffer('p1').hgetall('p3').mget('p1', 'p2').exec(),
    (r) =>
      r
        .pipeline([
          ['incr', 'p1'],
          ['call', 'GET', 'p1'],
        ])
        .exec(),
    (r) => r.pipeline().exec(),
    (r) => r.pipeline().get('p1').get('p2').length,
    (r) =>
      new Promise((resolve) =>
        r
          .pipeline()
          .get('p1', (...given) => resolve(given))
          .exec(),
      ),
    (r) =>
      new Promise((resolve) =>
        r
          .pipeline()
          .get('p1')
          .exec((...given) => resolve(given)),
      ),
    (r) => r.pipeline().get('p1').multi().incr('p2').get('p2').exec().get('p1').exec(),
    (r) =>
      r.multi().hset('{t}h', 'a', 'é').hgetall('{t}h').hgetBuffer('{t}h', 'a').incr('{t}h').blpop('{t}l', 0).exec(),
    (r) =>
      r
        .multi([
          ['set', '{t}a', 1],
          ['mget', '{t}a', '{t}b'],
          ['publish', 'elsewhere', 'hi'],
        ])
        .exec(),
    (r) => r.multi().incr('{t}a').get('{t}a', 'extra').exec(),
    (r) => r.get('{t}a'),
    (r) => r.multi().exec(),
    (r) => r.multi().incr('{t}a').get('{t}a').execBuffer(),
  ],
  'the whole keyspace': [
    (r) => r.dbsize(),
    async (r) => (await r.keys('*')).sort(),
    async (r) => (await r.keysBuffer('*{z}*')).sort(Buffer.compare),
    async (r) => (await r.scanStream({ type: 'hash', count: 5 }).toArray()).flat().sort(),
    async (r) => (await r.scanBufferStream({ match: '*{x}*' }).toArray()).flat().sort(Buffer.compare),
    async (r) => (await r.zscanStream('{z}a').toArray()).flat(),
    async (r) => (await r.keys('*')).includes(await r.randomkey()),
  ],
};

/** Errors as what a caller can tell of them. */
function plain(value) {
  if (Array.isArray(value)) return value.map(plain);
  if (!(value instanceof Error)) return value;
  const { name, message, command, previousErrors } = value;
  return { name, message, command, isReplyError: value instanceof ReplyError, previousErrors: plain(previousErrors) };
}

export const outcomeOf = async (step, client) => {
  try {
    return { reply: plain(await step(client)) };
  } catch (error) {
    return { error: plain(error) };
  }
};
