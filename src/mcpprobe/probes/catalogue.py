"""Every probe, and choosing among them."""

import importlib
import pkgutil
from collections.abc import Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cache

from mcpprobe import probes
from mcpprobe.errors import UsageError
from mcpprobe.probes.kit.registry import REGISTERED, Probe

REVISION_PROBE = "revision.supported"

QUICK = (
    REVISION_PROBE,
    "lifecycle.initialize-result",
    "discover.implemented",
    "tools.list-result",
    "jsonrpc.unknown-method",
)


@cache
def catalogue() -> dict[str, Probe]:
    """By id, with `revision.supported` first and each family together."""
    for module in pkgutil.iter_modules(probes.__path__):
        importlib.import_module(f"{probes.__name__}.{module.name}")
    ordered = sorted(REGISTERED, key=lambda id_: (id_ != REVISION_PROBE, id_))
    return {id_: REGISTERED[id_] for id_ in ordered}


def matching(glob: str) -> list[str]:
    found = [id_ for id_ in catalogue() if fnmatchcase(id_, glob)]
    if found:
        return found
    is_family = any(id_.startswith(f"{glob}.") for id_ in catalogue())
    close = [f"{glob}.*"] if is_family else get_close_matches(glob, catalogue(), n=1)
    advice = f"Did you mean {close[0]!r}?" if close else "`mcpprobe probes` lists them."
    raise UsageError(f"No probe matches {glob!r}. {advice}")


def select(only: Sequence[str], skip: Sequence[str], quick: bool) -> list[Probe]:
    """The chosen probes. All depend on `revision.supported`, so it is always among them."""
    chosen = {id_ for glob in only for id_ in matching(glob)} if only else set(catalogue())
    chosen -= {id_ for glob in skip for id_ in matching(glob)}
    if quick:
        chosen &= set(QUICK)
    if not chosen:
        raise UsageError("No probe is left once --only, --skip and --quick are all applied.")
    return [probe for id_, probe in catalogue().items() if id_ in chosen | {REVISION_PROBE}]
