"""Who has the floor: when the visitor has finished, and whether they meant to cut in."""
