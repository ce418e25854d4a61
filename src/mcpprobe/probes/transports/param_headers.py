"""Tool arguments that `x-mcp-header` has repeated in `Mcp-Param-*` headers."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.probes.kit.finding import Check, Finding, Untestable, check, combine, tally, unknown
from mcpprobe.probes.kit.formats import asks_for_a_secret, is_token
from mcpprobe.probes.kit.registry import HTTP, MUST, SHOULD, Fix, Where, probe
from mcpprobe.probes.steps.calls import NEEDS_VARYING, Tool, allowed_tools, as_text, plain_calls
from mcpprobe.probes.steps.listing import listed_tools
from mcpprobe.probes.transports.headers import PAGE, as_utf8, not_refused, refused
from mcpprobe.spec.names import HEADER_MISMATCH, INVALID_PARAMS
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.replies import NoResponse, describe
from mcpprobe.wire.request import OMIT, base64_value, made_up
from mcpprobe.wire.values import Object, as_list, as_object, dig

_KEYWORD = "x-mcp-header"
_BEHAVIOUR = f"{PAGE}#server-behavior-for-custom-headers"
_LISTED = Where(since="2026-07-28", capability="tools")
_CALLED = Where(since="2026-07-28", on=HTTP, needs="call")
_NOT_ASCII = "mcpprobe-é"

_VALUES = ("const", "default", "enum", "examples")  # these hold data, not schemas
_SCHEMA_MAPS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")


def _annotated(
    schema: Any, reachable: bool, is_root: bool = False
) -> Iterator[tuple[Object, bool]]:
    """Each annotated subschema, and whether `properties` alone leads to it from the root."""
    if _KEYWORD in as_object(schema):
        yield schema, reachable and not is_root
    for keyword, value in as_object(schema).items():
        if keyword in _SCHEMA_MAPS:
            for inner in as_object(value).values():
                yield from _annotated(inner, reachable and keyword == "properties")
        elif keyword not in _VALUES:
            for inner in as_list(value) or [value]:
                yield from _annotated(inner, False)


async def _annotations(
    server: Connection,
) -> Iterator[tuple[Any, list[tuple[Object, bool]], Exchange]]:
    tools = (await server.once(listed_tools)).objects()
    return (
        (t.get("name"), list(_annotated(t.get("inputSchema"), True, True)), page)
        for t, page in tools
    )


@probe(
    "headers.param-annotation-name",
    MUST,
    spec="server/tools#x-mcp-header",
    answers=Answers(("x-mcp-header", "name|value|duplicate|unique"), says="unique|token|non-empty"),
    fix=Fix(
        "Give each x-mcp-header a name that is valid for an HTTP header, such as Region, and "
        "that no other in the schema has in any letter case.",
        why="A client over HTTP has to drop a tool whose annotation is invalid.",
    ),
    **_LISTED,
)
async def annotation_name(server: Connection) -> Finding:
    """An x-mcp-header is a valid header name, used once in its schema whatever the letter case."""
    checks = []
    for tool, found, page in await _annotations(server):
        uses = Counter(str(schema[_KEYWORD]).lower() for schema, _ in found)
        for name in (schema[_KEYWORD] for schema, _ in found):
            problem = "it is used twice" if is_token(name) else "it is not a header name"
            checks.append(check(page, is_token(name) and uses[name.lower()] == 1, problem, tool))
    return tally("x-mcp-header annotation", checks)


@probe(
    "headers.param-annotation-placement",
    MUST,
    spec=f"{PAGE}#schema-extension",
    answers=Answers(
        ("x-mcp-header", "type|number|array|object|nested"),
        says="string|integer|boolean|primitive",
        never="any type",
    ),
    fix=Fix(
        "Put x-mcp-header only on a string, integer or boolean that is reached through "
        "properties alone, not through an array, $ref or anyOf.",
        why="A client over HTTP has to drop a tool whose annotation is invalid.",
    ),
    **_LISTED,
)
async def annotation_placement(server: Connection) -> Finding:
    """An x-mcp-header sits on a string, integer or boolean that `properties` alone leads to."""
    checks = []
    for tool, found, page in await _annotations(server):
        for schema, reachable in found:
            variants = [schema, *as_list(schema.get("anyOf")), *as_list(schema.get("oneOf"))]
            types = [t for v in variants for t in as_list(dig(v, "type")) or [dig(v, "type")]]
            primitive = all(t in ("string", "integer", "boolean", "null", None) for t in types)
            problem = (
                "its type is not allowed" if reachable else "properties alone do not lead to it"
            )
            checks.append(Check(page, None if reachable and primitive else problem, tool))
    return tally("x-mcp-header annotation", checks)


@probe(
    "headers.param-not-secret",
    SHOULD,
    spec="server/tools#x-mcp-header",
    answers=Answers(
        ("x-mcp-header", "sensitive|password|API key|secret"),
        says="not mark|avoid|visible|intermediaries",
        never="encrypt|Base64",
    ),
    fix=Fix(
        "Remove x-mcp-header from the parameter that holds a password, key or token.",
        why="Proxies and load balancers see header values, and often log them.",
    ),
    **_LISTED,
)
async def annotation_not_secret(server: Connection) -> Finding:
    """No x-mcp-header sits on a parameter that is named as a password, a key or a token."""
    checks = []
    for definition, page in (await server.once(listed_tools)).objects():
        tool = Tool(str(definition.get("name")), {}, definition)
        for header, path in tool.mirrored():
            schema = dig(definition, "inputSchema", *(k for p in path for k in ("properties", p)))
            is_secret = any(asks_for_a_secret(name, schema) for name in (path[-1], header))
            is_secret |= path[-1].lower() == "authorization"
            problem = "it is on a secret" if is_secret else None
            checks.append(Check(page, problem, tool.name, f"{tool.name}: {'.'.join(path)}"))
    return tally("x-mcp-header annotation", checks)


class Mirrored(NamedTuple):
    tool: Tool
    header: str
    path: tuple[str, ...]

    @property
    def value(self) -> Any:
        return dig(self.tool.arguments, *self.path)

    async def with_header(self, server: Connection, value: object) -> Exchange:
        return await server.send(replace(self.tool.request(), headers={self.header: value}))

    async def with_argument(
        self, server: Connection, value: Any, headers: Object | None = None
    ) -> Exchange:
        if not server.traits.vary_arguments:
            raise Untestable(NEEDS_VARYING)
        arguments = deepcopy(self.tool.arguments)
        owner = dig(arguments, *self.path[:-1])
        owner[self.path[-1]] = value
        if value is OMIT:
            del owner[self.path[-1]]
        request = replace(self.tool, arguments=arguments).request()
        return await server.send(replace(request, headers=headers or {}))


async def _mirrored(server: Connection, wanted: Callable[[Any], bool], what: str) -> Mirrored:
    every = [
        Mirrored(tool, *pair)
        for tool in await server.once(allowed_tools)
        for pair in tool.mirrored()
    ]
    for argument in reversed(every):  # optional arguments tend to come last
        if wanted(argument.value):
            return argument
    raise Untestable(f"no named tool is given {what} that has an {_KEYWORD}")


async def _given(server: Connection) -> Mirrored:
    return await _mirrored(server, lambda value: isinstance(value, str | int), "an argument")


@step(Stage.SOLO)
async def mismatched(server: Connection) -> Exchange:
    argument = await _given(server)
    if isinstance(argument.value, bool) and not server.traits.vary_arguments:
        raise Untestable(NEEDS_VARYING)  # a server that obeys the header would read it as false
    return await argument.with_header(server, made_up("value"))


async def _matches(server: Connection, reply: Exchange) -> Finding:
    """A server that never looks at the header has not found that it matches."""
    finding = not_refused(reply)
    if finding.status.passed and (await server.once(mismatched)).code != HEADER_MISMATCH:
        raise Untestable("the server does not compare the header; see headers.param-mismatch")
    return finding


@probe(
    "headers.param-mismatch",
    MUST,
    spec=_BEHAVIOUR,
    stage=Stage.SOLO,
    answers=Answers(mismatched="Mcp-Param", codes=(-32020,), statuses=(400,)),
    fix=Fix(
        "Compare each Mcp-Param header with its argument before running the tool, and answer "
        "HTTP 400 with error -32020 when they differ.",
        why="A gateway may route by one value while the tool acts on another.",
    ),
    **_CALLED,
)
async def param_mismatch(server: Connection) -> Finding:
    """A call whose Mcp-Param header differs from its argument gets HTTP 400 with error -32020."""
    return refused(await server.once(mismatched))


@probe(
    "headers.param-invalid-characters",
    MUST,
    spec=_BEHAVIOUR,
    stage=Stage.SOLO,
    answers=Answers(
        ("Mcp-Param", "non-ASCII|control character|invalid character|outside ASCII"),
        unless="encode",
        codes=(-32020,),
        statuses=(400,),
    ),
    fix=Fix(
        "Answer HTTP 400 with error -32020 when an Mcp-Param header holds anything but visible "
        "ASCII, space or tab, or is marked as Base64 and is not.",
        why="A proxy and the server may read such a value differently.",
    ),
    **_CALLED,
)
async def param_invalid_characters(server: Connection) -> Finding:
    """An Mcp-Param header with a character that its encoding does not allow gets HTTP 400 with
    error -32020, though it could be read as its argument."""
    argument = await _mirrored(server, lambda value: isinstance(value, str), "a string")
    # A decoder that skips what it does not know would arrive at the right value.
    spoiled = base64_value(argument.value).replace("=?base64?", "=?base64?!!!!")
    parts = {"in Base64": refused(await argument.with_header(server, spoiled))}
    if server.traits.vary_arguments:
        parts["in Latin-1"] = await _sent_unencoded(server, argument, _NOT_ASCII)
        parts["in UTF-8"] = await _sent_unencoded(server, argument, as_utf8(_NOT_ASCII))
    return combine(parts)


async def _sent_unencoded(server: Connection, argument: Mirrored, header: str) -> Finding:
    try:
        reply = await argument.with_argument(server, _NOT_ASCII, {argument.header: header})
    except NoResponse as lost:
        if lost.kind is not Failure.CLOSED:
            raise
        return unknown("the connection was dropped, as a front end may do on such a byte")
    if reply.code == INVALID_PARAMS or reply.is_tool_error:
        return unknown(f"it got {describe(reply)}, as the argument alone may", reply)
    return refused(reply)


@probe(
    "headers.param-missing",
    MUST,
    spec=_BEHAVIOUR,
    stage=Stage.SOLO,
    answers=Answers(
        "argument", missing="Mcp-Param", unless="null", codes=(-32020,), statuses=(400,)
    ),
    fix=Fix(
        "Answer HTTP 400 with error -32020 when an argument that has an x-mcp-header comes "
        "without its Mcp-Param header.",
        why="Leaving the header out would hide the value from a gateway.",
    ),
    **_CALLED,
)
async def param_missing(server: Connection) -> Finding:
    """A call that gives an annotated argument without its header gets HTTP 400 with error
    -32020."""
    return refused(await (await _given(server)).with_header(server, OMIT))


@probe(
    "headers.param-base64",
    MUST,
    version=2,
    spec=f"{PAGE}#value-encoding",
    stage=Stage.SOLO,
    answers=Answers(("Mcp-Param", "Base64"), says="decode"),
    fix=Fix(
        "Decode an Mcp-Param header of the form =?base64?...?= as UTF-8 before comparing it "
        "with the argument.",
        why="A client wraps every value that a header cannot carry as it is.",
    ),
    **_CALLED,
)
async def param_base64(server: Connection) -> Finding:
    """An Mcp-Param header that is marked as Base64 is decoded before it is compared."""
    argument = await _given(server)
    encoded = base64_value(as_text(argument.value))
    parts = {"as given": await _matches(server, await argument.with_header(server, encoded))}
    with suppress(Untestable):
        text = await _mirrored(server, lambda value: isinstance(value, str), "a string")
        parts["outside ASCII"] = not_refused(await text.with_argument(server, _NOT_ASCII))
    return combine(parts)


@probe(
    "headers.param-absent-ok",
    MUST,
    version=2,
    spec=_BEHAVIOUR,
    stage=Stage.SOLO,
    answers=Answers(
        ("x-mcp-header|Mcp-Param", "null|absent argument|argument absent"),
        outcome="served",
        says="omit|leave out|no header",
        never="empty",
    ),
    fix=Fix(
        "Require an Mcp-Param header only when its argument is present and not null.",
        why="A client sends no header for an argument that it leaves out.",
    ),
    **_CALLED,
)
async def param_absent(server: Connection) -> Finding:
    """No Mcp-Param header is demanded for an argument that is absent or null."""
    lacking = [
        called.first
        for called in await server.once(plain_calls)
        if any(dig(called.tool.arguments, *path) is None for _, path in called.tool.mirrored())
    ]
    absent = lacking[0] if lacking else await (await _given(server)).with_argument(server, OMIT)
    parts = {"absent": not_refused(absent)}
    with suppress(Untestable):
        parts["null"] = not_refused(await (await _given(server)).with_argument(server, None))
    return combine(parts)


@probe(
    "headers.param-integer-compare",
    SHOULD,
    version=2,
    spec=f"{PAGE}#server-validation",
    stage=Stage.SOLO,
    answers=Answers(("Mcp-Param", "integer|42.0"), outcome="served", says="numeric|number"),
    fix=Fix(
        "Parse the header of an integer argument and compare the two as numbers, not as text.",
        why="JSON can spell one integer in several ways.",
    ),
    **_CALLED,
)
async def param_integer(server: Connection) -> Finding:
    """An integer argument is compared with its header as a number, so 42.0 matches 42."""
    argument = await _mirrored(
        server, lambda value: type(value) is int and abs(value) < 2**53, "an integer"
    )
    return await _matches(server, await argument.with_argument(server, float(argument.value)))
