// What the SDK shares with the coordinator. It is its own entry point so that the SDK bundles no admin schema.
export { parseAddresses } from './wire/addresses.ts';
export * from './wire/check.ts';
export * from './wire/client-report.ts';
export * from './wire/errors.ts';
export * from './wire/key-text.ts';
export * from './wire/map-events.ts';
export * from './wire/map.ts';
export * from './wire/reserved-names.ts';
export * from './wire/transport.ts';
