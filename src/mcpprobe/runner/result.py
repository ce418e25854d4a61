"""What came of a run, and the exit code that follows."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from mcpprobe.errors import Exit
from mcpprobe.evidence.models import ExchangeEntry, Record, RunOutput
from mcpprobe.spec.terms import OPENING_PROBES, Failing, Level, Status

_PRECEDENCE = (Exit.INTERRUPTED, Exit.FAILED, Exit.NO_VERDICT)


@dataclass(frozen=True)
class Result:
    output: RunOutput
    seconds: float
    unrecorded: str | None  # why the evidence could not be written
    named_revisions: tuple[str, ...]  # those that must be spoken
    repeat: Callable[[Record], str]  # the command that shows a finding again
    # By revision and probe, and redacted: what findings are derived from, recorded or not.
    exchanges: Mapping[tuple[str, str], Sequence[ExchangeEntry]] = field(default_factory=dict)
    quotes: Mapping[tuple[str, str], Sequence[str]] = field(default_factory=dict)


def exit_code(results: Iterable[Result], fail_on: Failing) -> Exit:
    codes = set()
    for result in results:
        named = result.named_revisions
        codes |= {record_exit_code(record, fail_on, named) for record in result.output.records}
        if result.output.interrupted:
            codes.add(Exit.INTERRUPTED)
        if result.unrecorded or result.output.trouble:
            codes.add(Exit.NO_VERDICT)
    return gravest(codes)


def gravest(codes: Collection[Exit]) -> Exit:
    return next((code for code in _PRECEDENCE if code in codes), Exit.OK)


def record_exit_code(record: Record, fail_on: Failing, named: Collection[str]) -> Exit:
    is_opening = record.probe in OPENING_PROBES
    # A list or a call that only gets errors breaks no rule of the handshake era, and still fails.
    if record.violation in fail_on or ("broken" in record.facts and record.level in fail_on):
        return Exit.FAILED
    if is_opening and record.revision in named and not record.status.present:
        return Exit.FAILED if record.status is Status.NOT_SUPPORTED else Exit.NO_VERDICT
    cause = record.facts.get("lost")
    lost = cause == "bug" or (cause and (is_opening or record.level is Level.MUST))
    return Exit.NO_VERDICT if lost or record.status is Status.AUTH_REQUIRED else Exit.OK
