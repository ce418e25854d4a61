"""Options and output that several commands share."""

import json
import sys
from collections.abc import Iterable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from mcpprobe.report.text import Line, emit, write
from mcpprobe.spec.terms import FAIL_ON, Failing

MOST_JOBS = 128  # each holds a few open files, of which a process commonly gets 1,024


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


class ResultFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    FINDINGS = "findings"
    JUNIT = "junit"
    MARKDOWN = "markdown"


class FailOn(StrEnum):
    MUST = "must"
    SHOULD = "should"
    BREAKS = "breaks"
    NEVER = "never"

    @property
    def levels(self) -> Failing:
        return FAIL_ON[self]


class TakesCommand(TyperCommand):
    """Keeps what follows `--` apart, as `ctx.meta["command"]`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if "--" in args:
            args, ctx.meta["command"] = args[: args.index("--")], args[args.index("--") + 1 :]
        return super().parse_args(ctx, args)


def complete_revision(incomplete: str) -> list[str]:
    from mcpprobe.spec.revisions import TRACKED

    return [revision for revision in TRACKED if revision.startswith(incomplete)]


def complete_probe(incomplete: str) -> list[str]:
    from mcpprobe.probes.catalogue import catalogue

    return [probe for probe in catalogue() if probe.startswith(incomplete)]


def complete_fixture(incomplete: str) -> list[str]:
    from mcpprobe.reference.fixtures import PROFILES

    return [f"fixture:{name}" for name in PROFILES if f"fixture:{name}".startswith(incomplete)]


def repeatable(flag: str, metavar: str, help: str, complete: Any = None) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{help} Repeatable.", autocompletion=complete)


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
ResultFormatOption = Annotated[
    ResultFormat, typer.Option("--format", help="How to print the results.")
]
OutputOption = Annotated[
    Path | None,
    typer.Option("--output", metavar="FILE", help="Write the results here, not to stdout."),
]
EncodingOption = Annotated[
    str | None,
    typer.Option("--encoding", metavar="NAME", help="The file's encoding; by default detected."),
]
ForceOption = Annotated[
    bool, typer.Option("--force", help="Let --output replace an input, source or configuration.")
]
FailOnOption = Annotated[
    FailOn,
    typer.Option(
        "--fail-on",
        help="What exits with 1: violations of a level, or findings that break or expose.",
    ),
]
VerboseOption = Annotated[
    bool, typer.Option("--verbose", help="Also list what comes from the SDK, and each rule.")
]
NoRecordOption = Annotated[bool, typer.Option("--no-record", help="Write no evidence.")]
# `main` acts on it before any command runs; it is declared so that each command accepts it.
DebugOption = Annotated[bool, typer.Option("--debug", help="Show tracebacks.")]


def print_lines(lines: Iterable[Line]) -> None:
    write(lines, sys.stdout)


def print_json(value: Any) -> None:
    emit(json.dumps(value) + "\n", sys.stdout)


RevisionsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--revision",
        metavar="R",
        help="Only this revision. Repeatable.",
        autocompletion=complete_revision,
    ),
]


def checked_revisions(revisions: Sequence[str] | None) -> frozenset[str]:
    from mcpprobe.spec.revisions import check_revision

    for revision in revisions or ():
        check_revision(revision)
    return frozenset(revisions or ())


PortOption = Annotated[
    int | None,
    typer.Option(
        "--port", metavar="N", min=0, max=65535, help="The port to listen on; by default any."
    ),
]


def announce(url: str, format: ResultFormat) -> None:
    """A script that reads stdout gets the bare URL, unless that would spoil the results there."""
    if format is ResultFormat.TEXT and not sys.stdout.isatty():
        print(url, flush=True)
    print(f"Point the host at {url} and use it. Ctrl-C ends the run.", file=sys.stderr, flush=True)
