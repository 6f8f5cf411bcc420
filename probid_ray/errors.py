"""Failures that are told to the user as a message, with no traceback."""


class InputError(Exception):
    """The input or the flags are wrong. The message names the place, the cause and the fix."""


class DivergedError(Exception):
    """A loss stopped being finite. The last good checkpoint is kept."""
