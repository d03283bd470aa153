import { expect, test } from 'vitest';
import { describeIssues, fieldInWords, FOR_DESCRIBING } from './validation-messages.ts';
import { startMigrationSchema } from './migrations.ts';
import { planRequestSchema } from './plans.ts';

test.for([
  [planRequestSchema, { addNodes: [{ id: 'a b', url: 'x' }] }, /^The name of new node 1: Use 1 to 64 letters/],
  [planRequestSchema, { addNodes: [{ id: 'a' }] }, /^The address of new node 1 is missing\.$/],
  [planRequestSchema, { weights: { 'eu.myNode:1': -1 } }, /^The weight of eu\.myNode:1: expected at least 0\.$/],
  [planRequestSchema, { moves: [{ slots: 1, to: '' }] }, /^The slots of move 1: .*\. The target of move 1: Use/],
  [planRequestSchema, { strategy: { type: 'x' } }, /^The type of the strategy: expected one of \w+, \w+/],
  [startMigrationSchema, { planId: '', maxBytesPerSecond: 1e30 }, /^The rate limit .*: the number is too large\.$/],
])('a refused field is named in words: %#', ([schema, input, words]) => {
  const { error } = schema.safeParse(input, FOR_DESCRIBING);
  expect(describeIssues(error, 'The body', fieldInWords)).toMatch(words);
});
