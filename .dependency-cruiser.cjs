const coordinator = 'apps/coordinator/src';

// What each folder may import besides itself. A folder names only ones above it, so there is no cycle between folders.
// `type:` allows types alone, as when a task is handed the controller that runs it.
const PACKAGES = {
  'libs/placement': [],
  'libs/protocol': ['libs/placement'],
  'libs/resp': [],
  'libs/router': ['libs/placement', 'libs/protocol', 'libs/resp'],
  'apps/client-sdk': ['libs'],
  'apps/proxy': ['libs'],
  'apps/admin-ui': ['libs/placement', 'libs/protocol'],
  'apps/coordinator': ['libs/placement', 'libs/protocol', 'libs/resp'],
  'apps/cli': ['libs', 'apps/client-sdk', 'apps/proxy', 'apps/coordinator'],
};
const COORDINATOR_FOLDERS = {
  model: [],
  decide: ['model'],
  controller: ['model', 'decide'],
  store: ['model'],
  redis: ['model'],
  movers: ['model', 'decide', 'redis', 'type:controller'],
  services: ['model', 'decide', 'controller', 'redis', 'movers'],
  http: ['model', 'services', 'type:controller', 'type:coordinator.ts', 'type:leader.ts'],
};

const never = (name, from, to) => ({ name, severity: 'error', from, to });

function allowList(folders, root, scope) {
  const anyOf = (names) => `^${root}(${names.join('|')})(/|$)`;
  return Object.entries(folders).flatMap(([folder, allowed]) => {
    const from = { path: anyOf([folder]), pathNot: '\\.test\\.ts$' };
    const whole = [folder, ...allowed.filter((name) => !name.startsWith('type:'))];
    const all = [folder, ...allowed.map((name) => name.replace('type:', ''))];
    return [
      never(`imports-of-${folder}`, from, { path: scope, pathNot: anyOf(all) }),
      never(`values-of-${folder}`, from, { path: scope, pathNot: anyOf(whole), dependencyTypesNot: ['type-only'] }),
    ];
  });
}

/** Forbids a package everywhere in the coordinator but in the given folder. */
const onlyIn = (folder, packages) =>
  never(
    `${packages}-only-in-${folder}`,
    { path: `^${coordinator}`, pathNot: [`^${coordinator}/${folder}/`, '\\.test\\.ts$'] },
    { path: `node_modules/(${packages})/` },
  );

module.exports = {
  forbidden: [
    ...allowList(PACKAGES, '', '^(apps|libs)/'),
    ...allowList(COORDINATOR_FOLDERS, `${coordinator}/`, `^${coordinator}/`),
    never('no-cycles', {}, { circular: true, viaOnly: { dependencyTypesNot: ['type-only'] } }),
    never(
      'pure-code-does-no-io',
      { path: `^(libs/placement/src|${coordinator}/decide)/`, pathNot: '\\.test\\.ts$' },
      { dependencyTypes: ['core'] },
    ),
    never(
      'controller-uses-its-ports',
      { path: `^${coordinator}/controller/`, pathNot: '\\.test\\.ts$' },
      { dependencyTypes: ['core'], pathNot: '^(node:)?events$' },
    ),
    never(
      'clock-comes-from-ports',
      { path: `^${coordinator}/(decide|controller)/` },
      { path: `^${coordinator}/model/system-runtime\\.ts$` },
    ),
    never(
      'tests-use-entry-points',
      { path: '^test/' },
      {
        path: '^(apps/[^/]+|libs/placement)/src/',
        pathNot: `^${coordinator}/(for-simulator|for-store-tests)\\.ts$`,
      },
    ),
    onlyIn('store', 'better-sqlite3|pg|kysely'),
    onlyIn('http', 'fastify|@fastify'),
  ],
  options: {
    doNotFollow: { path: 'node_modules|/dist/' },
    exclude: { path: '^test/dist/' },
    tsPreCompilationDeps: true,
    enhancedResolveOptions: { exportsFields: ['exports'], conditionNames: ['import', 'require', 'node', 'default'] },
  },
};
