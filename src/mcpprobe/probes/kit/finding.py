"""What a probe concludes. Only `subjects` and `quotes` hold words of the server's."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from mcpprobe.spec.terms import Status
from mcpprobe.wire.exchange import Exchange


@dataclass(frozen=True)
class Finding:
    status: Status
    observed: str | None = None
    violates: bool = False  # at the probe's level
    reason: str | None = None
    expected: str | None = None  # by default, the probe's claim
    facts: dict[str, Any] = field(default_factory=dict)
    subjects: tuple[str, ...] = ()  # names that the server chose
    quotes: tuple[str, ...] = ()  # the offending values, to show to the user; never recorded
    # The first gives the method, HTTP status and error code. By default, all that the probe sent.
    exchanges: tuple[Exchange, ...] = ()
    repeated: bool = False  # several requests were served, each with the same fault

    def noting(self, **facts: Any) -> "Finding":
        return replace(self, facts={**self.facts, **facts})

    def expecting(self, expected: str) -> "Finding":
        return replace(self, expected=expected)


class Untestable(Exception):
    """There is nothing to judge. The message says why, and what would change that."""


def supported(observed: str, *exchanges: Exchange) -> Finding:
    return Finding(Status.SUPPORTED, observed, exchanges=exchanges)


def violated(observed: str, *exchanges: Exchange) -> Finding:
    return Finding(Status.NOT_SUPPORTED, observed, violates=True, exchanges=exchanges)


def absent(observed: str, *exchanges: Exchange) -> Finding:
    """Not there, and not required to be."""
    return Finding(Status.NOT_SUPPORTED, observed, exchanges=exchanges)


def partly(observed: str, *exchanges: Exchange, violates: bool = True) -> Finding:
    return Finding(Status.PARTIALLY_SUPPORTED, observed, violates, exchanges=exchanges)


def unknown(reason: str, *exchanges: Exchange) -> Finding:
    return Finding(Status.UNKNOWN, reason=reason, exchanges=exchanges)


def untested(reason: str) -> Finding:
    return Finding(Status.NOT_TESTED, reason=reason)


def verdict(holds: object, observed: str, *exchanges: Exchange) -> Finding:
    return (supported if holds else violated)(observed, *exchanges)


class Check(NamedTuple):
    """One subject of a rule, and what is wrong with it, if anything."""

    exchange: Exchange
    problem: str | None
    subject: Any = None
    quote: str | None = None


def check(exchange: Exchange, holds: object, problem: str, subject: Any = None) -> Check:
    return Check(exchange, None if holds else problem, subject)


def tally(noun: str, checks: Iterable[Check]) -> Finding:
    """One finding for many subjects. Raises Untestable when there are none."""
    every = list(checks)
    if not every:
        raise Untestable(f"no {noun} was seen")
    faulty = [item for item in every if item.problem]
    counted = f"{len(every):,} {noun if len(every) == 1 else _plural(noun)}"
    exchanges = tuple(dict.fromkeys(item.exchange for item in faulty or every))
    facts = {"checked": len(every), "faulty": len(faulty)}
    if not faulty:
        return supported(f"{counted} checked, none at fault", *exchanges[:3]).noting(**facts)
    problems = list(dict.fromkeys(str(item.problem) for item in faulty))
    more = f"; and {len(problems) - 3} more" if len(problems) > 3 else ""
    finding = (violated if len(faulty) == len(every) else partly)(
        f"{len(faulty):,} of {counted}: {'; '.join(problems[:3])}{more}", *exchanges
    )
    subjects = dict.fromkeys(item.subject for item in faulty if isinstance(item.subject, str))
    quotes = dict.fromkeys(item.quote for item in faulty if item.quote)
    finding = finding.noting(
        **facts, problems=problems[:3], more_problems=len(problems[3:]) or None
    )
    return replace(finding, subjects=tuple(subjects), quotes=tuple(quotes))


def combine(parts: dict[str, Finding]) -> Finding:
    """One finding for a probe that made several attempts, each under a label."""
    if len(parts) == 1:
        return next(iter(parts.values()))
    judged = {label: part for label, part in parts.items() if part.status.is_verdict}
    if not judged:
        return next(iter(parts.values()))
    ranked = sorted(judged.values(), key=lambda part: (not part.violates, part.status.passed))
    outcomes = {part.observed for part in ranked}
    each = "; ".join(f"{label}: {part.observed}" for label, part in judged.items())
    statuses = {part.status for part in ranked}
    return replace(
        ranked[0],
        status=statuses.pop() if len(statuses) == 1 else Status.PARTIALLY_SUPPORTED,
        observed=f"{', '.join(judged)}: {outcomes.pop()}" if len(outcomes) == 1 else each,
        exchanges=tuple(exchange for part in ranked for exchange in part.exchanges),
        repeated=sum(_is_served_alike(part, ranked[0]) for part in ranked) > 1,
    )


def _is_served_alike(part: Finding, other: Finding) -> bool:
    is_served = all(e.is_result and not e.is_tool_error for e in part.exchanges)
    return part.violates and part.observed == other.observed and bool(part.exchanges) and is_served


def _plural(noun: str) -> str:
    """Of a noun phrase whose head comes before any "that", "of", "with" and the like."""
    words = noun.split(" ")
    joints = ("that", "of", "with", "without", "about", "to", "for", "in", "on", "from", "after")
    head = next((i for i, word in enumerate(words) if word in joints), len(words)) - 1
    word = words[head]
    words[head] = word[:-1] + "ies" if word.endswith(("ly", "ry", "ty")) else word + "s"
    return " ".join(words)
