/** Why the portrait is shown where an avatar was asked for. */

export type Trouble = "badFile" | "noWebGL" | "slowWebGL";

export class AvatarError extends Error {
  constructor(
    readonly trouble: Trouble,
    detail: string,
  ) {
    super(detail);
  }

  /** Whatever else goes wrong in fetching, parsing or drawing is put down to the file. */
  static from(error: unknown): AvatarError {
    if (error instanceof AvatarError) return error;
    return new AvatarError("badFile", error instanceof Error ? error.message : String(error));
  }
}
