"""`mcpprobe sign`."""

import re
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from mcpprobe.cli.common import (
    DebugOption,
    Format,
    FormatOption,
    RootOption,
    print_json,
    print_lines,
)
from mcpprobe.errors import Exit, UsageError
from mcpprobe.evidence import signatures
from mcpprobe.evidence.git_commit import Commit
from mcpprobe.evidence.models import RUN_ID_PATTERN
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.signatures import SigningKey
from mcpprobe.evidence.store.runs import NoSuchRun
from mcpprobe.report.text import Line, count
from mcpprobe.report.verify import skipped_runs


def sign(
    key: Annotated[
        Path,
        typer.Option(
            metavar="FILE", help="An OpenSSH private key, or the public key of one in ssh-agent."
        ),
    ],
    runs: Annotated[list[str] | None, typer.Argument(metavar="[RUN-ID]...")] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="GIT-REF", help="Only the runs that this commit does not have."),
    ] = None,
    format: FormatOption = Format.TEXT,
    root: RootOption = None,
    debug: DebugOption = False,
) -> None:
    """By default, every run that the key has not signed. `verify --signers` checks the
    signatures."""

    signing_key, evidence = SigningKey(key), Root.find(root).require_evidence()
    chosen = [_file(evidence, id_) for id_ in dict.fromkeys(runs)] if runs else evidence.run_files()
    if since is not None:
        committed = Commit(evidence, since, "--since").run_ids
        chosen = [path for path in chosen if evidence.run_id(path) not in committed]
    done = signatures.sign(evidence, signing_key, chosen)
    if format is Format.JSON:
        print_json(asdict(done))
    else:
        print_lines(_report(done))
    raise typer.Exit(Exit.FAILED if done.skipped else Exit.OK)


def _file(root: Root, run_id: str) -> Path:
    if not re.fullmatch(RUN_ID_PATTERN, run_id):
        raise UsageError(f"{run_id!r} is not a run id, which looks like 20261225-7c1e9a40d2.")
    if (path := root.run_file(run_id)) is None:
        raise NoSuchRun(root, run_id)
    return path


def _report(done: signatures.Signing) -> Iterator[Line]:
    yield from skipped_runs(done.skipped, "not signed")
    yield f"Signed {count(len(done.signed), 'run')} with {done.key}"
    if done.already_signed:
        yield f"That key had signed {count(done.already_signed, 'run')} already"
