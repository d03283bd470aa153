import { readFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { createSecureContext, type SecureContext } from 'node:tls';
import { messageOf, SlotwiseError } from '@slotwise/protocol';
import type { AccessSettings } from '../model/settings.ts';

const VARIABLE_PREFIX = 'SLOTWISE_NODE_';

/**
 * Reads the password that `source` names. Whoever names it also names the server that it is sent to, so only
 * variables and files that the operator set aside for nodes can be named.
 */
export async function readPassword(
  { env, secretsDir }: AccessSettings,
  source: string,
  owner: string,
): Promise<string> {
  const refuse = (why: string) => new SlotwiseError('invalid-request', `The passwordFrom of ${owner} ${why}.`);
  const [, kind, name = ''] = /^(env|file)\s*:\s*(.*)$/is.exec(source) ?? [];
  let text: string | undefined;
  if (kind?.toLowerCase() === 'env') {
    if (!name.startsWith(VARIABLE_PREFIX)) throw refuse(`may name only a variable that begins with ${VARIABLE_PREFIX}`);
    text = env[name];
  } else if (kind) {
    if (!secretsDir) throw refuse('names a file, but the coordinator has no SLOTWISE_SECRETS_DIR');
    if (!/^\w[\w.-]*$/.test(name)) throw refuse('must be the bare name of a file in SLOTWISE_SECRETS_DIR');
    text = await readFile(join(secretsDir, name), 'utf8').catch((error: NodeJS.ErrnoException) => {
      throw refuse(`names the file ${name}, which cannot be read (${error.code})`);
    });
  } else throw refuse(`must be env:${VARIABLE_PREFIX}NAME or file:NAME`);

  // Editors add a byte order mark and line ends. Spaces may belong to the password.
  const password = text?.replace(/^\uFEFF|[\r\n]+$/g, '');
  if (!password) throw refuse(`names ${name}, which is empty or not set on the coordinator`);
  return password;
}

/** The authority that signs the nodes' certificates, and ours where they ask for one. */
export function loadTrust({ tlsFiles }: AccessSettings): SecureContext {
  try {
    const read = (file?: string) => file && readFileSync(file, 'utf8');
    const [ca, cert, key] = [read(tlsFiles.ca), read(tlsFiles.cert), read(tlsFiles.key)];
    if (ca?.includes('BEGIN CERTIFICATE') === false) throw new Error(`${tlsFiles.ca} holds no PEM certificate`);
    if (!cert !== !key) throw new Error('a certificate and its key go together');
    return createSecureContext({ ca, cert, key });
  } catch (error) {
    throw new SlotwiseError(
      'invalid-request',
      `Cannot use SLOTWISE_REDIS_CA_FILE, _CERT_FILE and _KEY_FILE: ${messageOf(error)}.`,
    );
  }
}
