import type { Wire } from './wire.ts';

/** Awaits the commands that `send` issues, which leave in one write. Each write wakes the server, and costs far more than a command. */
export function inOneWrite<T extends readonly unknown[] | []>({ wire: { socket } }: { wire: Wire }, send: () => T) {
  socket.cork();
  try {
    return Promise.all(send());
  } finally {
    socket.uncork();
  }
}
