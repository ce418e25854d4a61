"""Exit codes, and the errors that end a command with a message instead of a traceback."""

from enum import IntEnum


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    NO_VERDICT = 3
    INTERRUPTED = 130


class ProbeError(Exception):
    """The message names the cause and, where there is one, the next step."""

    exit_code = Exit.NO_VERDICT


class UsageError(ProbeError):
    exit_code = Exit.USAGE


class DamagedEvidence(ProbeError):
    exit_code = Exit.FAILED


class UnwritableEvidence(ProbeError):
    exit_code = Exit.NO_VERDICT


def cause_of(error: Exception) -> str:
    """What a user is told in place of a traceback. It may hold a secret."""
    if isinstance(error, ProbeError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename or 'The system'}: {error.strerror or error}."
    return f"A bug of ours ({type(error).__name__}). --debug shows where."
