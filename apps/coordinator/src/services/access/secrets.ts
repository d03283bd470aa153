import { hash, randomBytes } from 'node:crypto';

/** 256 random bits. The prefix lets secret scanners spot one, and keeps it from looking like a command-line option. */
export const newSecret = (): string => `sw_${randomBytes(32).toString('base64url')}`;

export const looksGenerated = (secret: string): boolean => /^sw_[\w-]{43}$/.test(secret);

/** A fast hash is enough for secrets this long. Secrets are compared by their hashes, so timing tells nothing. */
export const hashOf = (...parts: string[]): string => hash('sha256', JSON.stringify(parts));
