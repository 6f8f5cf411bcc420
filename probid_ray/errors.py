"""Failures that are told to the user as a message, with no traceback."""


class ProbidError(Exception):
    exit_code = 1


class InputError(ProbidError):
    """The input or the flags are wrong. The message names the place, the cause and the fix."""

    exit_code = 2


class DivergedError(ProbidError):
    """A loss stopped being finite. The last good checkpoint is kept."""

    exit_code = 3


class StorageError(ProbidError):
    """A store is full or out of reach, or another job took the folder over. Finished work is kept."""

    exit_code = 4
