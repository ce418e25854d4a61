"""What the commands that read stored evidence share."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from mcpprobe.cli.common import complete_revision

if TYPE_CHECKING:
    from mcpprobe.evidence.root import Root
    from mcpprobe.evidence.timeline import Timeline

RevisionsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--revision",
        metavar="R",
        help="Only this revision. Repeatable.",
        autocompletion=complete_revision,
    ),
]


def timeline_of(root: "Root") -> "Timeline":
    from mcpprobe.evidence.timeline import Timeline

    return Timeline(root, _stored_name)


def checked_revisions(revisions: Sequence[str] | None) -> frozenset[str]:
    from mcpprobe.engine.options import check_revision

    for revision in revisions or ():
        check_revision(revision)
    return frozenset(revisions or ())


def _stored_name(typed: str) -> str:
    """A URL may be typed as it was given to `run`, credentials and all."""
    from mcpprobe.targets.target import parse_target

    is_url = re.match(r"https?://", typed) and "[redacted]" not in typed
    is_pattern = re.fullmatch(r"[^@?]*\*[^@?]*", typed)
    return parse_target(typed).name if is_url and not is_pattern else typed
