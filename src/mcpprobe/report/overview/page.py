"""The report as one HTML page that needs no network.

The heading and the tables are HTML. The matrix is data, which `page.js` draws: a row is a string
with one letter for each target.
"""

import base64
import hashlib
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from mcpprobe.evidence.models import Record
from mcpprobe.evidence.series import Cell, Standing
from mcpprobe.evidence.timeline import selector
from mcpprobe.probes.catalogue import lookup
from mcpprobe.report.overview.details import packed_details
from mcpprobe.report.overview.sections import section_of
from mcpprobe.report.overview.source import Source
from mcpprobe.report.overview.survey import LIMITATIONS, METHOD, TITLE
from mcpprobe.report.stored import server_title, target_title, time_span
from mcpprobe.report.text import printable
from mcpprobe.spec.terms import Group, Level, Status

_VIOLATIONS = (None, Level.MUST, Level.SHOULD)
_LETTERS = {
    outcome: ord("a") + number
    for number, outcome in enumerate((s, v) for s in Status for v in _VIOLATIONS)
}
_NO_RECORD = b"."


@dataclass
class _Probe:
    example: Record  # of its newest revision, which places it
    letters: dict[str, bytearray] = field(default_factory=dict)  # by revision


class _Grid:
    def __init__(self) -> None:
        self._targets: list[dict[str, str]] = []
        self._probes: dict[tuple[Group, str], _Probe] = {}
        self._spoken: set[str] = set()

    def add(self, standing: Standing) -> None:
        for cell, (_, record) in standing.results.items():
            probe = self._probes.setdefault(
                (Group.of(record.probe, record.scope), cell.probe), _Probe(record)
            )
            if record.revision > probe.example.revision:
                probe.example = record
            letters = probe.letters.setdefault(cell.revision, bytearray())
            letters += _NO_RECORD * (len(self._targets) - len(letters))
            letters.append(_LETTERS[record.status, record.violation])
            if record.status.present:
                self._spoken.add(cell.revision)
        self._targets.append(_target(standing))

    def data(self) -> dict[str, Any]:
        revisions = sorted({r for probe in self._probes.values() for r in probe.letters})
        probes = sorted(self._probes.items(), key=lambda item: (_section(item[1]), item[0]))
        present = {group for group, _ in self._probes}
        return {
            "outcomes": {chr(letter): outcome for outcome, letter in _LETTERS.items()},
            "groups": [[group, group.heading] for group in Group if group in present],
            "revisions": revisions,
            "revision": max(self._spoken or revisions),
            "targets": self._targets,
            "probes": [self._row(group, probe) for (group, _), probe in probes],
        }

    def _row(self, group: Group, probe: _Probe) -> dict[str, Any]:
        record, known = probe.example, lookup(probe.example.probe)
        return {
            "id": record.probe,
            "group": group,
            "section": "Hosts" if group is Group.HOST else printable(_section(probe)[1]),
            "level": record.level,
            "claim": known.claim if known else printable(record.expected),
            "cells": {
                revision: letters.ljust(len(self._targets), _NO_RECORD).decode()
                for revision, letters in probe.letters.items()
            },
        }


def html(source: Source) -> Iterator[str]:
    grid, details, survey = _Grid(), [], source.survey
    for series, standing in source:
        grid.add(standing)
        if not survey.is_summary:
            details.append(packed_details(series, standing))
    style, script = _asset("page.css"), _asset("page.js")
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(str(value)),
    )
    return environment.from_string(_asset("page.html")).generate(
        title=TITLE,
        survey=survey,
        method=METHOD,
        limitations=LIMITATIONS,
        data={**grid.data(), "summary": survey.is_summary},
        details=details,
        style=Markup(style),
        script=Markup(script),
        style_digest=_digest(style),
        script_digest=_digest(script),
    )


def _target(standing: Standing) -> dict[str, str]:
    target = standing.target
    texts = {
        # Not its position, so that a link outlives the arrival of other targets.
        "key": hashlib.sha256(selector(target).encode()).hexdigest()[:14],
        "name": target.name,
        "access": " · ".join(filter(None, (target.transport, target.auth.replace("none", "")))),
        "title": target_title(target),
        "server": server_title(standing.server),
        "observed": time_span(standing.times),
        "typed": shlex.quote(selector(target)),
    }
    return {name: printable(text) for name, text in texts.items()}


def _section(probe: _Probe) -> tuple[int, str]:
    cell = Cell(probe.example.probe, probe.example.revision)
    return section_of(probe.example.spec_url, cell == cell.opening)


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    """The page's policy lets only its own script and style take effect."""
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
