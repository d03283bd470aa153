/** For each bug of the coordinator that this suite hunts, the fault that brings it out. */
export const PLANTS = {
  // The client that does not hear the coordinator stays with the source. With no fence there is no step `freeze`.
  'no-fence': { fault: 'delay-all', step: 'copy' },
  'no-barrier': { fault: 'delay-invalidations', step: 'freeze', side: 'request', ms: 400 },
  'no-stream-recopy': { fault: 'delay-invalidations', step: 'freeze', side: 'request', ms: 200, mover: 'scan' },
  'replay-applies-twice': { fault: 'delay-all', step: 'copy', mover: 'stream' },
  'delete-without-proof': { fault: 'restore-older-files', step: 'clean-up', side: 'request' },
};

/** The options of a campaign that goes on until the checker finds wrong data in the history. */
export const huntFor = (name) => ({
  fixed: { ...PLANTS[name], maxFreezeMs: undefined },
  matters: ({ rule, calls }) => rule === 'last-copy-deleted' || (calls.length > 0 && rule !== 'application-error'),
});
