export { SLOT_COUNT } from '@slotwise/placement';
