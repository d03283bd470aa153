export type PlacementErrorCode =
  | 'invalid-key-mapping'
  | 'invalid-slots'
  | 'invalid-nodes'
  | 'invalid-ranges'
  | 'invalid-argument'
  | 'unsupported-change'
  | 'limit-exceeded';

/** Input that cannot be placed. The message names the cause and what to do instead. */
export class PlacementError extends Error {
  override readonly name = 'PlacementError';

  constructor(
    readonly code: PlacementErrorCode,
    message: string,
  ) {
    super(message);
  }
}

/** A user's text inside a message: quoted, escaped and cut short. */
export const quote = (text: string): string => JSON.stringify(text.length > 80 ? `${text.slice(0, 80)}…` : text);
