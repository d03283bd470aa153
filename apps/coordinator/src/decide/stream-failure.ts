// What follows when the stream mover fails on a source.
import { HAS_MODULE_KEYS } from './mover.ts';

export interface StreamFailure {
  node: string;
  kind: 'unsupported' | 'unfit' | 'module' | 'refused' | 'unknown-format' | 'spool-full' | 'corrupt' | 'link-broken';
  cause: string;
  isPaused: boolean;
  /** An earlier attempt met a failure on this source that `counts`. */
  hasFailedBefore: boolean;
  /** The source still answers on its other connections. */
  answers: boolean;
}

export interface StreamVerdict {
  /** The migration fails, or begins again with the scan for this source, or with the stream. */
  next: 'fail' | 'scan' | 'stream';
  reason: string;
  /** A second failure that counts leaves the source to the scan. */
  counts?: boolean;
}

/** Leaves the source to the scan if the stream would only fail again. */
export function decideAfterStreamFailure(failure: StreamFailure): StreamVerdict {
  const { node, cause } = failure;
  const onceMore = (reason: string): StreamVerdict => ({
    next: failure.hasFailedBefore ? 'scan' : 'stream',
    reason,
    counts: true,
  });
  switch (failure.kind) {
    case 'unsupported':
      return { next: 'fail', reason: cause };
    case 'unfit':
      return { next: 'scan', reason: cause };
    case 'module':
      return { next: 'scan', reason: HAS_MODULE_KEYS };
    case 'refused':
      return { next: 'scan', reason: `It gave no snapshot: ${cause}.` };
    case 'unknown-format':
      return { next: 'scan', reason: `Its snapshot cannot be read: ${cause}.` };
    case 'spool-full':
      // During a pause, writes pile up however fast the targets are.
      return { next: failure.isPaused ? 'stream' : 'scan', reason: `The spool is full: ${cause}.` };
    case 'corrupt':
      return onceMore(`The snapshot of node ${node} is corrupt: ${cause}.`);
    case 'link-broken':
      // A link that broke along with all other connections tells nothing about the stream.
      return failure.answers ? onceMore(cause) : { next: 'stream', reason: cause };
  }
}
