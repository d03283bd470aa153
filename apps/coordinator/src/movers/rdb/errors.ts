/** The bytes are no valid snapshot or payload. */
export class CorruptDataError extends Error {
  override readonly name = 'CorruptDataError';
}

/** The bytes use a version, an opcode or a type that was made after this reader. */
export class UnknownFormatError extends Error {
  override readonly name = 'UnknownFormatError';
}

/** A value that is to move has a module's type. */
export class ModuleValueError extends Error {
  override readonly name = 'ModuleValueError';
}

/** The target has no way to hold a key's value. The message names the key. */
export class UnsupportedValueError extends Error {
  override readonly name = 'UnsupportedValueError';

  /** The same error, for a key that is known to be in this database. */
  in(db: number): UnsupportedValueError {
    return db === 0 ? this : new UnsupportedValueError(`${this.message} It is in database ${db}.`);
  }
}
