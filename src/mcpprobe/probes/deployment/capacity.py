"""How soon a server answers, and how often."""

from dataclasses import replace

from mcpprobe.probes.interop.kit import interop_probe
from mcpprobe.probes.kit.connection import Connection, Stage
from mcpprobe.probes.kit.finding import Finding, absent, supported
from mcpprobe.probes.kit.registry import Fix
from mcpprobe.spec.terms import Status, Transport
from mcpprobe.wire.replies import describe

_HOSTS_WAIT_SECONDS = 30
_FEWEST_REQUESTS = 70  # past the common limit of 60 a minute


def _hinders(finding: Finding) -> Finding:
    """It comes and goes with the load, so `check` is not to fail on it."""
    hindered = replace(finding, status=Status.DEGRADED, reason=finding.observed)
    return hindered.noting(hinders=True)


@interop_probe(
    "deployment.rate-limit",
    Stage.DISRUPTIVE,
    per_era=True,
    fix=Fix(
        "If the limit is meant, refuse with HTTP 429 and Retry-After, and leave room for a burst "
        "of ten requests. To probe below it, pass --rate.",
        why="A host opens with a handshake and several lists at once, and does not retry them.",
    ),
)
async def rate_limit(server: Connection) -> Finding:
    """No request of the run is refused for load."""
    conditions = server.conditions
    while conditions.requests < _FEWEST_REQUESTS and not conditions.is_rate_limited:
        await server.noops(min(10, _FEWEST_REQUESTS - conditions.requests))
    if not conditions.is_rate_limited:
        return supported(f"no limit showed in {_FEWEST_REQUESTS} or more requests", server.opening)
    first = conditions.refusals[0]
    told = "with" if first.header("retry-after") else "without"
    observed = f"requests were refused for load: {describe(first)}, {told} Retry-After"
    rate = conditions.rate and round(conditions.rate, 1)
    return _hinders(supported(observed, first)).noting(requests_per_second=rate)


@interop_probe(
    "deployment.start-up",
    Stage.SOLO,
    per_era=True,
    fix=Fix(
        "Answer the first request before you load models or data, keep an instance warm, and do "
        "not exit while stdin is open.",
        why="A host gives up on a slow start, and may not restart a server that quit.",
    ),
)
async def start_up(server: Connection) -> Finding:
    """The server first answers within 30 s, and with --idle its process outlasts that wait."""
    conditions, idle = server.conditions, server.traits.idle
    first, seconds = conditions.first_answer or server.opening, conditions.first_answer_seconds
    if seconds > _HOSTS_WAIT_SECONDS:
        observed = f"its first answer took {seconds:.0f} s"
        return absent(observed, first).noting(broken=observed)
    observed = f"it first answered within {_HOSTS_WAIT_SECONDS} s"
    if idle and server.transport is Transport.STDIO:
        noop = await server.send(server.noop_request)
        await server.pause(idle)
        if not server.is_connected:
            observed = f"its process exited within {idle:g} s of its last request"
            return absent(observed, noop).noting(broken=observed)
        observed += f", and outlasted {idle:g} s of idleness"
    if conditions.cold_refusals > 2:
        return _hinders(supported(f"it refused requests for its first {seconds:.0f} s", first))
    return supported(observed, first)
