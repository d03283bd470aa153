// Wording that the coordinator, the command line and the console share.
import type { Migration } from './migrations.ts';
import type { Plan } from './plans.ts';

/** This avoids Intl, which takes longer to start than most commands take to run. */
export const whole = (value: number): string => String(Math.round(value)).replace(/\B(?=(\d{3})+$)/g, ',');

/** A count with its noun, such as "1 key" or "2,000 keys". */
export const counted = (count: number, noun: string): string =>
  `${whole(count)} ${noun}${Math.round(count) === 1 ? '' : 's'}`;

/** What follows a key's name in a sentence: its database, unless that is 0. */
export const inDatabase = (db = 0): string => (db === 0 ? '' : ` in database ${db}`);

const SCATTERING =
  ' Scripts and transactions can then no longer use these keys together, and they cannot be gathered again while several nodes own slots.';

/** Which names a plan's change of the key mapping concerns, and what becomes of their keys. */
export function describeRemap({ slot, mustBeUnused, scatters, example }: NonNullable<Plan['keyMapping']>): string {
  const such = example ? `, such as ${JSON.stringify(example.key)}${inDatabase(example.db)},` : '';
  if (slot !== undefined)
    return `The names that get another slot${such} are all in slot ${slot}. Only that slot is frozen.${scatters ? SCATTERING : ''}`;
  if (!mustBeUnused) return 'No key has to move. Every slot is frozen for a moment.';
  return `The names that get another slot${such} are in several slots, so no key may have one. Every node is searched, and frozen for a moment.`;
}

/** A text as one word of a shell's command line. */
export const shellWord = (text: string): string =>
  /^[\w:./@%+,-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;

/** What a migration that stopped short has left as it was, in sentences. Empty for any other migration. */
export function describeStop({ slotsMoved, keyMapping, report }: Migration): string[] {
  if (!report?.stopped) return [];
  const { stayed, copiesDiscardedOn, copiesLeftOn, spares } = report.stopped;
  const owners = stayed.map(({ node, slots }) => `${counted(slots, 'slot')} on ${node}`);
  return [
    keyMapping !== undefined && 'The key mapping stayed as it was, and so did every key.',
    owners.length > 0 && `These stayed where they were, with their keys: ${owners.join(', ')}.`,
    slotsMoved > 0 && `What had already moved stays moved: ${counted(slotsMoved, 'slot')}.`,
    copiesDiscardedOn.length > 0 && `The unfinished copies on ${copiesDiscardedOn.join(', ')} were discarded.`,
    copiesLeftOn.length > 0 && `Unfinished copies may be left on ${copiesLeftOn.join(', ')}. No client reads them.`,
    ...spares.map((id) => `${id} got no slots, so it left the cluster and became a spare.`),
  ].filter((sentence) => sentence !== false);
}

/** A text for each source on which a migration could not delete the moved keys. */
export const describeFailedCleanUp = ({ cluster, report }: Migration): string[] =>
  report?.notCleanedUp?.map(
    ({ node, reason }) =>
      `The moved keys were not deleted on ${node}, so its memory was not freed. ${reason} To see what is left: slotwise check ${cluster}`,
  ) ?? [];
