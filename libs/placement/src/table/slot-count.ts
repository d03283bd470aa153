// This has a file of its own so that the simulator can be built with fewer slots.
export const SLOT_COUNT = 16_384;
