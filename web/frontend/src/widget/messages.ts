/** What the widget and the page in its frame say to each other, over a message channel. */

/** The widget sends this to the frame, with the channel's port. */
export const HANDSHAKE = "nevermute.widget";

export type ToPage = { type: "closed" };

export type ToWidget =
  | { type: "escape" }
  | { type: "state"; detail: { status: string; inCall: boolean } }
  | { type: "card"; detail: object };
