"""Resources that a server offers and cannot serve."""

import re
from contextlib import suppress

from mcpprobe.probes.interop.kit import hurts, interop_probe
from mcpprobe.probes.kit.connection import Connection, Stage
from mcpprobe.probes.kit.expect import keeps_failing
from mcpprobe.probes.kit.finding import Check, Finding, Untestable
from mcpprobe.probes.kit.registry import Fix
from mcpprobe.probes.steps.content import is_readable, resources_read, templates_read
from mcpprobe.probes.steps.listing import listed_resources
from mcpprobe.spec import names
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.quoting import error_words
from mcpprobe.wire.replies import NoResponse, describe
from mcpprobe.wire.values import dig

_MOST_READS = 10
_NOT_FOUND = re.compile(r"not found|no such|unknown|not exist|invalid", re.IGNORECASE)
# The read was refused for want of something that the client has to bring.
_ASKS_FOR_MORE = (names.MISSING_CAPABILITY, names.URL_ELICITATION_REQUIRED)


async def _read(server: Connection, uri: str) -> Exchange:
    return await server.request("resources/read", {"uri": uri}, provokes=True)


def _check(read: Exchange, fails: bool, subject: str) -> Check:
    problem = f"reading it got {describe(read)}" if fails else None
    return Check(read, problem, subject, f"{subject}: {error_words(read)}")


@interop_probe(
    "interop.resources-readable",
    capability="resources",
    fix=Fix(
        "Mend the resource's handler, whose error is quoted here, or take it off the list.",
        why="A user who picks the resource gets an error.",
    ),
)
async def resources_readable(server: Connection) -> Finding:
    """Each of the first ten listed resources can be read."""
    listed = (await server.once(listed_resources)).objects()
    uris = [resource["uri"] for resource, _ in listed if is_readable(resource)]
    checks, served = [], {}
    with suppress(Untestable, NoResponse):
        reads = await server.once(resources_read)
        served = {dig(read.request.params, "uri"): read for read in reads if read.is_result}
    for uri in uris[:_MOST_READS]:
        read = served.get(uri) or await _read(server, uri)
        fails = read.code not in _ASKS_FOR_MORE and await keeps_failing(server, read)
        checks.append(_check(read, fails, uri))
    finding = hurts("listed resource", checks)
    return finding if finding.status.passed else finding.noting(broken=finding.observed)


@interop_probe(
    "interop.templates-readable",
    Stage.UNUSUAL,
    capability="resources",
    fix=Fix(
        "Read the template with a real value. If that fails too, mend its handler. If it works, "
        "answer an unknown value with the error for a missing resource.",
        why="A template whose handler raises is listed like any other, and never gives a resource.",
    ),
)
async def templates_readable(server: Connection) -> Finding:
    """Filled with a made-up value, a template gives a resource or says that there is none."""
    declined = (names.RESOURCE_NOT_FOUND, names.INVALID_PARAMS, *_ASKS_FOR_MORE)
    checks = []
    for pattern, read in (await server.once(templates_read)).items():
        is_missing = read.code in declined or _NOT_FOUND.search(error_words(read))
        checks.append(_check(read, not is_missing and await keeps_failing(server, read), pattern))
    return hurts("template", checks)
