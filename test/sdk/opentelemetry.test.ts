import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { moveEverySlot, PATIENT, useBed } from './support.ts';

const shared = useBed();

// The instrumentation patches ioredis as it is loaded, so it needs a process of its own.
const PROGRAM = `
  const { IORedisInstrumentation } = require('@opentelemetry/instrumentation-ioredis');
  const { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } = require('@opentelemetry/sdk-trace-base');
  const exporter = new InMemorySpanExporter();
  const provider = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
  new IORedisInstrumentation({ requireParentSpan: false }).setTracerProvider(provider);
  const { Redis } = require('ioredis');
  const { connector } = require('@slotwise/client');

  const redis = new Redis({ Connector: connector(JSON.parse(process.env.OPTIONS)) });
  process.stdin.resume();
  redis.ping().then(async () => {
    console.log('started');
    let calls = 0;
    do await redis.incr('key' + (calls++ % 50));
    while (!process.stdin.readableEnded);
    await redis.quit();
    const spans = exporter.getFinishedSpans().filter(({ name }) => name === 'incr');
    console.log(JSON.stringify({ calls, spans: spans.length, failed: spans.filter(({ status }) => status.code).length }));
  });`;

test("OpenTelemetry's ioredis instrumentation has one span for each call on the connector, through a move", async () => {
  const cluster = await shared.bed.cluster({ nodes: 2 });
  const running = promisify(execFile)(process.execPath, ['--input-type=commonjs', '-e', PROGRAM], {
    cwd: import.meta.dirname,
    env: { OPTIONS: JSON.stringify({ ...PATIENT, ...(await cluster.access()) }) },
  });
  await Promise.race([once(running.child.stdout, 'data'), running]);
  await moveEverySlot(cluster).finally(() => running.child.stdin.end());
  const { calls, spans, failed } = JSON.parse((await running).stdout.replace('started', ''));
  expect([spans, failed]).toEqual([calls, 0]);
});
