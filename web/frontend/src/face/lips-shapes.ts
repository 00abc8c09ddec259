/** Turns the spectrum of speech into the shape of the mouth that makes it. */

import { CLOSED, type Mouth } from "./pose";

export class LipShapes {
  constructor(readonly hertzPerBin: number) {}

  next(_seconds: number, spectrum: Float32Array): Mouth {
    return { ...CLOSED, open: Math.min(1, Math.max(0, (Math.max(...spectrum) + 60) / 40)) };
  }
}
