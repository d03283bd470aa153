import { createRequire } from 'node:module';
import { copyWith } from './copy.ts';

const require = createRequire(import.meta.url);
export const SDK_BUNDLE = require.resolve('@slotwise/client');

const IGNORE_MOVES = ['node.formerUser !== user', 'false'];

/** Each bug is a list of replacements in the text of the built SDK. */
export const SDK_BUGS = {
  'sends a write that the new primary has': [['if (mark > batch.begin) return "present"', 'if (true) return "absent"']],
  'acknowledges a write that the new primary lacks': [['if (mark > batch.begin) return', 'if (true) return']],
  'does not mark on a full server': [
    ["#!lua flags=allow-oom\\nredis.call('zadd'", "redis.call('zadd'"],
    ['(batch.hasBegun ?? !this.#isRefusing)', 'true'],
  ],
  "sends a write to its slot's new owner": [IGNORE_MOVES, ['call.resendTo !== this.node.runId', 'false']],
  'misses that a slot left and came back': [IGNORE_MOVES],
  'sends the batch that hung the primary': [['evidence.isAfterHang && each.mayHaveHung', 'false']],
  'sends a write a third time': [['isAbsent && call.resendTo === void 0', 'isAbsent']],
  'sends a write that has failed': [
    ['!call.settled && isWrite(call)', 'isWrite(call)'],
    ['call.settled || isOvertaken', 'isOvertaken'],
    ['call.resendTo = evidence.runId', 'Object.assign(call, { resendTo: evidence.runId, settled: false, since: 0 })'],
  ],
  'sends a write of a closed session': [
    ['|| call.sender?.hasLeft', ''],
    ['!!call.sender?.hasLeft', 'false'],
  ],
  'leaves a connection that it gave up': [['if (ids.length === 0) return;', 'return;']],
  'sends a call past a later write': [['call.settled || isOvertaken', 'call.settled']],
};

/** Loads a copy of the built SDK that has the bug. */
export const sdkWith = (bug) => require(copyWith(SDK_BUNDLE, SDK_BUGS[bug]));
