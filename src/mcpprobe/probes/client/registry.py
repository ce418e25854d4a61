"""The decorator that puts a rule for clients in the catalogue."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Unpack

from mcpprobe.probes.kit.client_traffic import ClientTraffic
from mcpprobe.probes.kit.finding import Check, Finding, tally
from mcpprobe.probes.kit.registry import HTTP, Declared, Tap, Where, described, register
from mcpprobe.spec.terms import Level

Checks = Callable[[ClientTraffic], Iterable[Check] | Finding]

HANDSHAKE_ERA = Where(until="2025-11-25")
SESSIONS = Where(since="2025-03-26", until="2025-11-25", on=HTTP)
MODERN_ERA = Where(since="2026-07-28")
MODERN_HTTP = Where(since="2026-07-28", on=HTTP)

HTTP_PAGE = "basic/transports/streamable-http"


def rule(
    id: str,
    level: Level,
    *,
    spec: str,
    of: str = "message",
    scenario: str | None = None,
    staged: bool = False,
    **where: Unpack[Declared],
) -> Callable[[Checks], Checks]:
    """Like a server's rule. `scenario` is the one that gives it something to judge.

    A `staged` rule can judge nothing else, so a tap leaves it out.
    """

    def decorate(checks: Checks) -> Checks:
        def judges(traffic: ClientTraffic) -> Finding:
            found = checks(traffic)
            return found if isinstance(found, Finding) else tally(of, found)

        entry = described(id, level, spec, checks, where)
        tap: Tap | None = None if staged else "any-traffic"
        register(replace(entry, judges_client=judges, scenario=scenario, tap=tap))
        return checks

    return decorate
