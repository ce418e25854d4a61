"""The headers in which a modern request repeats its version, its method and what it names."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.probes.kit.finding import Finding, Untestable, combine, unknown, verdict
from mcpprobe.probes.kit.registry import MUST, Fix, probe
from mcpprobe.probes.steps.content import prompts_got, required_arguments, resources_read
from mcpprobe.probes.steps.listing import entries_of, listed_prompts
from mcpprobe.probes.steps.opening import require_discovery
from mcpprobe.probes.transports.streamable_http import MODERN_HTTP
from mcpprobe.spec import names
from mcpprobe.spec.revisions import HANDSHAKE, Era
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.replies import NoResponse, describe
from mcpprobe.wire.request import OMIT, base64_value, header_value, made_up, missing_uri
from mcpprobe.wire.values import Object, as_object, declares

PAGE = "basic/transports/streamable-http"
_VERSION = f"{PAGE}#protocol-version-header"
_VALIDATION = f"{PAGE}#server-validation"


def refused(reply: Exchange, *also: int) -> Finding:
    """An intermediary may refuse with the status alone."""
    return expect.error(reply, names.HEADER_MISMATCH, status=400, also=also, bare=True)


def not_refused(reply: Exchange) -> Finding:
    is_refusal = reply.code == names.HEADER_MISMATCH
    if reply.response is None:
        return unknown(f"{describe(reply)} does not show how the header was read", reply)
    return verdict(not is_refusal, describe(reply), reply).expecting("anything but error -32020")


async def _discover(server: Connection, headers: Object, meta: Object | None = None) -> Exchange:
    """With the version in doubt, a server of both eras may answer as either."""
    require_discovery(server)
    in_doubt = bool(meta) or names.VERSION_HEADER in headers
    return await server.send(
        replace(server.noop_request, headers=headers, meta=meta or {}, off_revision=in_doubt)
    )


@probe(
    "headers.protocol-version-mismatch",
    MUST,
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
    reply = await _discover(server, {}, {names.PROTOCOL_VERSION: HANDSHAKE[-1]})
    return refused(reply, names.UNSUPPORTED_VERSION)


@probe(
    "headers.protocol-version-missing",
    MUST,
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
    finding = refused(await _discover(server, {names.VERSION_HEADER: OMIT}))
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
    spec=_VALIDATION,
    answers=Answers(missing="Mcp-Method", codes=(-32020,), statuses=(400,)),
    fix=Fix(
        "Answer HTTP 400 with error -32020 when a request has no Mcp-Method header.",
        why="Leaving the header out would get a request past a gateway's rules.",
    ),
    **MODERN_HTTP,
)
async def method_missing(server: Connection) -> Finding:
    """A request without Mcp-Method gets HTTP 400 with error -32020."""
    return refused(await _discover(server, {names.METHOD_HEADER: OMIT}))


@probe(
    "headers.method-mismatch",
    MUST,
    spec=_VALIDATION,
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
    cases = {"another method": "tools/list", "upper case": "SERVER/DISCOVER"}
    return combine(
        {k: refused(await _discover(server, {names.METHOD_HEADER: v})) for k, v in cases.items()}
    )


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
    usual = {names.VERSION_HEADER: server.revision, names.METHOD_HEADER: "server/discover"}
    parts = {}
    for label, recase in (("lower case", str.lower), ("upper case", str.upper)):
        headers = dict.fromkeys(usual, OMIT) | {
            recase(name): value for name, value in usual.items()
        }
        parts[label] = expect.result(await _discover(server, headers))
    return combine(parts)


class Named(NamedTuple):
    """A harmless request that names something, which is `real` if the server served it."""

    method: str
    member: str
    name: str
    real: bool

    async def send(self, server: Connection, header: object) -> Exchange:
        headers = {names.NAME_HEADER: header}
        return await server.request(
            self.method, {self.member: self.name}, headers=headers, provokes=True
        )

    def refusal(self, reply: Exchange) -> Finding:
        """A made-up name may be refused for being unknown before its header is looked at."""
        is_unknown = reply.code in (names.METHOD_NOT_FOUND, names.INVALID_PARAMS)
        if not self.real and (is_unknown or reply.result.get("isError")):
            return unknown(f"a made-up name got {describe(reply)}, which it may get anyway", reply)
        return refused(reply)


def _made_up(server: Connection, suffix: str = "") -> Named:
    """Never a tool: a server that has only one may run it under any name."""
    if declares(server.capabilities, "resources") and not declares(server.capabilities, "prompts"):
        return Named("resources/read", "uri", missing_uri() + suffix, real=False)
    return Named("prompts/get", "name", made_up("prompt") + suffix, real=False)


@step()
async def named(server: Connection) -> Named:
    for served, member in ((resources_read, "uri"), (prompts_got, "name")):
        try:
            replies = await server.once(served)
        except Untestable:
            continue
        for reply in replies:
            if reply.is_result and "arguments" not in as_object(reply.request.params):
                return Named(
                    str(reply.method), member, as_object(reply.request.params)[member], True
                )
    return _made_up(server)


def _name_probe(
    id_: str, fault: str, header: Callable[[str], object], answers: Answers, fix: Fix
) -> None:
    claim = f"A call, prompt or read {fault} gets HTTP 400 with error -32020."

    @probe(id_, MUST, spec=_VALIDATION, answers=answers, fix=fix, **MODERN_HTTP | {"claim": claim})
    async def name_is_checked(server: Connection) -> Finding:
        subject = await server.once(named)
        return subject.refusal(await subject.send(server, header(subject.name)))


_name_probe(
    "headers.name-missing",
    "without Mcp-Name",
    lambda _: OMIT,
    answers=Answers(missing="Mcp-Name", codes=(-32020,), statuses=(400,)),
    fix=Fix(
        "Answer HTTP 400 with error -32020 when tools/call, prompts/get or resources/read has "
        "no Mcp-Name header.",
        why="Leaving the header out would get a call past a gateway's rules.",
    ),
)
_name_probe(
    "headers.name-mismatch",
    "whose Mcp-Name differs from its body",
    lambda n: header_value(f"{n}-other"),
    answers=Answers(mismatched="Mcp-Name", codes=(-32020,), statuses=(400,)),
    fix=Fix(
        "Compare Mcp-Name with params.name or params.uri, and answer HTTP 400 with error "
        "-32020 when they differ.",
        why="A gateway may allow one tool by its header while the body calls another.",
    ),
)
_name_probe(
    "headers.name-malformed-base64",
    "whose Mcp-Name is marked as Base64 and is not",
    # A decoder that skips what it does not know would arrive at the right name.
    lambda name: base64_value(name).replace("=?base64?", "=?base64?!!!!"),
    answers=Answers(
        ("Mcp-Name", "Base64"), invalid="Base64|Mcp-Name", codes=(-32020,), statuses=(400,)
    ),
    fix=Fix(
        "Decode =?base64?...?= strictly, and answer HTTP 400 with error -32020 when it holds "
        "anything that is not Base64.",
        why="A lenient decoder may arrive at another name than the gateway did.",
    ),
)


@probe(
    "headers.name-base64",
    MUST,
    spec=f"{PAGE}#value-encoding",
    answers=Answers(("Mcp-Name", "Base64"), unless="invalid|malformed", says="decode"),
    fix=Fix(
        "Decode an Mcp-Name of the form =?base64?...?= as UTF-8 before comparing it with the body.",
        why="That is the only way for a client to send a name that is not ASCII.",
    ),
    **MODERN_HTTP,
)
async def name_base64(server: Connection) -> Finding:
    """An Mcp-Name that is marked as Base64 is decoded before it is compared with the body."""
    subject = _made_up(server, "-世界")
    finding = not_refused(await subject.send(server, base64_value(subject.name)))
    if finding.status.passed:
        control = await subject.send(server, base64_value(f"{subject.name}-other"))
        if control.code != names.HEADER_MISMATCH:
            raise Untestable("the server does not compare Mcp-Name with a made-up name at all")
    return finding


@probe(
    "headers.invalid-characters",
    MUST,
    spec=_VALIDATION,
    answers=Answers(
        ("header", "non-ASCII|control character|invalid character|outside ASCII"),
        unless="encode",
        codes=(-32020,),
        statuses=(400,),
    ),
    fix=Fix(
        "Answer HTTP 400 with error -32020 when an Mcp- header holds anything but visible "
        "ASCII, space or tab.",
        why="A proxy and the server may decode other bytes differently.",
    ),
    **MODERN_HTTP,
)
async def invalid_characters(server: Connection) -> Finding:
    """A header with a character outside visible ASCII, space and tab gets HTTP 400 with error
    -32020."""
    subject = _made_up(server, "-é")
    for prompt in await entries_of(server, listed_prompts):
        name = str(prompt.get("name"))
        in_latin1 = (
            name.isprintable() and name == name.strip() and "\x7f" < max(name, default="") <= "\xff"
        )
        if in_latin1 and not required_arguments(prompt):
            subject = Named("prompts/get", "name", name, real=True)
    try:
        return subject.refusal(await subject.send(server, subject.name))
    except NoResponse as lost:
        if lost.kind is not Failure.CLOSED:
            raise
        return unknown("the connection was dropped, as a front end may do on such a byte")
