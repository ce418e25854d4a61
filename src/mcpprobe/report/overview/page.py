"""The report as one HTML page that needs no network.

The findings and the tables are HTML. The matrix is data, which `page.js` draws: a row is a string
with one letter for each target.
"""

import base64
import hashlib
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from mcpprobe.evidence.history.series import Cell, Standing
from mcpprobe.evidence.history.timeline import selector
from mcpprobe.evidence.models import Record, TargetInfo
from mcpprobe.probes.catalogue import lookup
from mcpprobe.report.overview.details import SharedSources, host_facts, packed_details
from mcpprobe.report.overview.findings import Findings
from mcpprobe.report.overview.labels import section_of, short_headings
from mcpprobe.report.overview.survey import (
    CHECKING,
    LIMITATIONS,
    METHOD,
    TITLE,
    ReportSource,
    Violated,
)
from mcpprobe.report.records import target_title, time_span
from mcpprobe.report.text import count, printable, server_title
from mcpprobe.spec.terms import Group, Level, Status

_VIOLATIONS = (None, Level.MUST, Level.SHOULD)
_LETTERS = {
    outcome: ord("a") + number
    for number, outcome in enumerate((s, v) for s in Status for v in _VIOLATIONS)
}
_NO_RECORD = b"."
_FINDINGS_IN_VIEW = 6


@dataclass
class _Probe:
    example: Record  # of its newest revision, which places it
    letters: dict[str, bytearray] = field(default_factory=dict)  # by revision
    # By revision, then by target: the place of the record's text among those that are searched.
    texts: dict[str, dict[int, int]] = field(default_factory=dict)


class _Grid:
    def __init__(self, is_summary: bool) -> None:
        self._is_summary = is_summary
        self._targets: list[dict[str, str]] = []
        self._probes: dict[tuple[Group, str], _Probe] = {}
        self._texts: dict[str, int] = {}
        self._hosts: dict[str, dict[str, Any]] = {}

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
            if self._is_summary:
                continue
            place = self._texts.setdefault(_searched(record), len(self._texts))
            probe.texts.setdefault(cell.revision, {})[len(self._targets)] = place
            if facts := host_facts(record):
                self._hosts[_cell_name(record, standing.target)] = facts
        self._targets.append(_target(standing))

    def data(self) -> dict[str, Any]:
        revisions = sorted({r for probe in self._probes.values() for r in probe.letters})
        probes = sorted(self._probes.items(), key=lambda item: (_section(item[1]), item[0]))
        present = {group for group, _ in self._probes}
        short = short_headings(target["name"] for target in self._targets)
        return {
            "summary": self._is_summary,
            "outcomes": {chr(letter): outcome for outcome, letter in _LETTERS.items()},
            "groups": [[group, group.heading] for group in Group if group in present],
            "revisions": revisions,
            "targets": [target | {"name": short[target["name"]]} for target in self._targets],
            "texts": list(self._texts),
            "hosts": self._hosts,
            "probes": [self._row(group, probe) for (group, _), probe in probes],
        }

    def _row(self, group: Group, probe: _Probe) -> dict[str, Any]:
        record, known = probe.example, lookup(probe.example.probe)
        return {
            "id": record.probe,
            "group": group,
            "section": "Hosts" if group is Group.HOST else printable(_section(probe)[1]),
            "opens": _is_opening(record),
            "level": record.level,
            "claim": known.claim if known else printable(record.expected),
            "cells": {
                revision: letters.ljust(len(self._targets), _NO_RECORD).decode()
                for revision, letters in probe.letters.items()
            },
            "texts": {
                revision: [places.get(index, -1) for index in range(len(self._targets))]
                for revision, places in probe.texts.items()
            },
        }


def html(source: ReportSource) -> Iterator[str]:
    survey, sources = source.survey, SharedSources(source.root)
    grid, findings, details = _Grid(survey.is_summary), Findings(), []
    for series, standing in source:
        grid.add(standing)
        if not survey.is_summary:
            details.append(packed_details(series, standing, findings.add(standing), sources))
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
        findings=findings,
        in_view=_FINDINGS_IN_VIEW,
        cell_link=_cell_link,
        rule_link=_rule_link,
        count=count,
        method=METHOD,
        limitations=LIMITATIONS,
        checking=CHECKING,
        data=grid.data(),
        details=details,
        style=Markup(style),
        script=Markup(script),
        style_digest=_digest(style),
        script_digest=_digest(script),
    )


def _target(standing: Standing) -> dict[str, str]:
    target = standing.target
    texts = {
        "key": _key(target),
        "name": target.name,
        "access": " · ".join(filter(None, (target.transport, target.auth.replace("none", "")))),
        "title": target_title(target),
        "server": server_title(standing.server),
        "observed": time_span(standing.times),
        "typed": shlex.quote(selector(target)),
    }
    return {name: printable(text) for name, text in texts.items()}


def _key(target: TargetInfo) -> str:
    """Not its position, so that a link outlives the arrival of other targets."""
    return hashlib.sha256(selector(target).encode()).hexdigest()[:14]


def _cell_name(record: Record, target: TargetInfo) -> str:
    return f"{record.probe} {record.revision} {_key(target)}"


def _cell_link(record: Record, target: TargetInfo) -> str:
    group = Group.of(record.probe, record.scope)
    return "#" + urlencode({"group": group, "revision": "all", "cell": _cell_name(record, target)})


def _rule_link(rule: Violated) -> str:
    view = {"group": rule.group, "revision": "all", "status": "violation", "q": rule.probe}
    return "#" + urlencode(view)


def _searched(record: Record) -> str:
    """Why a probe was not tested is left out, as it would match a search for any capability."""
    reason = None if record.status is Status.NOT_TESTED else record.reason
    texts = (record.expected, record.observed, reason, *record.subjects)
    return printable(" ".join(filter(None, texts))).lower()


def _is_opening(record: Record) -> bool:
    cell = Cell(record.probe, record.revision)
    return cell == cell.opening


def _section(probe: _Probe) -> tuple[int, str]:
    return section_of(probe.example.spec_url, _is_opening(probe.example))


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    """The page's policy lets only its own script and style take effect."""
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
