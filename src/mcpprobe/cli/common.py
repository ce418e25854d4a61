"""Options and output that several commands share."""

import json
import sys
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from mcpprobe.spec.terms import FAIL_ON, Level

if TYPE_CHECKING:
    from mcpprobe.report.text import Line

MOST_JOBS = 128  # each holds a few open files, of which a process commonly gets 1,024


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


class ResultFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    JUNIT = "junit"
    MARKDOWN = "markdown"


class FailOn(StrEnum):
    MUST = "must"
    SHOULD = "should"
    NEVER = "never"

    @property
    def levels(self) -> tuple[Level, ...]:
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


EnvOption = Annotated[
    list[str] | None, repeatable("--env", "K=V", "A variable for the command; ${VAR} is filled in.")
]
NameOption = Annotated[
    str | None, typer.Option("--name", metavar="NAME", help="The target's name in the matrix.")
]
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
ForceOption = Annotated[
    bool, typer.Option("--force", help="Let --output replace an input, source or configuration.")
]
FailOnOption = Annotated[FailOn, typer.Option("--fail-on", help="The violations that exit with 1.")]
NoRecordOption = Annotated[bool, typer.Option("--no-record", help="Write no evidence.")]
KeepContentOption = Annotated[
    bool, typer.Option("--keep-content", help="Store resources and results, not their hashes.")
]
# `main` acts on it before any command runs; it is declared so that each command accepts it.
DebugOption = Annotated[bool, typer.Option("--debug", help="Show tracebacks.")]


def print_lines(lines: "Iterable[Line]") -> None:
    from mcpprobe.report.text import write

    write(lines, sys.stdout)


def print_json(value: Any) -> None:
    from mcpprobe.report.text import emit

    emit(json.dumps(value) + "\n", sys.stdout)
