"""The HTTP headers in which a client repeats its version and parts of its request."""

import base64
import re
from collections.abc import Iterator
from typing import Any

from mcpprobe.probes.client.registry import HTTP_PAGE, MODERN_HTTP, rule
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.client_traffic import ClientTraffic
from mcpprobe.probes.kit.finding import Check, Finding, Untestable, check, supported, violated
from mcpprobe.probes.kit.formats import is_token
from mcpprobe.probes.kit.registry import HTTP, MUST, SHOULD, Fix
from mcpprobe.spec.names import METHOD_HEADER, NAME_HEADER, PARAM_HEADER, VERSION_HEADER
from mcpprobe.wire.client_exchange import ClientExchange
from mcpprobe.wire.values import Object, as_list, as_object, dig, is_integer

_STANDARD = f"{HTTP_PAGE}#standard-request-headers"
_OLD_VERSION_HEADER = "basic/transports#protocol-version-header"
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_KEYWORD = "x-mcp-header"
_WRAPPED = re.compile(r"=\?base64\?(.*)\?=", re.DOTALL)


def _after_handshake(traffic: ClientTraffic) -> Iterator[ClientExchange]:
    for exchange in traffic.exchanges:
        opening = exchange.session.opening if exchange.session else None
        if opening and opening.is_result and exchange.order > opening.replied:
            yield exchange


@rule(
    "client.version-header",
    MUST,
    spec=f"{HTTP_PAGE}#protocol-version-header",
    formerly={"2025-11-25": _OLD_VERSION_HEADER},
    since="2025-06-18",
    on=HTTP,
    of="HTTP request",
    answers=Answers(
        ("header", "protocol version|version"),
        unless="omit|without|mismatch|differ|missing",
        names="MCP-Protocol-Version",
    ),
    fix=Fix(
        "Send MCP-Protocol-Version with every HTTP request after initialize. From 2026-07-28, "
        "send it with every request, equal to the version in _meta.",
        why="A server may otherwise assume an older version, or refuse the request.",
    ),
)
def version_header(traffic: ClientTraffic) -> Iterator[Check]:
    """A client sends the MCP-Protocol-Version header with every request after `initialize` or,
    from 2026-07-28, with every request and equal to the version in its `_meta`."""
    for exchange in traffic.requests() if traffic.modern else _after_handshake(traffic):
        header = exchange.sent_header(VERSION_HEADER)
        if header is None:
            yield Check(exchange, f"{VERSION_HEADER} is missing")
        else:
            agrees = not traffic.modern or exchange.version in (None, header)
            yield check(exchange, agrees, f"{VERSION_HEADER} differs from the version in _meta")


@rule(
    "client.version-header-negotiated",
    SHOULD,
    spec=_OLD_VERSION_HEADER,
    since="2025-06-18",
    until="2025-11-25",
    on=HTTP,
    of="version header",
    answers=Answers(
        ("MCP-Protocol-Version", "value|which version"), says="negotiated", never="latest"
    ),
    fix=Fix(
        "Set MCP-Protocol-Version to the version in the initialize result, not to the one "
        "that you asked for.",
        why="The server may refuse a version that it did not agree to.",
    ),
)
def version_header_negotiated(traffic: ClientTraffic) -> Iterator[Check]:
    """A client's MCP-Protocol-Version header names the version that `initialize` settled on."""
    for exchange in _after_handshake(traffic):
        header = exchange.sent_header(VERSION_HEADER)
        if header is not None and exchange.in_whole_session:
            yield check(exchange, header == traffic.revision, "it names another version")


def _decoded(header: str) -> str | None:
    """The text that a header stands for, even if its bytes should have been wrapped."""
    wrapped = _WRAPPED.fullmatch(header)
    try:
        raw = base64.b64decode(wrapped[1], validate=True) if wrapped else header.encode("latin-1")
        return raw.decode()
    except ValueError:
        return None


def _needs_wrapping(value: Any) -> bool:
    if not isinstance(value, str):
        return False
    plain = re.fullmatch(r"[\t -~]*", value) and value == value.strip(" \t")
    return not plain or bool(_WRAPPED.fullmatch(value))


