/** The monotonic time in whole milliseconds. It is never 0, so 0 can mean "not yet". */
export const clock = (): number => Math.ceil(performance.now());
