export const SLOT_COUNT = 16_384;
