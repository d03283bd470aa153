// The `slotwise` command with a planted bug, for the fault suite. The published package leaves this entry point out.
import { plantBug, type PlantedBug } from '@slotwise/coordinator/planted-bugs';

plantBug(process.env.SLOTWISE_PLANTED_BUG as PlantedBug);
await import('../main.ts');
