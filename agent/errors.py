"""The error that the command line shows as one message, with no traceback."""


class SetupError(Exception):
    """Something that the user can put right. The message says what, and how."""
