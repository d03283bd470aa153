// Throwaway servers on loopback, for the demo, the tests and the benchmarks.
export * from './coordinator-process.ts';
export * from './programs.ts';
export * from './proxy-process.ts';
export * from './redis-process.ts';
export * from './server-process.ts';
