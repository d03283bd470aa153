import { formatBytes, formatCompact, plural } from '../ui/format.ts';
import { css, HEAT } from '../ui/palette.ts';

/** What else than its owner a slot can be coloured by, and where the sampled load holds it. */
export const MEASURES = {
  keys: { field: 'keys', format: (keys: number) => plural(Math.round(keys), 'key') },
  bytes: { field: 'bytes', format: formatBytes },
  traffic: { field: 'callsPerSecond', format: (calls: number) => `${formatCompact(calls)} calls/s` },
} as const;

const GRADIENT = `linear-gradient(to right, transparent, ${css(HEAT)})`;

export function HeatScale({ measure, peak }: { measure: (typeof MEASURES)[keyof typeof MEASURES]; peak?: number }) {
  if (!peak) {
    return (
      <p className="hint" role="status">
        {peak === undefined ? 'Sampling the nodes…' : 'The sample found nothing to show.'}
      </p>
    );
  }
  return (
    <p className="row hint">
      0 <span className="heat" style={{ background: GRADIENT }} /> {measure.format(peak)} in the ringed slot. Estimated
      from a sample, on a square-root scale.
    </p>
  );
}
