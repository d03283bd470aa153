export * from './argument.ts';
export * from './command.ts';
export * from './key-places.ts';
export * from './reply-decoder.ts';
export * from './request-writer.ts';