def mirror_problem(exchange: ClientExchange, name: str, value: Any, label: str) -> str | None:
    header = exchange.sent_header(name)
    if value is None or header is None:
        missing = None if value is None else f"{label} is missing"
        return missing if header is None else f"{label} was sent for an argument that has no value"
    if _needs_wrapping(value):
        return None  # client.header-encoding judges it
    spelled = str(value).lower() if isinstance(value, bool) else str(value)
    spellings = (spelled, str(int(value))) if is_integer(value) else (spelled,)
    return None if _decoded(header) in spellings else f"{label} differs from the body"


@rule(
    "client.method-header",
    MUST,
    spec=_STANDARD,
    of="request",
    answers=Answers(
        ("header", "method|route|routing|every POST"),
        unless="mismatch|differ",
        names="Mcp-Method|Mcp-Name",
    ),
    fix=Fix(
        "Send the request's method, unchanged, in an Mcp-Method header.",
        why="Gateways route by it, and the server has to refuse a request without it.",
    ),
    **MODERN_HTTP,
)
def method_header(traffic: ClientTraffic) -> Iterator[Check]:
    """A client repeats each request's method in the Mcp-Method header."""
    for exchange in traffic.requests():
        header = exchange.sent_header(METHOD_HEADER)
        problem = f"{METHOD_HEADER} {'is missing' if header is None else 'differs from the body'}"
        yield check(exchange, header == exchange.method, problem, exchange.method)


def _names(traffic: ClientTraffic) -> Iterator[tuple[ClientExchange, str, Any]]:
    for exchange in traffic.requests(*_NAMED_BY):
        if isinstance(name := exchange.params.get(_NAMED_BY[str(exchange.method)]), str):
            yield exchange, NAME_HEADER, name


@rule(
    "client.name-header",
    MUST,
    spec=_STANDARD,
    of="request with a name",
    answers=Answers(
        ("header", "tool name|name of tool|resource URI|Mcp-Name"),
        unless="mismatch|differ|Base64",
        names="Mcp-Name",
        says="params.name|params.uri|tool name",
    ),
    fix=Fix(
        "Send params.name or params.uri in an Mcp-Name header with tools/call, prompts/get "
        "and resources/read.",
        why="Gateways route by it, and the server has to refuse a request without it.",
    ),
    **MODERN_HTTP,
)
def name_header(traffic: ClientTraffic) -> Iterator[Check]:
    """A client repeats the name of a tool or prompt, or a resource's URI, in the Mcp-Name
    header."""
    for exchange, header, name in _names(traffic):
        yield Check(exchange, mirror_problem(exchange, header, name, header), exchange.method)


def _annotated(schema: Any, arguments: Any) -> Iterator[tuple[Any, Any]]:
    """Each x-mcp-header that `properties` leads to, with the argument at its place."""
    for name, inner in as_object(dig(schema, "properties")).items():
        if _KEYWORD in as_object(inner):
            yield inner[_KEYWORD], dig(arguments, name)
        yield from _annotated(inner, dig(arguments, name))


def _listed(exchange: ClientExchange) -> dict[str, Object]:
    tools = as_list(exchange.result.get("tools")) if exchange.method == "tools/list" else []
    return {tool["name"]: tool for tool in tools if isinstance(dig(tool, "name"), str)}


def _parameters(traffic: ClientTraffic) -> Iterator[tuple[ClientExchange, str, Any]]:
    """For each call of a tool that the client has listed, the headers that its schema asks for."""
    for session in traffic.sessions:
        tools: dict[str, Object] = {}
        for exchange in session.exchanges:
            tools |= _listed(exchange)
            if exchange.method == "tools/call" and isinstance(
                name := exchange.params.get("name"), str
            ):
                schema = dig(tools, name, "inputSchema")
                for suffix, value in _annotated(schema, exchange.params.get("arguments")):
                    primitive = value is None or isinstance(value, str | bool) or is_integer(value)
                    if is_token(suffix) and primitive:
                        yield exchange, PARAM_HEADER + suffix, value


