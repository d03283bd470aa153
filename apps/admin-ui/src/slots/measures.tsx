import type { Scale } from '../grid/paint.ts';
import { formatBytes, formatCompact, plural } from '../ui/format.ts';
import { css, HEAT } from '../ui/palette.ts';

/** The measures that slots can be coloured by, and the field of the sampled load that holds each. */
export const MEASURES = {
  keys: { field: 'keys', format: (keys: number) => plural(Math.round(keys), 'key') },
  bytes: { field: 'bytes', format: formatBytes },
  traffic: { field: 'callsPerSecond', format: (calls: number) => `${formatCompact(calls)} calls/s` },
} as const;

const GRADIENT = `linear-gradient(to right, transparent, ${css(HEAT)})`;

export function HeatScale({ measure, scale }: { measure: (typeof MEASURES)[keyof typeof MEASURES]; scale?: Scale }) {
  if (!scale?.peak) {
    return (
      <p className="hint" role="status">
        {scale === undefined ? 'Sampling the nodes…' : 'The sample found nothing to show.'}
      </p>
    );
  }
  return (
    <p className="row hint">
      0 <span className="heat" style={{ background: GRADIENT }} /> {measure.format(scale.full)} or more.
      <span>The most is {measure.format(scale.peak)}, in the ringed slot. Estimated from a sample.</span>
    </p>
  );
}
