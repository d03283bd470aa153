import { Field, numberOf } from '../ui/form.tsx';
import { MEGABYTE } from '../ui/format.ts';

/** The limit typed into a `RateField`, in bytes a second. */
export function rateOf(form: FormData): number | undefined {
  const megabytes = numberOf(form, 'rate');
  return megabytes && Math.round(megabytes * MEGABYTE);
}

export function RateField({ bytesPerSecond }: { bytesPerSecond?: number }) {
  return (
    <Field
      label="Rate limit, MB/s"
      name="rate"
      type="number"
      min={0.000001}
      step="any"
      placeholder="None"
      defaultValue={bytesPerSecond && bytesPerSecond / MEGABYTE}
    />
  );
}
