"""The decorator that puts a rule for clients in the catalogue."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Unpack

from mcpprobe.probes.client.conduct import Conduct
from mcpprobe.probes.kit.finding import Check, Finding, tally
from mcpprobe.probes.kit.registry import HTTP, Where, described, register
from mcpprobe.spec.terms import Level

Checks = Callable[[Conduct], Iterable[Check] | Finding]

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
    **where: Unpack[Where],
) -> Callable[[Checks], Checks]:
    """Like a server's rule. `scenario` is the one that gives it something to judge.

    A `staged` rule can judge nothing else, so a tap leaves it out.
    """

    def decorate(checks: Checks) -> Checks:
        def judges(conduct: Conduct) -> Finding:
            found = checks(conduct)
            return found if isinstance(found, Finding) else tally(of, found)

        if scenario:
            where["needs"] = f"scenario:{scenario}"
        register(
            replace(described(id, level, spec, checks, where), judges_client=judges, staged=staged)
        )
        return checks

    return decorate
