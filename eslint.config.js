import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import tseslint from 'typescript-eslint';

export default defineConfig(
  { ignores: ['**/dist/', '**/.turbo/'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  { files: ['**/*.{js,mjs,cjs}'], rules: { 'no-undef': 'off' } },
  { rules: { '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true }] } },
  {
    files: ['{apps,libs}/*/src/**/*.{ts,tsx}'],
    ignores: ['**/*.test.ts'],
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: {
      parserOptions: {
        project: ['tsconfig.json', 'apps/admin-ui/tsconfig.json'],
        tsconfigRootDir: import.meta.dirname,
      },
    },
  },
  {
    // Decisions are pure. dependency-cruiser keeps Node's modules and the ports' implementations out of them.
    files: ['apps/coordinator/src/decide/**/*.ts'],
    rules: {
      'no-restricted-globals': [
        'error',
        ...['setTimeout', 'setInterval', 'setImmediate', 'queueMicrotask', 'Promise', 'performance'],
        ...['crypto', 'process', 'fetch', 'console'],
      ],
      'no-restricted-syntax': [
        'error',
        {
          selector: 'MemberExpression[object.name=/^(Date|Math)$/][property.name=/^(now|random)$/]',
          message: 'A decision is given the time and any random value.',
        },
        { selector: 'NewExpression[callee.name=Date][arguments.length=0]', message: 'A decision is given the time.' },
        { selector: ':function[async=true]', message: 'A decision waits for nothing. It returns an action.' },
        {
          selector:
            ':matches(Program, ExportNamedDeclaration) > VariableDeclaration:matches([kind=let], [declarations.0.init.type=NewExpression])',
          message: 'A decision keeps no state in its module.',
        },
      ],
    },
  },
);
