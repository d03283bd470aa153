export { type CompareRequest, compareStrategies, type Comparison, type StrategyResult } from './analysis/compare.ts';
export type { ClusterInUse, StrategyFigures } from './analysis/figures.ts';
export { explainGathering, type Home, homeName, homesOf, type KeyReason, reasonForSlot } from './analysis/homes.ts';
export { type Prefix, prefixesOf } from './analysis/prefixes.ts';
export { PlacementError, type PlacementErrorCode } from './errors.ts';
export { type GlobStep, parseGlob } from './keys/glob.ts';
export { byHashTag } from './keys/hash-tag.ts';
export type { Key } from './keys/key-bytes.ts';
export type { KeyMapper } from './keys/byte-mapper.ts';
export { createKeyMapper, groupSlots } from './keys/key-mapper.ts';
export { groupOf, type KeyGroups } from './keys/groups.ts';
export {
  isOrdered,
  type KeyMapping,
  type KeyMappingInput,
  resolveKeyMapping,
  withGroups,
  withSpread,
} from './keys/key-mapping.ts';
export { databasesRemapped, judgeMappingChange, type MappingChange } from './keys/mapping-change.ts';
export { type KeyRange, keyRangeOfSlots, slotsOfRange } from './keys/key-ranges.ts';
export {
  databasesOf,
  homeSlot,
  isWhole,
  parseDatabase,
  type Spread,
  SPREAD_LIMITS,
  spreadOf,
  spreadPatterns,
  spreadsEveryKey,
} from './keys/spread.ts';
export { balanceLoad, type BalanceRequest, type OversizedSlot, oversizedSlots } from './planning/balance-load.ts';
export { buildTable, createPicker, type TableRequest } from './planning/build-table.ts';
export { changeTable, type TableChange } from './planning/change-table.ts';
export { contiguousShares } from './planning/contiguous-shares.ts';
export { type Inheritance, inheritSlots } from './planning/inherit-slots.ts';
export type { SlotMeasure } from './planning/load-targets.ts';
export { applyNodeChange, describeNodeChange, type NodeChange } from './planning/node-change.ts';
export { mergeRanges, moveRange, splitRange } from './planning/range-edits.ts';
export { shiftBoundaries } from './planning/shift-boundaries.ts';
export { type Balancer, type BalancerOptions, createBalancer } from './strategies/balancer.ts';
export { hashKey } from './strategies/hash.ts';
export { createJump, type Jump, jumpHash } from './strategies/jump.ts';
export { createMaglev, type Maglev, type MaglevOptions } from './strategies/maglev.ts';
export { createModulo, type Modulo } from './strategies/modulo.ts';
export type { NodeList, PlacementNode } from './strategies/nodes.ts';
export { createTablePicker, type NodePicker } from './strategies/picker.ts';
export { type RangeRow, rangesOfTable } from './strategies/range-table.ts';
export { createRendezvous, type Rendezvous } from './strategies/rendezvous.ts';
export { DEFAULT_VIRTUAL_NODES } from './strategies/ring-points.ts';
export { createRing, DEFAULT_LOAD_FACTOR, type Ring, type RingPoint } from './strategies/ring.ts';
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
export { dependsOnSign, TWEMPROXY_HASHES } from './twemproxy/hashes.ts';
export type { TwemproxyMapping } from './twemproxy/mapping.ts';
export { twemproxyTable } from './twemproxy/slots.ts';
export { coverageUnder } from './trial/coverage.ts';
export { judgeTrial } from './trial/judge-trial.ts';
export { ANY_KEY, SHAPE_LIMITS, shapeOfKey, shapesOfCommand } from './trial/key-shape.ts';
export { MAX_SHAPES_COUNTED, type ShapeCalls, ShapeCounter } from './trial/shape-counter.ts';
export type { KeyInSample } from './trial/usage.ts';
export {
  addToTrial,
  EMPTY_TRIAL,
  identityOfCommand,
  MAX_TRIAL_COMMANDS,
  recentCommands,
  type TrialCommand,
  type TrialRecord,
} from './trial/trial-record.ts';
