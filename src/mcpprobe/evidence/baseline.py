"""Baselines: the verdicts that a target is known to get, and how a run differs from them."""

import json
import re
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from mcpprobe.errors import UsageError
from mcpprobe.evidence.models import FORMAT, Record
from mcpprobe.evidence.runs import check_format
from mcpprobe.files import write_atomically
from mcpprobe.spec.terms import OPENING_PROBES, Level, Status

_VERDICT = re.compile(r"\s*([A-Z_]+)(?:, violates (MUST|SHOULD))?\s*")
_REVISION = re.compile(r"\d{4}-\d\d-\d\d")
_REWRITE = "Correct it, or rewrite the file with `mcpprobe check --update`."


class Verdict(NamedTuple):
    status: Status
    violation: Level | None = None

    def __str__(self) -> str:
        return f"{self.status}, violates {self.violation}" if self.violation else str(self.status)


Baseline = dict[tuple[str, str], Verdict]  # by revision and probe


class Kind(StrEnum):
    LOST_REVISION = "lost-revision"
    NEW_VIOLATION = "new-violation"
    CHANGED_VIOLATION = "changed-violation"
    LOST_VERDICT = "lost-verdict"
    LOST_IN_HOST = "host-regression"
    FIXED_VIOLATION = "fixed-violation"
    NEW_REVISION = "new-revision"
    NEW_VERDICT = "new-verdict"

    @property
    def fails(self) -> bool:
        return self not in (Kind.NEW_REVISION, Kind.NEW_VERDICT)

    @property
    def label(self) -> str:
        return self.value.replace("-", " ")


@dataclass(frozen=True)
class Difference:
    kind: Kind
    revision: str
    probe: str
    was: Verdict | None
    record: Record | None  # None when the probe did not run

    @property
    def now(self) -> Verdict | None:
        return verdict_of(self.record) if self.record else None


def verdict_of(record: Record) -> Verdict:
    status = Status.SUPPORTED if record.status.passed else record.status
    return Verdict(status, record.violation)


def baseline_of(records: Iterable[Record]) -> Baseline:
    return {(r.revision, r.probe): verdict_of(r) for r in records if r.status.is_verdict}


def differences(baseline: Baseline, records: list[Record]) -> list[Difference]:
    """The gravest first. A revision that came or went stands for the passes that it holds."""
    by_key = {(record.revision, record.probe): record for record in records}
    verdicts = baseline_of(records)
    found = [
        Difference(kind, *key, baseline.get(key), by_key.get(key))
        for key in sorted(baseline.keys() | verdicts.keys())
        if (kind := _kind(key[1], baseline.get(key), verdicts.get(key)))
    ]
    lost = {d.revision for d in found if d.kind is Kind.LOST_REVISION}
    gained = {d.revision for d in found if d.kind is Kind.NEW_REVISION}
    implied = {Kind.LOST_VERDICT: lost, Kind.NEW_VERDICT: gained}
    shown = (d for d in found if d.revision not in implied.get(d.kind, ()))
    return sorted(shown, key=lambda difference: list(Kind).index(difference.kind))


def _kind(probe: str, was: Verdict | None, now: Verdict | None) -> Kind | None:
    if was == now:
        return None
    present = [bool(verdict and verdict.status.present) for verdict in (was, now)]
    if probe in OPENING_PROBES and present == [True, False]:
        return Kind.LOST_REVISION
    if now is None:
        return Kind.LOST_VERDICT
    if now.violation:
        return Kind.CHANGED_VIOLATION if was and was.violation else Kind.NEW_VIOLATION
    if was and was.violation:
        return Kind.FIXED_VIOLATION
    if probe in OPENING_PROBES and present == [False, True]:
        return Kind.NEW_REVISION
    gained = was is None or now.status.passed or not was.status.present
    return Kind.NEW_VERDICT if gained else Kind.LOST_VERDICT


def parse_baseline(text: str, path: Path) -> Baseline:
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        what = "has a merge conflict" if "<<<<<<<" in text else f"is not valid TOML: {error}"
        raise UsageError(f"{path} {what}. {_REWRITE}") from None
    check_format(path, document)
    if document.pop("format", None) != FORMAT:
        raise UsageError(f"{path} is not a baseline: it lacks format = {FORMAT}. {_REWRITE}")
    baseline: Baseline = {}
    for revision, table in document.items():
        if not isinstance(table, dict) or not _REVISION.fullmatch(revision):
            raise UsageError(f"{path}: {revision!r} is not a revision's table. {_REWRITE}")
        for probe, value in _flattened(table):
            match = _VERDICT.fullmatch(str(value))
            status = Status.__members__.get(match[1]) if match else None
            if not (match and status and status.is_verdict):
                raise UsageError(f"{path}: {probe} at {revision} has no verdict. {_REWRITE}")
            status = Status.SUPPORTED if status.passed else status
            baseline[revision, probe] = Verdict(status, Level(match[2]) if match[2] else None)
    return baseline


def is_another_file(text: str) -> bool:
    """Whether this is sound TOML of some other kind, and so not a damaged baseline."""
    try:
        keys = tomllib.loads(text).keys()
    except (tomllib.TOMLDecodeError, RecursionError):
        return False
    return "format" not in keys and not all(map(_REVISION.fullmatch, keys))


def _flattened(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads an id without its quotes as nested tables."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _key(probe: str) -> str:
    """It may hold a tool's name, and TOML has no escape for half of a surrogate pair."""
    return json.dumps(probe, ensure_ascii=False).replace("\x7f", "\\u007f")


def write_baseline(path: Path, baseline: Baseline) -> None:
    lines = [
        "# Known verdicts. `mcpprobe check --update` rewrites this file.",
        f"format = {FORMAT}",
    ]
    last = None
    for revision, probe in sorted(
        baseline, key=lambda key: (key[0], key[1] not in OPENING_PROBES, key[1])
    ):
        if revision != last:
            lines += ["", f"[{(last := revision)}]"]
        lines.append(f'{_key(probe)} = "{baseline[revision, probe]}"')
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, ["\n".join([*lines, ""]).encode()])
