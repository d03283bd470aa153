const MAX_RANGES = 5;

/** A list such as "0-99,512", cut short where a ring has scattered it into thousands of ranges. */
export function SlotList({ slots }: { slots: string }) {
  const ranges = slots.split(',');
  const rest = ranges.length - MAX_RANGES;
  return (
    <>
      {ranges.slice(0, MAX_RANGES).join(', ')}
      {rest > 0 && <span className="muted"> and {rest} more</span>}
    </>
  );
}
