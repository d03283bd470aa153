import { asText, commandNamed, Frame, itemsOf } from '@slotwise/resp';
import { attach, Call } from '../connections/call.ts';
import { runsScript, withoutGuardTraces } from '../routing/refusals.ts';

/** Words the errors of scripts and functions in a session's reply to EXEC as a lone server would. */
function withPlainErrors(replies: unknown, commands: Call[]): unknown {
  if (!(replies instanceof Frame) || !replies.encoded.includes('\n-') || !commands.some(runsScript)) return replies;
  const items = itemsOf<Frame>(replies).map(({ encoded }, index) =>
    encoded[0] === '-' ? withoutGuardTraces(encoded, commands[index]!) : encoded,
  );
  return new Frame(`*${items.length}\r\n${items.join('')}`);
}

/** Has `fail` say in an EXECABORT why a node refused one of the commands. `note` takes the failures of those. */
export function explained(reject: (error: Error) => void) {
  let cause: Error | undefined;
  const note = (error: Error) => void (cause ??= error);
  const fail = (error: Error) => {
    if (cause && error.message.startsWith('EXECABORT'))
      error.message = `EXECABORT Transaction discarded because of: ${cause.message}`;
    reject(error);
  };
  return { note, fail };
}

/**
 * Makes one call that stands for MULTI, its commands and EXEC, so that they are sent, held and sent again as a whole.
 * The given calls settle only with its last outcome, each with the reply that a lone server would have given it.
 */
export function wrapTransaction(multi: Call, commands: Call[], exec: Call): Call {
  const queued = [multi, ...commands];
  const errors = new Array<Error | undefined>(queued.length);
  const accept = (_: unknown, index: number) => void (errors[index] = undefined);
  const refuse = (error: Error, index: number) => void (errors[index] = error);
  const form = commands.find((call) => call.form !== 'text')?.form ?? 'text';

  const transformReply = (reply: unknown, index: number) => {
    const call = commands[index]!;
    const value = form !== call.form ? asText(reply) : reply;
    if (value instanceof Error && runsScript(call)) value.message = withoutGuardTraces(value.message, call);
    return call.transformReply && !(value instanceof Error) ? call.transformReply(value) : value;
  };
  const finish = (replies: unknown) => {
    acknowledge();
    exec.succeed(Array.isArray(replies) ? replies.map(transformReply) : withPlainErrors(replies, commands));
  };
  const fail = (error: Error) => {
    for (const [index, call] of queued.entries()) {
      if (!error.message.startsWith('EXECABORT')) call.fail(error);
      else if (errors[index]) call.fail(errors[index]);
    }
    acknowledge();
    exec.fail(error);
  };
  const acknowledge = () => {
    for (const call of queued) {
      if (!call.settled) call.resolve(call === multi ? 'OK' : 'QUEUED', call.index);
    }
  };

  const whole = new Call(commandNamed('exec'), [], form, finish, fail);
  whole.order = multi.order;
  whole.sender = exec.sender;
  whole.extras = {
    prelude: queued.map(({ command, args }, index) => attach(new Call(command, args, 'text', accept, refuse, index))),
  };
  return whole;
}
