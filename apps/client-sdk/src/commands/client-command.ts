import { wordAt } from '@slotwise/resp';
import {
  ANY_NODE,
  AUXILIARY_PREFIX,
  type Call,
  type Dispatcher,
  invalidArgumentError,
  unsupported,
} from '@slotwise/router';

/** Answers CLIENT as if the SDK's connections were one connection. */
export async function answerClientCommand(dispatcher: Dispatcher, { args, form }: Call): Promise<unknown> {
  const { router } = dispatcher;
  const action = wordAt(args, 0);
  const inForm = (text: string) => (form === 'text' ? text : Buffer.from(text));
  if (action === 'getname') return inForm(router.scheduler.settings.name);
  if (action === 'setname' && args.length === 2) return inForm(await setName(dispatcher, String(args[1])));
  if (action === 'list' && args.length === 1) return inForm(await listClients(dispatcher));
  if (action === 'info' || action === 'setinfo') return router.askSlot(ANY_NODE, ['client', ...args], form);
  throw unsupported(`client ${action}`, 'it concerns a connection that is shared and replaceable');
}

async function setName({ router }: Dispatcher, name: string): Promise<'OK'> {
  if (!/^[!-~]{1,200}$/.test(name)) {
    throw invalidArgumentError(
      'ERR Client names have 1 to 200 characters, and no spaces, newlines or special characters.',
    );
  }
  router.scheduler.settings.name = name;
  // A node that cannot be reached now gets the name with its next connection.
  await Promise.allSettled(router.reachable.map((id) => router.askNode(id, ['client', 'setname', name])));
  return 'OK';
}

/** Every client of the cluster has one shared connection to each node, so those of any node list each client once. */
async function listClients(dispatcher: Dispatcher): Promise<string> {
  const observer = await dispatcher.observer.open();
  const lines = (await observer.ask<string>('client', 'list')).split(/(?<=\n)/);
  const user = dispatcher.router.connections.get(observer.node.id)?.user;
  const isShared = (line: string) =>
    line.split(/\s/).includes(`user=${user}`) && !line.includes(` name=${AUXILIARY_PREFIX}`);
  return lines.filter(isShared).join('');
}
