import { expect, test } from 'vitest';
import { commandNamed } from '@slotwise/resp';
import { refusalOf } from './refusals.ts';

test.each([
  ['get', "NOPERM this user has no permissions to run the 'get' command", 'denied'],
  ['get', "NOPERM User u-3 has no permissions to run the 'get' command", 'denied'],
  ['evalsha', "NOPERM this user has no permissions to run the 'evalsha' command", 'denied'],
  ['FCALL_RO', "NOPERM User u-3 has no permissions to run the 'fcall_ro' command", 'denied'],
  [
    'exec',
    "EXECABORT Transaction discarded because of: NOPERM User u-3 has no permissions to run the 'exec' command",
    'denied',
  ],
  ['set', "READONLY You can't write against a read only replica.", 'demoted'],
  ['exec', 'EXECABORT Transaction discarded because of previous errors.', undefined],
  ['eval', "NOPERM User u-3 has no permissions to run the 'set' command script: 1a2b, on @user_script:1.", undefined],
  ['eval', "NOPERM User u-3 has no permissions to run the 'set' command", undefined],
  ['eval', "READONLY You can't write against a read only replica. script: 1a2b, on @user_script:1.", undefined],
  ['get', 'WRONGTYPE Operation against a key holding the wrong kind of value', undefined],
])('%s answered with "%s" is %s', (name, message, refusal) => {
  expect(refusalOf({ command: commandNamed(name) }, new Error(message))).toBe(refusal);
});
