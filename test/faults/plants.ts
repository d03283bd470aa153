/** For each bug of the coordinator that this suite hunts, the rule that it `breaks` and the fault that brings it out. */
export const PLANTS = {
  // The client that does not hear the coordinator stays with the source. With no fence there is no step `freeze`.
  'no-fence': { breaks: 'lost-write', fault: 'delay-all', step: 'copy' },
  'no-barrier': { breaks: 'lost-write', fault: 'delay-invalidations', step: 'freeze', side: 'request', ms: 400 },
  // A group that goes back to an earlier position delivers its entries again.
  'no-stream-recopy': {
    breaks: 'doubled-write',
    fault: 'delay-invalidations',
    step: 'freeze',
    side: 'request',
    ms: 200,
    mover: 'scan',
  },
  'replay-applies-twice': { breaks: 'doubled-write', fault: 'delay-all', step: 'copy', mover: 'stream' },
  'delete-without-proof': {
    breaks: 'last-copy-deleted',
    fault: 'restore-older-files',
    step: 'clean-up',
    side: 'request',
  },
};

/** The options of a campaign that goes on until the checker finds the bug's rule broken. */
export function huntFor(name) {
  const { breaks, ...fault } = PLANTS[name];
  return {
    fixed: { kind: 'slots', ...fault, maxFreezeMs: undefined },
    perAudit: 1,
    matters: ({ rule }) => rule === breaks,
  };
}
