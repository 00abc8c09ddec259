/** What the widget and the page in its frame say to each other, over a message channel. */

/** The widget sends this to the frame, with the channel's port. */
export const HANDSHAKE = "nevermute.widget";

export type ToPage =
  | { type: "closed" }
  | { type: "forget" } // the page answers "forgotten", and can then be removed
  | { type: "offerSessions" }; // the page may send "needSession"

export type ToWidget =
  | { type: "escape" }
  | { type: "forgotten" }
  | { type: "needSession" } // with a port for the answer: a session, or undefined
  | { type: "state"; detail: { status: string; inCall: boolean } }
  | { type: "card"; detail: object };
