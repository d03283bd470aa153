export { PlacementError, type PlacementErrorCode } from './errors.ts';
export type { Key } from './keys/key-bytes.ts';
export { createKeyMapper, type KeyMapper } from './keys/key-mapper.ts';
export { type KeyMapping, type KeyMappingInput, resolveKeyMapping } from './keys/key-mapping.ts';
export { type KeyRange, keyRangeOfSlots, slotsOfRange } from './keys/key-ranges.ts';
export { buildTable, type TableRequest } from './planning/build-table.ts';
export type { NodeList, PlacementNode } from './strategies/nodes.ts';
export { type RangeRow, rangesOfTable } from './strategies/range-table.ts';
export type { RingOptions, Strategy } from './strategies/strategy.ts';
export { formatSlots, parseSlots } from './table/slot-list.ts';
export {
  diffTables,
  SLOT_COUNT,
  type SlotMove,
  type SlotRun,
  slotRuns,
  slotsByOwner,
  type SlotTable,
} from './table/slot-table.ts';
