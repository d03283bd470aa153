import { type Command, Option } from 'commander';
import { numberIn } from '../option-values.ts';

const LOG_LEVELS = ['trace', 'debug', 'info', 'warn', 'error', 'fatal', 'silent'];

/** The options of a command that runs a server. */
export const addListenOptions = (command: Command, port: number): Command =>
  command
    .option('--port <port>', 'the port', numberIn('--port', 0, 65_535), port)
    .option('--host <host>', 'the address to listen on', '127.0.0.1')
    .option('--tls-cert <file>', 'serve TLS with this PEM certificate chain')
    .option('--tls-key <file>', "the certificate's PEM key")
    .option('--allow-plaintext', 'listen beyond loopback without TLS')
    .addOption(
      new Option('--log-level <level>', 'the lowest level to log')
        .choices(LOG_LEVELS)
        .default('info')
        .env('SLOTWISE_LOG_LEVEL'),
    );
