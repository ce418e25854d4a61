"""The headers in which a modern request repeats its version and its method."""

from dataclasses import replace

from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage
from mcpprobe.probes.kit.finding import Finding, Untestable, combine, unknown, verdict
from mcpprobe.probes.kit.registry import MUST, Fix, probe
from mcpprobe.probes.steps.calls import call_to_spoil
from mcpprobe.probes.steps.listing import plain_requests
from mcpprobe.probes.steps.opening import require_discovery
from mcpprobe.probes.transports.streamable_http import MODERN_HTTP
from mcpprobe.spec import names
from mcpprobe.spec.revisions import HANDSHAKE, MADE_UP, Era
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.replies import NoResponse, describe
from mcpprobe.wire.request import OMIT
from mcpprobe.wire.values import Object

PAGE = "basic/transports/streamable-http"
_VERSION = f"{PAGE}#protocol-version-header"
VALIDATION = f"{PAGE}#server-validation"


def refused(reply: Exchange, *also: int) -> Finding:
    """An intermediary may refuse with the status alone."""
    return expect.error(reply, names.HEADER_MISMATCH, status=400, also=also, bare=True)


def not_refused(reply: Exchange) -> Finding:
    is_refusal = reply.code == names.HEADER_MISMATCH
    if reply.response is None:
        return unknown(f"{describe(reply)} does not show how the header was read", reply)
    return verdict(not is_refusal, describe(reply), reply).expecting("anything but error -32020")


def as_utf8(text: str) -> str:
    """A header is sent as Latin-1, so this value puts the text's UTF-8 on the wire."""
    return text.encode().decode("latin-1")


async def _refused_with(server: Connection, headers: Object, *also: int) -> Finding:
    """With the version in doubt, a server of both eras may answer as either."""
    in_doubt = names.VERSION_HEADER in headers
    parts = {}
    for method, plain in (await plain_requests(server)).items():
        request = replace(plain, headers=headers, off_revision=in_doubt)
        parts[method] = refused(await server.send(request), *also)
    return combine(parts)


@probe(
    "headers.protocol-version-mismatch",
    MUST,
    version=2,
    spec=_VERSION,
    answers=Answers(
        mismatched="MCP-Protocol-Version|version header", codes=(-32020, -32022), statuses=(400,)
    ),
    fix=Fix(
        "Compare MCP-Protocol-Version with the version in _meta, and answer HTTP 400 with "
        "error -32020 when they differ.",
        why="A gateway and the server would otherwise apply different rules to one request.",
    ),
    **MODERN_HTTP,
)
async def version_mismatch(server: Connection) -> Finding:
    """A request whose MCP-Protocol-Version differs from its `_meta` gets HTTP 400 with error
    -32020, or -32022 if the server lacks one of the two."""
    # A real older version in the header would let a server of both eras answer as the older.
    made_up, lacks = {names.VERSION_HEADER: MADE_UP[Era.MODERN]}, names.UNSUPPORTED_VERSION
    in_header = await _refused_with(server, made_up, lacks)
    plain = next(iter((await plain_requests(server)).values()))
    in_body = replace(plain, meta={names.PROTOCOL_VERSION: HANDSHAKE[-1]}, off_revision=True)
    parts = {
        "another in the header": in_header,
        "another in the body": refused(await server.send(in_body), lacks),
    }
    if call := await call_to_spoil(server):
        spoiled = replace(call, headers=made_up, off_revision=True)
        parts["on a call"] = refused(await server.send(spoiled), lacks)
    return combine(parts)


@probe(
    "headers.protocol-version-missing",
    MUST,
    version=2,
    spec=_VERSION,
    stage=Stage.SEPARATE,
    answers=Answers(
        missing="MCP-Protocol-Version|version header",
        codes=(-32020, -32022),
        statuses=(400, 200),
        outcome="refused",
    ),
    fix=Fix(
        "Answer HTTP 400 with error -32020 when a request has no MCP-Protocol-Version header.",
        why="A gateway needs the header to know which rules apply.",
    ),
    **MODERN_HTTP,
)
async def version_missing(server: Connection) -> Finding:
    """A request without MCP-Protocol-Version gets HTTP 400 with error -32020, unless the server
    also speaks a revision that had no such header."""
    finding = await _refused_with(server, {names.VERSION_HEADER: OMIT})
    for version in ("2025-03-26", "2024-11-05") if finding.violates else ():
        handshake = NoResponse.unless_answered(await server.handshake(Era.HANDSHAKE, version))
        if doubt := expect.outage(handshake):
            return doubt
        answered = handshake.result.get("protocolVersion")
        if isinstance(answered, str) and answered < "2025-06-18":
            raise Untestable(
                "the server speaks a revision from before the header, and may assume it"
            )
    return finding


@probe(
    "headers.method-missing",
    MUST,
    version=2,
    spec=VALIDATION,
    answers=Answers(missing="Mcp-Method", codes=(-32020,), statuses=(400,)),
    fix=Fix(
        "Answer HTTP 400 with error -32020 when a request has no Mcp-Method header.",
        why="Leaving the header out would get a request past a gateway's rules.",
    ),
    **MODERN_HTTP,
)
async def method_missing(server: Connection) -> Finding:
    """A request without Mcp-Method gets HTTP 400 with error -32020."""
    return await _refused_with(server, {names.METHOD_HEADER: OMIT})


@probe(
    "headers.method-mismatch",
    MUST,
    version=2,
    spec=VALIDATION,
    answers=Answers(mismatched="Mcp-Method", codes=(-32020,), statuses=(400,)),
    fix=Fix(
        "Compare Mcp-Method with the body's method, case included, and answer HTTP 400 with "
        "error -32020 when they differ.",
        why="A gateway may allow a request by its header while the body does something else.",
    ),
    **MODERN_HTTP,
)
async def method_mismatch(server: Connection) -> Finding:
    """A request whose Mcp-Method differs from its method, if only in case, gets HTTP 400 with error
    -32020."""
    method, plain = next(iter((await plain_requests(server)).items()))
    recased = await server.send(replace(plain, headers={names.METHOD_HEADER: method.upper()}))
    another = {names.METHOD_HEADER: "resources/templates/list"}
    parts = {"another method": await _refused_with(server, another), "upper case": refused(recased)}
    if call := await call_to_spoil(server):
        as_a_list = replace(call, headers={names.METHOD_HEADER: "tools/list"})
        parts["on a call"] = refused(await server.send(as_a_list))
    return combine(parts)


@probe(
    "headers.names-case-insensitive",
    MUST,
    spec=f"{PAGE}#case-sensitivity",
    answers=Answers(
        ("header name|header names", "lowercase|uppercase|case"),
        outcome="served",
        says="case-insensitive|any case",
    ),
    fix=Fix(
        "Look headers up without regard to the case of their names.",
        why="Proxies and HTTP/2 change the case of header names.",
    ),
    **MODERN_HTTP,
)
async def names_case_insensitive(server: Connection) -> Finding:
    """Header names are recognised in any letter case."""
    require_discovery(server)
    usual = {names.VERSION_HEADER: server.revision, names.METHOD_HEADER: "server/discover"}
    parts = {}
    for label, recase in (("lower case", str.lower), ("upper case", str.upper)):
        headers = dict.fromkeys(usual, OMIT) | {
            recase(name): value for name, value in usual.items()
        }
        request = replace(server.noop_request, headers=headers, off_revision=True)
        parts[label] = expect.result(await server.send(request))
    return combine(parts)
