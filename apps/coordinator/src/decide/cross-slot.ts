import { coverageUnder, recentCommands } from '@slotwise/placement';
import { type Check, inDatabase, keyText } from '@slotwise/protocol';
import { firstOf } from '../model/figures.ts';
import type { Cluster } from '../model/records.ts';
import { soleOwner } from './routing.ts';

const NAMED = { commands: 5, keys: 3 };

/** Fails a first split while a command that a trial saw would fail after it. Without a trial there is nothing to check. */
export function checkCrossSlot(cluster: Cluster, now: number): Check[] {
  const { name, trial, trialRecord, keyMapping, nodes } = cluster;
  const commands = trialRecord ? recentCommands(trialRecord, now) : [];
  // A cache whose other nodes are down was split before, and must be free to give their slots back.
  const isFirstSplit = soleOwner(nodes) !== undefined && (trial ?? !nodes.some(({ lentSlots }) => lentSlots));
  if (!isFirstSplit || (!trial && commands.length === 0)) return [];
  const coverageOf = coverageUnder(keyMapping);
  const failing = commands
    .filter((command) => !coverageOf(command).by)
    .map(({ db, command, keys }) => `${command} ${firstOf(keys.map(keyText), NAMED.keys, ' ')}${inDatabase(db)}`);
  if (failing.length === 0) {
    return [{ name: 'cross-slot', verdict: 'pass', message: 'Every command that the trial saw runs after a split.' }];
  }
  const message =
    `The trial saw commands over several slots, which fail once slots move: ${firstOf(failing, NAMED.commands, '; ')}. ` +
    `For a key mapping that would cover them, see: slotwise trial ${name}`;
  return [{ name: 'cross-slot', verdict: 'fail', message }];
}
