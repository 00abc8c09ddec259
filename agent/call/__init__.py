"""One call in a room, from dispatch to hang-up. It runs in a job process of its own."""
