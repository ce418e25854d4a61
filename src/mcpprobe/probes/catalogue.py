"""Every probe, and choosing among them."""

import importlib
import pkgutil
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cache

from mcpprobe.errors import UsageError
from mcpprobe.probes.hosts import host_probe, is_host_name
from mcpprobe.probes.kit.registry import REGISTERED, Probe
from mcpprobe.spec.terms import CALLS_PROBE, OPENING_PROBES

_CLIENT_PACKAGE = "mcpprobe.probes.client"


@cache
def server_probes() -> dict[str, Probe]:
    """What `run` chooses from: by id, with `revision.supported` first and each family together."""
    _import_all("mcpprobe.probes")
    return _registered(of_clients=False)


@cache
def client_probes() -> dict[str, Probe]:
    _import_all(_CLIENT_PACKAGE)
    return _registered(of_clients=True)


@cache
def catalogue() -> dict[str, Probe]:
    return server_probes() | client_probes()


def lookup(id_: str) -> Probe | None:
    """A probe of the catalogue, or that of a host which a user named to `tap`."""
    family, _, name = id_.partition(".")
    if family == "host" and is_host_name(name):
        return host_probe(name)
    return server_probes().get(id_) or client_probes().get(id_)


def _import_all(package: str) -> None:
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}."):
        if not module.ispkg:
            importlib.import_module(module.name)
        elif module.name != _CLIENT_PACKAGE:
            _import_all(module.name)


def _registered(of_clients: bool) -> dict[str, Probe]:
    ordered = sorted(REGISTERED, key=lambda id_: (id_ not in OPENING_PROBES, id_))
    return {id_: REGISTERED[id_] for id_ in ordered if REGISTERED[id_].of_client == of_clients}


def matching(glob: str, among: Collection[str] | None = None) -> list[str]:
    among = catalogue() if among is None else among
    if found := [id_ for id_ in among if fnmatchcase(id_, glob)]:
        return found
    if other := next((p for p in catalogue().values() if fnmatchcase(p.id, glob)), None):
        side, command = ("clients", "client") if other.of_client else ("servers", "run")
        raise UsageError(f"{glob!r} matches only probes of {side}. Use `mcpprobe {command}`.")
    is_family = any(id_.startswith(f"{glob}.") for id_ in among)
    close = [f"{glob}.*"] if is_family else get_close_matches(glob, among, n=1)
    advice = f"Did you mean {close[0]!r}?" if close else "`mcpprobe probes` lists them."
    raise UsageError(f"No probe matches {glob!r}. {advice}")


def select(
    only: Sequence[str],
    skip: Sequence[str],
    quick: bool,
    among: dict[str, Probe] | None = None,
    calling: bool = False,
) -> list[Probe]:
    """The chosen probes, by default of servers. The one that all depend on is always among them.

    When the user is `calling` tools, even a quick run makes those calls.
    """
    among = among or server_probes()
    chosen = {id_ for glob in only for id_ in matching(glob, among)} if only else set(among)
    chosen -= {id_ for glob in skip for id_ in matching(glob, among)}
    if quick:
        chosen = {id_ for id_ in chosen if among[id_].quick or (calling and id_ == CALLS_PROBE)}
    if not chosen:
        raise UsageError("No probe is left once --only, --skip and --quick are all applied.")
    return [probe for id_, probe in among.items() if id_ in chosen or id_ in OPENING_PROBES]
