import { randomUUID } from 'node:crypto';
import type { ClientReport } from '@slotwise/protocol/wire';
import { clock } from '../clock.ts';
import type { CoordinatorClient } from '../maps/coordinator-client.ts';
import { reasonOf, type Settings } from '../settings.ts';
import type { TrialLog } from './trial-log.ts';

const EVERY_MS = 5000;
/** A report waits this long after a map, since a migration publishes maps in bursts while calls are held. */
const SOON_MS = 500;

type Figures = Omit<ClientReport, 'name' | 'windowMs'>;

/** Tells the coordinator this client's name, map version and counts. Only a trial depends on a report getting through. */
export class Reporter {
  readonly #id = randomUUID();
  #timer: NodeJS.Timeout | undefined;
  #dueAt = Infinity;
  #reportedAt = clock();
  /** Settles when every report with commands of a trial has been answered, or has failed. */
  #trialReports = Promise.resolve();

  constructor(
    private readonly settings: Settings,
    private readonly coordinator: CoordinatorClient,
    private readonly trialLog: TrialLog,
    private readonly figures: () => Figures,
  ) {
    this.#scheduleWithin(0);
  }

  /** Brings the next report forward, after a new map or a new kind of command in a trial. */
  soon(): void {
    this.#scheduleWithin(SOON_MS);
  }

  #scheduleWithin(aboutMs: number): void {
    const delayMs = aboutMs * (0.75 + Math.random() / 2);
    if (clock() + delayMs >= this.#dueAt) return;
    this.#dueAt = clock() + delayMs;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#report(), delayMs);
  }

  #report(): void {
    const { name, logger } = this.settings;
    const windowMs = clock() - this.#reportedAt;
    this.#reportedAt += windowMs;
    this.#dueAt = Infinity;
    this.#scheduleWithin(EVERY_MS);
    const trialCommands = this.trialLog.isEmpty ? undefined : this.trialLog.take();
    const report = { name, windowMs, trialCommands, trialCalls: this.trialLog.takeCalls(), ...this.figures() };
    const sent = this.coordinator.report(this.#id, report).catch((error) => {
      if (trialCommands) this.trialLog.putBack(trialCommands);
      logger.debug(reasonOf(error), 'the coordinator did not take a report');
    });
    if (trialCommands) this.#trialReports = this.#trialReports.then(() => sent);
  }

  /** Reports the last commands of a trial, since a short-lived client may be the only one that uses a command. */
  close(): Promise<void> {
    if (!this.trialLog.isEmpty) this.#report();
    this.#dueAt = -Infinity;
    clearTimeout(this.#timer);
    return this.#trialReports;
  }
}
