// Redis ACL users as plain data, read from the lines of ACL LIST.

/** A user's root permissions, or one of its selectors. Each list holds ACL rules, such as `~app:*`. */
export interface Permissions {
  keys: string[];
  channels: string[];
  commands: string[];
  /** The only databases allowed. Absent for all of them, and on servers that have no such rule. */
  databases?: number[];
}

export interface AclUser extends Permissions {
  name: string;
  enabled: boolean;
  /** As ACL rules: hashes, or `nopass`. */
  passwords: string[];
  selectors: Permissions[];
}

function parsePermissions(rules: string[]): Permissions {
  const databases = rules.find((rule) => /^(db=|resetdbs$)/.test(rule));
  return {
    keys: rules.filter((rule) => /^[~%]/.test(rule)),
    channels: rules.filter((rule) => rule.startsWith('&')),
    commands: rules.filter((rule) => /^[+-]/.test(rule)),
    ...(databases && { databases: (databases.match(/\d+/g) ?? []).map(Number) }),
  };
}

export function parseAclUser(line: string): AclUser {
  // No name or pattern may hold a space, so only a selector begins with a space and a bracket.
  const [, name = '', ...words] = line.split(' ');
  const [root = '', ...selectors] = words.join(' ').split(' (');
  const rules = root.split(' ');
  return {
    name,
    enabled: rules.includes('on'),
    passwords: rules.filter((rule) => rule.startsWith('#') || rule === 'nopass'),
    ...parsePermissions(rules),
    selectors: selectors.map((selector) => parsePermissions(selector.slice(0, -1).split(' '))),
  };
}

/** Permissions as the one argument of ACL SETUSER that adds them as a selector. */
export function selectorRule({ keys, channels, commands, databases }: Permissions): string {
  const only = databases ? [databases.length > 0 ? `db=${databases.join(',')}` : 'resetdbs'] : [];
  // In a saved configuration, a pattern that ends in a bracket would end the selector, and the server would not start.
  const safe = (pattern: string) => pattern.replace(/\\?\)$/, '[)]');
  return `(${[...keys.map(safe), 'resetchannels', ...channels.map(safe), ...only, ...commands].join(' ')})`;
}
