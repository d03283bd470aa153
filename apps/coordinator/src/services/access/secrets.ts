import { hash, randomBytes } from 'node:crypto';

/** A secret has 256 random bits. Its prefix lets secret scanners spot it, and keeps it from looking like an option. */
export const newSecret = (): string => `sw_${randomBytes(32).toString('base64url')}`;

export const looksGenerated = (secret: string): boolean => /^sw_[\w-]{43}$/.test(secret);

/** A fast hash is enough for secrets this long. Secrets are compared by their hashes, so timing tells nothing. */
export const hashOf = (...parts: string[]): string => hash('sha256', JSON.stringify(parts));
