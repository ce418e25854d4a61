"""The two ways in which a run, of a server or a client, is cut short."""

from mcpprobe.probes.kit.connection import Lost

_INTERRUPTED = "interrupted"


def interruption() -> Lost:
    return Lost(_INTERRUPTED, "the run was interrupted")


def overtime(deadline: float) -> Lost:
    return Lost("deadline", f"the run reached its --deadline of {deadline:g} s")


def is_interruption(cut: Lost | None) -> bool:
    return cut is not None and cut.kind == _INTERRUPTED
