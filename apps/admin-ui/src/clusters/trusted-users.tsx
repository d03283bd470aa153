import { Field, textOf } from '../ui/form.tsx';

export const trustedUsersOf = (form: FormData): string[] =>
  textOf(form, 'trusted-users')
    .split(/[\s,;]+/)
    .filter(Boolean);

export function TrustedUsersField({ users = [] }: { users?: string[] }) {
  return (
    <Field
      label="Trusted users"
      hint="Redis ACL users that keep their rights when the servers are sealed. They do not follow keys that move."
      name="trusted-users"
      defaultValue={users.join(', ')}
    />
  );
}
