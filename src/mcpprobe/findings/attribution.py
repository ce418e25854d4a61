"""Whose fault it is: recognises an SDK by its replies, and says what a server inherits from it.

`sdks.json` is written by scripts/measure_sdks.py, from bare servers on each SDK.
"""

import hashlib
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from mcpprobe.evidence.models import Record
from mcpprobe.findings.detail import error_message
from mcpprobe.findings.impact import table
from mcpprobe.findings.model import RunEvidence
from mcpprobe.probes.catalogue import server_probes
from mcpprobe.spec.terms import Scope

# Some replies differ: an author replaces handlers, changes settings and writes the HTTP glue.
_LEAST_AGREEMENT = 2 / 3
_WORDS_COMPARED = 3
# JSON-RPC's own names for its errors, which any server may use.
_STANDARD = re.compile(r"parse error|invalid (request|params)|method not found|internal error")


class Sdk(NamedTuple):
    package: str
    language: str
    version: str
    violations: dict[str, list[str]]  # by probe, each way in which a bare server breaks it
    passes: list[str]

    def __str__(self) -> str:
        return f"{self.package} {self.version} ({self.language})"

    def shows(self, record: Record) -> bool:
        """All that the record found wrong is what the bare server does too."""
        return record.violation is not None and ways_of(record) <= {
            *self.violations.get(record.probe, ())
        }


def known_sdks() -> Iterator[tuple[Sdk, dict[str, Any]]]:
    for entry in table("sdks").values():
        yield Sdk(**{name: entry[name] for name in Sdk._fields}), entry["servers"]


def ways_of(record: Record) -> set[str]:
    """How a rule is broken, without what depends on the size or the features of the server."""
    if problems := record.facts.get("problems"):
        unseen = ["and more"] * bool(record.facts.get("more_problems"))
        return {*problems, *unseen}
    return {" ".join(str(record.facts.get(name)) for name in ("http_status", "error_code"))}


def replies_of(run: RunEvidence) -> dict[str, str]:
    """For each probe that sent a request, how the newest revision's reply was worded.

    Only a digest of an error's first words is kept. A `!` marks words of the server's own, and a
    `?` a violation that came with no words.
    """
    replies = {}
    for record in run.records:
        probe = server_probes().get(record.probe)
        if not (probe and probe.asks and record.status.is_verdict and record.scope is Scope.CORE):
            continue
        exchanges = run.exchanges(record)
        said = (error_message(exchanges[0]) if exchanges else None) or ""
        words = " ".join(
            re.findall(r"[a-z]+", said.lower().partition("mcpprobe")[0])[:_WORDS_COMPARED]
        )
        digest = hashlib.sha256(words.encode()).hexdigest()[:6] if words else ""
        mark = "!" if words and not _STANDARD.fullmatch(words) else "?" * bool(record.violation)
        replies[record.probe] = f"{record.facts.get('error_code', '')} {digest}{mark}".strip()
    return replies


def recognise(run: RunEvidence) -> Sdk | None:
    """The SDK whose bare server the target behaves like, on the same transport."""
    replies = replies_of(run)
    scored = [
        (_agreement(replies, bare["replies"]), sdk)
        for sdk, servers in known_sdks()
        for bare in servers.values()
        if bare["transport"] == run.target.transport
    ]
    score, sdk = max(scored, key=lambda pair: pair[0], default=(0, None))
    return sdk if score >= _LEAST_AGREEMENT else None


def _agreement(replies: dict[str, str], bare: dict[str, str]) -> float:
    """The share of the bare server's errors and violations that the target has too."""
    compared = [probe for probe, reply in bare.items() if reply and probe in replies]
    alike = [probe for probe in compared if replies[probe] == bare[probe]]
    has_its_words = any(bare[probe].endswith("!") for probe in alike)
    return len(alike) / len(compared) if has_its_words and len(alike) > 3 else 0


def newer_without(sdk: Sdk, probes: set[str]) -> Sdk | None:
    """A later official version whose bare server passes these probes."""

    def number(other: Sdk) -> list[int]:
        return [int(part) for part in re.findall(r"\d+", other.version)]

    official = [other for other, _ in known_sdks() if other.language == sdk.language]
    later = (
        other
        for other in official
        if _family(other) == _family(sdk) and number(other) > number(sdk)
        if probes <= set(other.passes)
    )
    return max(later, key=number, default=None)


def _family(sdk: Sdk) -> str:
    """The TypeScript SDK changed its package's name, within one scope."""
    return sdk.package.partition("/")[0]
