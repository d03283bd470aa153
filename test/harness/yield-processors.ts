import { constants, setPriority } from 'node:os';

/** Lets a child process whose work does not depend on time use only what the other tests leave. */
export const yieldProcessors = ({ pid }) => pid && setPriority(pid, constants.priority.PRIORITY_LOW);
