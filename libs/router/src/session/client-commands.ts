// The commands by which a client signs in and describes itself. Their errors have Redis's texts, which libraries match.
import { type Argument, mapFrame, OK, verbatimFrame, wordAt } from '@slotwise/resp';
import { unsupported } from '../commands/unsupported.ts';
import { clock } from '../clock.ts';
import type { ClientState, LocalCommand, SharedState } from './session-state.ts';
import { arityError } from '../errors.ts';

const MAX_LABEL_BYTES = 1024;

export const notSignedIn = () =>
  new Error("NOAUTH Authentication required. The password is a client token of the cluster, or the proxy's own.");

function labelOf(given: Argument, what: string): string {
  const label = String(given);
  if (label.length > MAX_LABEL_BYTES) throw new Error(`${what} cannot be longer than ${MAX_LABEL_BYTES} bytes.`);
  if (!/^[!-~]*$/.test(label)) throw new Error(`${what} cannot contain spaces, newlines or special characters.`);
  return label;
}

async function signIn(password: Argument, client: ClientState, { authenticate }: SharedState): Promise<void> {
  if (!authenticate) return;
  const credential = await authenticate(String(password));
  if (credential === undefined) throw new Error('WRONGPASS invalid username-password pair or user is disabled.');
  client.credential = credential;
}

/** AUTH checks only the password. A user name is ignored. */
export const auth: LocalCommand = async (args, client, shared) => {
  if (args.length === 0) throw arityError('auth');
  if (args.length > 2) throw new Error('syntax error');
  await signIn(args.at(-1)!, client, shared);
  return OK;
};

export const hello: LocalCommand = async (args, client, shared) => {
  const asked = String(args[0] ?? client.context.protocol);
  if (!/^-?\d+$/.test(asked)) throw new Error('Protocol version is not an integer or out of range');
  const protocol = Number(asked);
  if (protocol !== 2 && protocol !== 3) throw new Error('NOPROTO unsupported protocol version');
  let { name } = client;
  let password: Argument | undefined;
  for (let at = 1; at < args.length; at++) {
    const option = wordAt(args, at);
    if (option === 'auth' && at + 2 < args.length) password = args[(at += 2)];
    else if (option === 'setname' && at + 1 < args.length) name = labelOf(args[++at]!, 'Client names');
    else throw new Error(`ERR Syntax error in HELLO option '${option.slice(0, 128)}'`);
  }
  if (password !== undefined) await signIn(password, client, shared);
  if (client.credential === undefined) throw notSignedIn();
  const version = await shared.info.version();
  Object.assign(client, { name, context: { ...client.context, protocol } });
  const fields = { server: 'redis', version, proto: protocol, id: client.id, mode: 'standalone', role: 'master' };
  return mapFrame({ ...fields, modules: [] }, protocol);
};

function describe({ id, address, name, connectedAt, context, libraryName, libraryVersion }: ClientState): string {
  const age = Math.floor((clock() - connectedAt) / 1000);
  return `id=${id} addr=${address} name=${name} age=${age} db=${context.db} resp=${context.protocol} lib-name=${libraryName} lib-ver=${libraryVersion}\n`;
}

const ARGUMENT_COUNTS = new Map(Object.entries({ id: 0, getname: 0, info: 0, setname: 1, setinfo: 2 }));

export const client: LocalCommand = ([first, ...args], state, shared) => {
  if (first === undefined) throw arityError('client');
  const action = wordAt([first], 0).slice(0, 128);
  if (args.length !== (ARGUMENT_COUNTS.get(action) ?? args.length)) throw arityError(`client|${action}`);
  switch (action) {
    case 'id':
      return state.id;
    case 'getname':
      return state.name || null;
    case 'setname':
      state.name = labelOf(args[0]!, 'Client names');
      return OK;
    case 'setinfo': {
      const field = wordAt(args, 0);
      if (field !== 'lib-name' && field !== 'lib-ver') throw new Error(`Unrecognized option '${field.slice(0, 128)}'`);
      state[field === 'lib-name' ? 'libraryName' : 'libraryVersion'] = labelOf(args[1]!, field);
      return OK;
    }
    case 'info':
      return verbatimFrame(describe(state), state.context.protocol);
    case 'list':
      if (args.length > 0) throw unsupported('client list with a filter', 'filter the lines of a plain CLIENT LIST');
      return verbatimFrame(shared.clients().map(describe).join(''), state.context.protocol);
    case 'tracking':
      if (wordAt(args, 0) === 'off') return OK;
      throw unsupported(
        'client tracking',
        "no invalidation would reach you. Turn the client's cache off, or use the SDK's nearCache",
      );
    default:
      throw unsupported(`client ${action}`, 'of CLIENT, only ID, INFO, LIST, GETNAME, SETNAME and SETINFO work');
  }
};
