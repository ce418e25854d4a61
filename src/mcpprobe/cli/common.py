"""Options and output that several commands share."""

import json
import sys
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from mcpprobe.report.text import Line


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


def complete_revision(incomplete: str) -> list[str]:
    from mcpprobe.spec.revisions import TRACKED

    return [revision for revision in TRACKED if revision.startswith(incomplete)]


def complete_probe(incomplete: str) -> list[str]:
    from mcpprobe.probes.catalogue import catalogue

    return [probe for probe in catalogue() if probe.startswith(incomplete)]


def complete_fixture(incomplete: str) -> list[str]:
    from mcpprobe.reference.fixtures import PROFILES

    return [f"fixture:{name}" for name in PROFILES if f"fixture:{name}".startswith(incomplete)]


RootOption = Annotated[
    Path | None,
    typer.Option(
        "--root",
        metavar="DIR",
        help="The folder that holds evidence/ and matrix/. By default the nearest one upward "
        "with mcpprobe.toml or a matrix, else the current one.",
    ),
]
FormatOption = Annotated[Format, typer.Option("--format", help="How to print the results.")]
# `main` acts on it before any command runs; it is declared so that each command accepts it.
DebugOption = Annotated[bool, typer.Option("--debug", help="Show tracebacks.")]


def print_lines(lines: "Iterable[Line]") -> None:
    from mcpprobe.report.text import write

    write(lines, sys.stdout)


def print_json(value: Any) -> None:
    from mcpprobe.report.text import emit

    emit(json.dumps(value) + "\n", sys.stdout)
