"""Streamable HTTP: methods, statuses and media types."""

from mcpprobe.probes.jsonrpc import unknown_method
from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.connection import Connection, Stage
from mcpprobe.probes.kit.finding import Finding
from mcpprobe.probes.kit.registry import HTTP, MUST, probe
from mcpprobe.spec import names

_PAGE = "basic/transports/streamable-http"


@probe(
    "http.method-not-found-404",
    MUST,
    spec=f"{_PAGE}#protocol-version-header",
    since="2026-07-28",
    on=HTTP,
    stage=Stage.DISRUPTIVE,
)
async def method_not_found(server: Connection) -> Finding:
    """A method that the server lacks gets HTTP 404 with error -32601."""
    return expect.error(await server.once(unknown_method), names.METHOD_NOT_FOUND, status=404)
