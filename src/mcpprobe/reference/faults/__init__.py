"""One fault for each probe, under the probe's id.

A fault is a subclass of one part of the server. It changes what crosses the wire for any client;
the server never knows which probe is asking.
"""

import importlib
import pkgutil
from functools import cache

from mcpprobe.reference.faults.kit import REGISTERED, Fault


@cache
def all_faults() -> dict[str, Fault]:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return REGISTERED
