import { violation } from './history.ts';

/** Keys that nobody deletes must be on some server, in place or held. `servers` has the key names of each. */
export function checkLastCopies(keys, servers) {
  const present = new Set(servers.flat().map((name) => name.replace(/^(slotwise:held:)+/, '')));
  const gone = keys.filter((key) => !present.has(key));
  return gone.length > 0
    ? [violation('last-copy-deleted', `${gone.length} keys are on no server, such as ${gone[0]}`)]
    : [];
}
