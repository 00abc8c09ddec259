"""Examines a set-up part by part, and says how to mend each part that fails."""