@rule(
    "client.param-headers",
    MUST,
    spec=f"{HTTP_PAGE}#custom-headers-from-tool-parameters",
    of="annotated argument",
    scenario="param-headers",
    answers=Answers(
        ("x-mcp-header", "client|header"), unless="invalid", names="Mcp-Param", says="mirror"
    ),
    fix=Fix(
        "For each argument whose schema has x-mcp-header, send its value in Mcp-Param-NAME. "
        "Leave the header out when the argument is null or absent.",
        why="The server has to refuse a call whose headers do not match its arguments.",
    ),
    **MODERN_HTTP,
)
def param_headers(traffic: ClientTraffic) -> Finding | list[Check]:
    """A client repeats each argument that x-mcp-header annotates in an Mcp-Param header, and
    leaves the header out when the argument is null or absent."""
    found = list(_parameters(traffic))
    checks = [
        Check(exchange, mirror_problem(exchange, header, value, "an Mcp-Param header"), header)
        for exchange, header, value in found
    ]
    if found and not any(c.problem for c in checks) and all(f[2] is None for f in found):
        raise Untestable("the client gave no value for an argument that x-mcp-header annotates")
    return checks


@rule(
    "client.header-encoding",
    MUST,
    spec=f"{HTTP_PAGE}#value-encoding",
    of="value to wrap",
    scenario="param-headers",
    answers=Answers(
        ("Mcp-Name|Mcp-Param|header value", "non-ASCII|encode|newline|whitespace|accented"),
        says="Base64",
        never="percent-encode|URL-encode|raw|strip|drop",
    ),
    fix=Fix(
        "Send a value as =?base64?...?= when it is not plain ASCII, begins or ends with white "
        "space, or already has that form.",
        why="A header cannot carry such a value unchanged, so it would not match the body.",
    ),
    **MODERN_HTTP,
)
def header_encoding(traffic: ClientTraffic) -> Iterator[Check]:
    """In Mcp-Name and Mcp-Param headers, a client wraps a value that is not plain ASCII, or that
    looks wrapped, as =?base64?…?=."""
    for exchange, name, value in (*_names(traffic), *_parameters(traffic)):
        if _needs_wrapping(value) and (header := exchange.sent_header(name)) is not None:
            if not _WRAPPED.fullmatch(header) or header == value:
                yield Check(exchange, "it is not wrapped", name)
            else:
                yield check(
                    exchange, _decoded(header) == value, "it decodes to another value", name
                )


@rule(
    "client.invalid-tool-excluded",
    MUST,
    spec=f"{HTTP_PAGE}#schema-extension",
    scenario="invalid-tool",
    staged=True,
    version=2,
    answers=Answers(
        ("x-mcp-header", "client"),
        invalid="x-mcp-header|annotation",
        says="exclude|leave out|drop tool|reject tool|omit tool",
        never="whole list|entire|anyway|disconnect",
    ),
    fix=Fix(
        "Check each tool's x-mcp-header annotations when you list it, and drop only the tools "
        "that fail.",
        why="Such a tool cannot be called correctly, but the others can.",
    ),
    **MODERN_HTTP,
)
def invalid_tool_excluded(traffic: ClientTraffic) -> Finding:
    """A client leaves a tool whose x-mcp-header is invalid out of its list, and keeps the other
    tools."""
    exchanges = traffic.scenario_run("invalid-tool").exchanges
    tools = {
        name: (tool, exchange) for exchange in exchanges for name, tool in _listed(exchange).items()
    }
    calls = [
        t for t in exchanges if t.method == "tools/call" and str(t.params.get("name")) in tools
    ]
    for call in calls:
        name, page = call.params["name"], tools[call.params["name"]][1]
        if name != list(tools)[-1]:  # the scenario lists the valid tool last
            return violated(f"it called {name}, whose annotation is invalid", call, page)
    if calls:
        return supported("it passed over those tools and called the next", calls[0], page)
    raise Untestable("the client called none of the tools")
