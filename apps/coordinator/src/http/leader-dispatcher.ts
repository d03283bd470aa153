import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { IDEMPOTENCY_HEADER, messageOf, type Problem, SlotwiseError } from '@slotwise/protocol';
import type { FastifyReply, FastifyRequest } from 'fastify';
import type { Leader } from '../leader.ts';
import type { Coordinator } from '../coordinator.ts';
import { type Member, NotLeaderError } from '../model/lease.ts';
import { UnknownOutcomeError } from '../model/store.ts';
import { type ForwardedAnswer, type Forwarding, isForwarded, passOn } from './forwarding.ts';

/** How long a request waits for a leader, beyond the lease of the last one. */
const TAKEOVER_MS = 5000;
const UNAVAILABLE = 503;

/** Brings a request to whichever coordinator leads, and waits out a change of leader. */
export class LeaderDispatcher {
  constructor(
    private readonly coordinator: Coordinator,
    private readonly forwarding: Forwarding,
  ) {}

  /**
   * Gives the answer of `answerHere` if this coordinator leads. Otherwise it gives the body of the leader's answer, and
   * sets its status and headers.
   */
  async answer(
    request: FastifyRequest,
    reply: FastifyReply,
    isChange: boolean,
    answerHere: (leader: Leader) => Promise<unknown>,
  ): Promise<unknown> {
    const { election, leaseMs, store } = this.coordinator;
    // A leader may make the change and then fall silent, and its successor must not make it again.
    if (isChange && store.leases.isShared) request.headers[IDEMPOTENCY_HEADER] ??= randomUUID();
    let giveUpAt: number | undefined;
    let failure: unknown;
    for (;;) {
      if ((election.term && !election.hasLease) || (isChange && election.outage)) await election.refresh();
      const { leader, outage } = election;
      if (outage && (!leader || (isChange && store.leases.isShared))) throw outage;
      const here = await this.coordinator.leader()?.catch((error: unknown) => void (failure = error));
      try {
        if (here && !here.term.ended.aborted) {
          return await (isChange ? this.#whileDatabaseAnswers(answerHere(here)) : answerHere(here));
        }
      } catch (error) {
        // The end of a term closes the connections to the nodes, so the error may blame those.
        if (!here!.term.ended.aborted && !(error instanceof NotLeaderError)) throw error;
        failure = here!.term.ended.reason ?? error;
        if (!store.leases.isShared) throw failure;
      }
      // A forwarded request is never forwarded again, as it could go round in a circle. Its sender retries.
      if (isForwarded(request))
        throw new NotLeaderError('Check that each coordinator has its own --advertise address.');
      if (leader && leader !== election.member) {
        const result = await this.#forward(leader, request);
        if (!(result instanceof Error)) return passOn(result, reply);
        failure = result;
      }
      giveUpAt ??= performance.now() + leaseMs + TAKEOVER_MS;
      if (election.outage || performance.now() > giveUpAt || reply.raw.destroyed) {
        failure ??= new NotLeaderError('No other coordinator leads either.');
        throw failure;
      }
      await once(election, 'round');
    }
  }

  /** Fails a change once the database is down. Its commit goes on retrying, but the caller must not wait for that. */
  #whileDatabaseAnswers<T>(work: Promise<T>): Promise<T> {
    const { election } = this.coordinator;
    let check = () => {};
    const interrupted = new Promise<never>((_, reject) => {
      check = () => {
        if (!election.outage) return;
        reject(new UnknownOutcomeError(`${election.outage.message} The change may or may not be made.`));
      };
    });
    election.on('round', check);
    return Promise.race([work, interrupted]).finally(() => election.off('round', check));
  }

  /** Gives the leader's answer, or an error if another try may fare better. */
  async #forward(leader: Member, request: FastifyRequest): Promise<ForwardedAnswer | SlotwiseError> {
    const { election } = this.coordinator;
    const replaced = new AbortController();
    const trustedUntil = performance.now() + TAKEOVER_MS;
    const check = () => {
      // While the database is down, nobody can tell whether that coordinator still leads.
      const isInDoubt = election.outage && performance.now() > trustedUntil;
      if (election.leader?.id !== leader.id || isInDoubt) replaced.abort(new Error('it does not answer'));
    };
    election.on('round', check);
    try {
      const answer = await this.forwarding.send(leader.url, request, replaced.signal);
      if (answer.head.statusCode !== UNAVAILABLE) return answer;
      const { code, detail } = JSON.parse(String(answer.body)) as Problem;
      return new SlotwiseError(
        code === 'database-unavailable' ? code : 'coordinator-unreachable',
        `${leader.url}: ${detail}`,
      );
    } catch (error) {
      const reason = messageOf(replaced.signal.reason ?? error);
      return new SlotwiseError('coordinator-unreachable', `The leader at ${leader.url} cannot be reached: ${reason}.`);
    } finally {
      election.off('round', check);
    }
  }
}
