"""The titles, counts and groups that several reports have in common."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

from mcpprobe.evidence.models import Record, RunOutput
from mcpprobe.report.text import count
from mcpprobe.spec.revisions import REVISIONS
from mcpprobe.spec.terms import OF_CLIENTS, OPENING_PROBES, Level, Status

T = TypeVar("T")


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """In the order in which each key first appears."""
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def breakdown(values: Sequence[str], noun: str, order: Iterable[str]) -> str:
    """As in "3 questions: 1 STALE, 2 CITED."."""
    tally = Counter(values)
    parts = ", ".join(f"{tally[value]} {value}" for value in order if tally[value])
    return count(len(values), noun) + (f": {parts}." if parts else ".")


def title(output: RunOutput) -> str:
    target, server = output.target, output.server
    named = " ".join(filter(None, (server.name, server.version))) if server else ""
    auth = "" if target.auth == "none" else f"auth: {target.auth}"
    who = named or client_of(output.records)
    return " · ".join(filter(None, (who, target.name, target.transport.label, auth)))


def client_of(records: Iterable[Record]) -> str:
    """The name and version that the client gave itself."""
    given = (record.facts["client_info"] for record in records if "client_info" in record.facts)
    return " ".join(next(given, {}).values())


def spoken(opening: Record) -> str:
    """Whether a revision is spoken, by the record of one of the `OPENING_PROBES`."""
    if REVISIONS[opening.revision].note:
        word = {Status.NOT_SUPPORTED: "no", Status.SUPPORTED: "yes"}.get(opening.status, "unknown")
        return f"{word} (the registry's schema date, not a revision)"
    if opening.status.present:
        return "yes" if opening.status.passed else "partly"
    if opening.status is Status.NOT_SUPPORTED:
        return f"no, {opening.observed}"
    return f"unknown, {opening.reason}"


def counts(records: Sequence[Record]) -> list[str]:
    """The supported, the violations and the untested among records of one scope."""
    levels = Counter[Level | None](record.violation for record in records)
    return [
        str(sum(record.status.passed for record in records)),
        ", ".join(f"{levels[level]} {level}" for level in Level if levels[level]) or "none",
        str(sum(record.status is Status.NOT_TESTED for record in records)),
    ]


def sides(records: Iterable[Record]) -> Iterator[tuple[Record | None, list[Record]]]:
    """Each revision's records of the server and of the client, with the opening one among them."""
    for side in grouped(records, lambda r: (r.revision, r.probe.startswith(OF_CLIENTS))):
        yield next((record for record in side if record.probe in OPENING_PROBES), None), side


def last_words(stderr_end: str) -> list[str]:
    return [line[:200] for line in stderr_end.splitlines()[-10:]]
