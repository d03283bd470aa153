const coordinator = '^apps/coordinator/src';

/** Forbids a package everywhere in the coordinator but in the given folders. */
const onlyIn = (folders, packages) => ({
  name: `${packages}-only-in-${folders}`,
  severity: 'error',
  from: { path: coordinator, pathNot: [`${coordinator}/(${folders})/`, '\\.test\\.ts$'] },
  to: { path: `node_modules/(${packages})/` },
});

const never = (name, from, to) => ({ name, severity: 'error', from, to });

module.exports = {
  forbidden: [
    never('no-cycles', {}, { circular: true }),
    never('libs-import-no-app', { path: '^libs/' }, { path: '^apps/' }),
    never(
      'apps-import-no-other-app',
      { path: '^apps/([^/]+)/', pathNot: '^apps/cli/' },
      { path: '^apps/', pathNot: '^apps/$1/' },
    ),
    never(
      'placement-is-pure',
      { path: '^libs/placement/src', pathNot: '\\.test\\.ts$' },
      { dependencyTypes: ['core'] },
    ),
    never('tests-use-entry-points', { path: '^test/' }, { path: '^(apps/[^/]+|libs/placement)/src/' }),
    onlyIn('store', 'better-sqlite3'),
    onlyIn('redis', 'ioredis'),
    onlyIn('http', 'fastify|@fastify'),
  ],
  options: {
    doNotFollow: { path: 'node_modules|/dist/' },
    tsPreCompilationDeps: true,
    enhancedResolveOptions: { exportsFields: ['exports'], conditionNames: ['import', 'require', 'node', 'default'] },
  },
};
