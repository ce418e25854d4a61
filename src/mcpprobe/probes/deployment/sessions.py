"""Several clients, and several replicas."""

from collections.abc import Iterator

from mcpprobe.probes.interop.kit import interop_probe
from mcpprobe.probes.kit.connection import Connection, Stage
from mcpprobe.probes.kit.finding import Finding, Untestable, absent, supported, unknown
from mcpprobe.probes.kit.registry import HTTP, SSE, Fix
from mcpprobe.probes.steps.calls import every_call
from mcpprobe.probes.steps.checkup import checkup
from mcpprobe.spec import names
from mcpprobe.spec.terms import Transport
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.quoting import error_words
from mcpprobe.wire.replies import describe
from mcpprobe.wire.values import dig


def _broken(observed: str, *exchanges: Exchange) -> Finding:
    return absent(observed, *exchanges).noting(broken=observed)


@interop_probe(
    "deployment.session-affinity",
    Stage.CAPABLE,
    on=HTTP,
    after=[checkup],
    per_era=True,
    fix=Fix(
        "Serve without sessions, keep them in a store that all replicas share, or have the load "
        "balancer send each client to one replica. For requestState, give all replicas one key.",
        why="A client's next request may reach any replica, and fails at all but one.",
        python="Pass stateless_http=True.",
        typescript="Pass sessionIdGenerator: undefined to the Streamable HTTP transport.",
    ),
)
async def session_affinity(server: Connection) -> Finding:
    """Every request that carries a session id, or a requestState, reaches a replica that knows
    it."""
    if server.modern:
        return await _state_is_known(server)
    found = await server.once(checkup)
    if found.lost:
        observed = f"some requests of a session were served; others got {describe(found.lost[0])}"
        return _broken(observed, *found.lost[:2], *found.noops)
    if server.opening.header(names.SESSION_HEADER) is None:
        return supported("the server keeps no session, so any replica will do", server.opening)
    if found.stalled:
        raise Untestable("the server serves one connection at a time")
    if odd := [noop for noop in found.noops if noop.http_error or not noop.response][2:]:
        return unknown(f"a request of the session got {describe(odd[0])}", *odd)
    return supported("requests sent at once, each on its own connection, found it", *found.noops)


async def _state_is_known(server: Connection) -> Finding:
    def retries() -> Iterator[Exchange]:
        for called in calls:
            yield from (e for e in called.rounds if dig(e.request.params, "requestState"))

    calls = await every_call(server)
    if not (sent := list(retries())):
        raise Untestable("no call came back with a requestState")
    refused = [e for e in sent if e.is_error and "state" in error_words(e).lower()]
    if refused:
        observed = f"a retry with the server's own requestState got {describe(refused[0])}"
        return _broken(observed, *refused)
    return supported("no retry had its requestState refused", *sent)


@interop_probe(
    "deployment.concurrent-sessions",
    Stage.CHECKUP,
    after=[checkup],
    per_era=True,
    fix=Fix(
        "Make a new server and transport for each session, and serve connections side by side. "
        "On stdio, take no fixed port or lock file.",
        why="A second user, or a second window of the same host, opens a second session.",
        typescript="Construct the McpServer and its transport inside the request handler.",
    ),
)
async def concurrent_sessions(server: Connection) -> Finding:
    """A second session, connection or process is served while the first is open."""
    found = await server.once(checkup)
    if found.stalled:
        observed = "it serves one connection at a time: requests on others got no reply"
        return absent(observed, *found.stalled)
    if found.displaced:
        observed = f"once a second session was open, the first got {describe(found.displaced)}"
        return _broken(observed, found.displaced)
    if found.second and found.refused:
        if server.transport is Transport.STDIO:
            return absent(f"beside the first, {describe(found.second)}", found.second)
        return _broken(f"a second session got {describe(found.second)}", found.second)
    if found.second and found.second.response and not found.second.busy:
        return supported("a second one was served beside the first", found.second)
    served = [noop for noop in found.noops if noop.response and not noop.busy]
    if server.modern and len(served) > 1:
        return supported("requests on several connections were served at once", *served)
    if found.second:
        return unknown(f"a second one got {describe(found.second)}", found.second)
    if any(noop.is_limited for noop in found.noops):
        raise Untestable("a rate limit refused the requests that were sent at once")
    raise Untestable("the run opens one session or process at a time")


@interop_probe(
    "deployment.session-isolation",
    Stage.CHECKUP,
    on=HTTP + SSE,
    until="2025-11-25",
    after=[checkup],
    per_era=True,
    exposes=True,
    fix=Fix(
        "Send each reply only to the session that asked. Do not share one server or transport "
        "object among sessions.",
        why="Whoever opens a session can otherwise read the results of other users' calls.",
    ),
)
async def session_isolation(server: Connection) -> Finding:
    """No reply to one session appears on a stream of another."""
    found = await server.once(checkup)
    if found.watched is None:
        raise Untestable("no second session was open beside the first")
    if found.leak:
        return absent("a reply to one session came on another's stream", found.leak, found.watched)
    return supported("a second session heard nothing of the first one's reply", found.watched)
