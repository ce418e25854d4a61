"""Targets as a file or a user names them, before any is checked."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from mcpprobe.targets.options import Role, names_for, names_with_role

Command = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class TargetEntry:
    what: str | Command = field(repr=False)  # a URL, a fixture or a stdio server's command
    settings: Mapping[str, Any] = field(default_factory=dict, repr=False)  # fields of `Options`
    label: str = ""  # how a message points to it in its file
    key: str | None = None  # its name in mcpprobe.toml
    start: Command = field(default=(), repr=False)  # the command that serves the URL
    is_client: bool = False
    variables: frozenset[str] = frozenset()  # those of its command that are ours to fill in
    file: Path | None = None  # the mcpprobe.toml that it is from
    hosts: tuple[str, ...] = ()  # that `check` runs against it, each as NAME or NAME=PROGRAM


class Skipped(NamedTuple):
    label: str
    reason: str
    faulty: bool = False  # it was meant to be probed, so the sweep has no full verdict


class TargetList(NamedTuple):
    items: list[TargetEntry | Skipped]
    untrusted: bool = False  # the servers are not the user's own
    notes: tuple[str, ...] = ()  # for the user, before the sweep
    is_partial: bool = False  # the registry had more pages


def applicable(shared: Mapping[str, Any], entry: TargetEntry) -> dict[str, Any]:
    """Of the settings that many targets share, those that this kind of target can take."""
    unfit: set[str] = set()
    if not isinstance(entry.what, str):
        unfit = names_with_role(Role.CREDENTIAL, Role.HTTP)
    elif not entry.start:
        unfit = {"env"}
    if entry.is_client:
        unfit = shared.keys() - names_for("client") | {"only", "skip"}  # its rules have other ids
    return {key: value for key, value in shared.items() if key not in unfit}


def merged(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """A setting replaces the one beneath it, except that headers and variables do so by name."""
    settings = {**under, **over}
    for key, fold in (("headers", str.lower), ("env", str)):
        if key in under and key in over:
            names = {fold(name_of(pair)) for pair in over[key]}
            kept = [pair for pair in under[key] if fold(name_of(pair)) not in names]
            settings[key] = (*kept, *over[key])
    return settings


def name_of(pair: str) -> str:
    return re.split("[:=]", pair)[0].strip()


def plain_path(path: Path) -> Path:
    """Absolute and without `..`, which would pass for a folder's name. Links are not followed."""
    return Path(os.path.normpath(path.absolute()))


def shown_path(path: Path) -> str:
    """From the current folder, so that it can be typed and does not hold the user's home."""
    with suppress(ValueError):  # on another drive
        path = Path(os.path.relpath(path))
    return path.as_posix()
