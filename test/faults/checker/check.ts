import { checkCounter } from './counter.ts';
import { groupBy, isOk, only, violation } from './history.ts';
import { checkLog, checkPending, checkQueue } from './lists.ts';
import { checkRegister } from './register.ts';

const lastOf = (calls) => only('read', calls.filter(isOk)).reduce((a, b) => (b.start > a.start ? b : a));

/** A counter and a list that transactions change together. Each call gives `count` and `length`, the last also `items`. */
function* checkLedger(calls) {
  for (const call of calls.filter(isOk)) {
    const { count, length } = call.value;
    if (count !== length) yield violation('torn-transaction', `it counts ${count} and lists ${length}`, call);
  }
  yield* checkCounter(calls.map((call) => ({ ...call, value: call.value?.count })));
  const last = lastOf(calls);
  yield* checkLog(only('add', calls), last, last.value.items);
}

function* checkStream(calls) {
  const last = lastOf(calls);
  const { items, delivered, pending } = last.value;
  yield* checkLog(only('add', calls), last, items);
  yield* checkQueue(calls, last, items.slice(delivered));
  yield* checkPending(calls, pending);
}

const MODELS = {
  counter: checkCounter,
  register: checkRegister,
  ledger: checkLedger,
  queue: (calls) => checkQueue(calls, lastOf(calls), lastOf(calls).value),
  stream: checkStream,
};

/** Everything wrong with the answers to the calls on one key. */
export function checkKey(calls) {
  const unread = calls.find((call) => call.client === 'auditor' && !isOk(call));
  if (unread) return [violation('lost-write', `${unread.key} could not be read in the end`, unread)];
  return calls.length > 0 ? [...MODELS[calls[0].kind](calls)] : [];
}

/** What the SDK says when it cannot get through. Any other error is wrong at any time. */
const OUTAGE_CODES = ['outcome-unknown', 'connection-lost', 'timeout'];

/** Everything wrong with a history. A call may have failed only where `wasCutOff` says so. */
export function checkHistory(calls, wasCutOff = () => false) {
  const errors = calls
    .filter((call) => call.error && !(OUTAGE_CODES.includes(call.error.code) && wasCutOff(call)))
    .map((call) => violation('application-error', call.error.message, call));
  const byKey = groupBy(calls, ({ key }) => key);
  return [...Array.from(byKey.values(), checkKey).flat(), ...errors];
}
