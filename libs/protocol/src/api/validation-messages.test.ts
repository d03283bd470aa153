import { expect, test } from 'vitest';
import { describeIssues, withFieldsInWords } from './validation-messages.ts';
import { startMigrationSchema } from './migrations.ts';
import { planRequestSchema } from './plans.ts';

test.for([
  [planRequestSchema, { addNodes: [{ id: 'a b', url: 'x' }] }, /^The name of new node 1: Use 1 to 64 letters/],
  [planRequestSchema, { addNodes: [{ id: 'a' }] }, /^The address of new node 1 is missing\.$/],
  [planRequestSchema, { weights: { 'eu.myNode:1': -1 } }, /^The weight of eu\.myNode:1: expected at least 0\.$/],
  [planRequestSchema, { moves: [{ slots: 1, to: '' }] }, /^The slots of move 1: .*\. The target of move 1: Use/],
  [startMigrationSchema, { planId: '', maxBytesPerSecond: 1e30 }, /^The rate limit .*: the number is too large\.$/],
])('a refused field is named in words: %#', ([schema, input, words]) => {
  const { error } = schema.safeParse(input, { reportInput: true });
  expect(withFieldsInWords(describeIssues(error, 'The body'))).toMatch(words);
});

test('other messages stay as they are', () => {
  const message = 'n1 cannot replace n2: name it too. cluster.yaml line 9: nodes[0].weight: expected at least 0.';
  expect(withFieldsInWords(message)).toBe(message);
});
