// npm run simulate -- --seed N --runs N [--trace] [--fault KIND]...
import { createHash } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { FAULT_KINDS } from './faults.ts';
import { simulate } from './run.ts';

const PROGRESS_EVERY = 5000;

const { values } = parseArgs({
  options: {
    seed: { type: 'string', default: '1' },
    runs: { type: 'string', default: '1000' },
    trace: { type: 'boolean' },
    fault: { type: 'string', multiple: true },
  },
});
const [first, runs] = ['seed', 'runs'].map((name) => {
  if (/^\d{1,15}$/.test(values[name].trim())) return Number(values[name]);
  console.error(`--${name} must be a whole number, not ${JSON.stringify(values[name])}.`);
  process.exit(2);
});
if (values.fault?.some((kind) => !FAULT_KINDS.includes(kind))) {
  console.error(`--fault must be one of: ${FAULT_KINDS.join(', ')}.`);
  process.exit(2);
}
// Failures are ordinary here, and their stacks would take much of the time.
if (!values.trace) Error.stackTraceLimit = 0;

let seed = first;
process.on('unhandledRejection', (error) => {
  console.log(`Seed ${seed} breaks unhandled-rejection: ${error.stack}`);
  process.exit(1);
});

// A long search that is interrupted still says how far it came.
let isInterrupted = false;
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => (isInterrupted = true));

const digest = createHash('sha256');
const totals = { steps: 0 };
const started = performance.now();
for (; seed < first + runs && !process.exitCode && !isInterrupted; seed++) {
  if (seed > first && (seed - first) % PROGRESS_EVERY === 0) console.error(`Seeds ${first} to ${seed - 1} are clean.`);
  const run = await simulate(seed, { trace: values.trace && console.log, faults: values.fault });
  // Unhandled rejections are reported only in a turn of the real event loop.
  await setImmediate();
  digest.update(`${run.digest} ${run.steps}\n`);
  for (const [name, count] of Object.entries({ ...run.tally, steps: run.steps }))
    totals[name] = (totals[name] ?? 0) + count;
  if (!run.violation) continue;
  const { rule, detail, time } = run.violation;
  console.log(`Seed ${seed} breaks ${rule} at ${time.toFixed(2)} ms. ${detail}`);
  console.log(`To see its steps, run the same command with: --seed ${seed} --runs 1 --trace`);
  process.exitCode = 1;
}
const perSecond = Math.round((1000 * (seed - first)) / (performance.now() - started));
console.log(`${seed - first} runs, ${perSecond} a second: ${JSON.stringify(totals)}`);
console.log(digest.digest('hex'));
if (isInterrupted) process.exitCode ??= 130;
