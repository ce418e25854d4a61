"""The hosts that can be driven. Every module here has one, as `HOST`."""

import importlib
import os
import pkgutil
import shutil
from collections.abc import Sequence
from difflib import get_close_matches
from functools import cache
from pathlib import Path

from mcpprobe.errors import UsageError
from mcpprobe.probes.hosts import KNOWN_HOSTS
from mcpprobe.runner.hosts.host import Host, InstalledHost


@cache
def known_hosts() -> dict[str, Host]:
    names = (f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__))
    return {host.name: host for host in (importlib.import_module(name).HOST for name in names)}


def install_command(host: Host) -> str:
    return f"npm install --global {host.package}"


def on_path(host: Host) -> Path | None:
    found = shutil.which(host.program)
    return Path(found).absolute() if found else None


def as_named(installed: InstalledHost) -> str:
    """The value of `--host` that chooses it."""
    host, program = installed
    return host.name if on_path(host) == program else f"{host.name}={program}"


def choose_hosts(named: Sequence[str], folder: Path = Path()) -> list[InstalledHost]:
    """Each is NAME, or NAME=PROGRAM with a path from `folder`. With none, all that are on PATH."""
    chosen = [_named(text, folder) for text in dict.fromkeys(named)]
    if not named:
        chosen = [InstalledHost(h, path) for h in known_hosts().values() if (path := on_path(h))]
    if not chosen:
        raise UsageError(
            "No host was found on PATH. `mcpprobe hosts --list` shows how to install each, "
            "and --host NAME=PROGRAM names one that is elsewhere."
        )
    names = [each.host.name for each in chosen]
    if twice := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"{twice[0]} is named twice. To compare two versions, make two runs.")
    return chosen


def _named(text: str, folder: Path) -> InstalledHost:
    name, equals, program = text.partition("=")
    if (host := known_hosts().get(name)) is None:
        raise UsageError(_unknown(name))
    if not equals:
        if path := on_path(host):
            return InstalledHost(host, path)
        raise UsageError(
            f"{host.title} is not on PATH as {host.program}. Install it with "
            f"`{install_command(host)}`, or name its program, as in {name}=PROGRAM."
        )
    is_path = os.sep in program or "/" in program
    if found := shutil.which(
        folder.absolute() / Path(program).expanduser() if is_path else program
    ):
        return InstalledHost(host, Path(found).absolute())
    where = "an executable file" if is_path else "a program on PATH"
    raise UsageError(f"{name} was given as {program!r}, which is not {where}.")


def _unknown(name: str) -> str:
    if name in KNOWN_HOSTS:
        return (
            f"{name} takes no other address for its model, so mcpprobe cannot run it. "
            f"Use it yourself through `mcpprobe tap --host {name}`."
        )
    close = get_close_matches(name, known_hosts(), n=1)
    advice = f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(known_hosts())}."
    return f"There is no host {name!r}. {advice}"
