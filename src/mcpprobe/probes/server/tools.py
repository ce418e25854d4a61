"""Listing tools."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage
from mcpprobe.probes.kit.expect import member_problem
from mcpprobe.probes.kit.finding import Check, Finding, Untestable, absent, check, supported, tally
from mcpprobe.probes.kit.registry import MAY, MUST, SHOULD, Fix, probe
from mcpprobe.probes.server.lists import capability_is_declared, list_result
from mcpprobe.probes.steps.listing import listed_tools
from mcpprobe.spec.schemas.problem import Unjudgeable
from mcpprobe.spec.schemas.tool_schemas import metaschema_problem
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.quoting import located
from mcpprobe.wire.values import Object, dig

_CAPABILITIES = "server/tools#capabilities"
_NAMES = "server/tools#tool-names"
_TOOLS = "tools"


async def _tools(server: Connection) -> Iterator[tuple[Object, Exchange]]:
    return (await server.once(listed_tools)).objects()


async def _rooted_in_object(server: Connection, member: str) -> list[Check]:
    return [
        check(
            page,
            dig(tool, member, "type") == "object",
            f'{member}.type is not "object"',
            tool.get("name"),
        )
        for tool, page in await _tools(server)
        if tool.get(member) is not None
    ]


@probe(
    "tools.capability-declared",
    MUST,
    spec=_CAPABILITIES,
    stage=Stage.UNUSUAL,
    answers=Answers(
        ("tools", "capability", "declare"), unless="sampling|elicitation|task", names="tools"
    ),
    fix=Fix(
        'Add "tools": {} to the server\'s capabilities.',
        why="A client may list tools only when they are declared.",
    ),
)
async def capability_declared(server: Connection) -> Finding:
    """A server that has tools declares the tools capability."""
    return await capability_is_declared(server, "tools")


@probe(
    "tools.list-result",
    MUST,
    spec=_CAPABILITIES,
    capability=_TOOLS,
    quick=True,
    answers=Answers(
        ("tools", "discover|list|enumerate"),
        unless="changed|cache|page|cursor|order",
        names="tools/list|inputSchema",
    ),
    members=("tools",),
    fix=Fix(
        "Answer tools/list with a tools array, and give each tool a name and an inputSchema "
        'object. For a tool without arguments, use {"type": "object"}.',
        why="A client that cannot read the list offers none of the tools.",
        if_broken="Mend the error that is quoted here. One tool whose schema cannot be "
        "written as JSON Schema is enough to fail the whole list.",
    ),
)
async def tools_list_result(server: Connection) -> Finding:
    """Every page of `tools/list` has a tools array whose entries have a name and an inputSchema."""
    listing = await server.once(listed_tools)
    checks = [
        Check(
            page,
            member_problem(tool, "name", str) or member_problem(tool, "inputSchema", dict),
            dig(tool, "name"),
        )
        for tool, page in listing.entries()
    ]
    return await list_result(server, listing, "tool", checks)


@probe(
    "tools.input-schema-object",
    MUST,
    spec="schema#tool",
    capability=_TOOLS,
    answers=Answers(
        ("inputSchema", "root|type|no parameters|no arguments|null"),
        unless="dialect|x-mcp-header",
        says="object",
        never="null|array|omit",
    ),
    members=("inputSchema",),
    fix=Fix(
        'Add "type": "object" at the root of the schema.',
        why="Arguments are always an object, and a client may reject a list with any other schema.",
    ),
)
async def input_schema_object(server: Connection) -> Finding:
    """Every inputSchema has "type": "object" at its root."""
    return tally("tool", await _rooted_in_object(server, "inputSchema"))


@probe(
    "tools.output-schema-object",
    MUST,
    spec="schema#tool",
    since="2025-06-18",
    until="2025-11-25",
    capability=_TOOLS,
    answers=Answers(
        ("outputSchema|structuredContent", "root|array|JSON value|type"),
        says="object",
        never="any JSON|array",
    ),
    members=("outputSchema",),
    fix=Fix(
        'Wrap the output in an object, such as {"result": ...}, and put "type": "object" at '
        "the root of outputSchema.",
        why="Before 2026-07-28 a client may reject a list with any other output schema.",
    ),
)
async def output_schema_object(server: Connection) -> Finding:
    """An outputSchema has "type": "object" at its root."""
    return tally("tool with an outputSchema", await _rooted_in_object(server, "outputSchema"))


@probe(
    "tools.output-schema-any-root",
    MAY,
    spec="server/tools#output-schema",
    since="2026-07-28",
    capability=_TOOLS,
    answers=Answers(
        ("outputSchema|structuredContent", "root|array|JSON value|type"),
        says="any|array",
        never="only object|must be object",
    ),
)
async def output_schema_any_root(server: Connection) -> Finding:
    """A tool has an outputSchema for something other than an object."""
    checks = await _rooted_in_object(server, "outputSchema")
    if not checks:
        raise Untestable("no tool has an outputSchema")
    if others := [item for item in checks if item.problem]:
        return supported(
            f"{len(others)} of {len(checks)} describe something else", others[0].exchange
        )
    return absent("every outputSchema describes an object")


@probe(
    "tools.schemas-valid",
    MUST,
    spec="basic/index#schema-validation",
    since="2025-11-25",
    capability=_TOOLS,
    answers=Answers(
        ("schema", "dialect|$schema|draft"),
        says="2020-12",
        never="draft-07|draft-04|2019-09|OpenAPI",
    ),
    members=("inputSchema",),
    fix=Fix(
        "Correct the keyword that the finding names. If the schema is written for an older "
        "draft, name that draft in $schema.",
        why="A client that cannot compile a schema cannot use the tool.",
    ),
)
async def schemas_valid(server: Connection) -> Finding:
    """Every inputSchema and outputSchema is valid in the dialect that it names, or else in JSON
    Schema 2020-12."""
    checks = []
    for tool, page in await _tools(server):
        for member in ("inputSchema", "outputSchema"):
            if isinstance(tool.get(member), dict):
                with suppress(Unjudgeable):
                    name, problem = tool.get("name"), metaschema_problem(tool[member])
                    quote = located(tool, problem.under(member), str(name)) if problem else None
                    checks.append(Check(page, quote and f"{member}: {problem}", name, quote))
    return tally("schema in a known dialect", checks)


async def _names(server: Connection) -> list[tuple[str, Exchange]]:
    return [
        (tool["name"], page)
        for tool, page in await _tools(server)
        if isinstance(tool.get("name"), str)
    ]


@probe(
    "tools.name-format",
    SHOULD,
    spec=_NAMES,
    since="2025-11-25",
    capability=_TOOLS,
    answers=Answers(
        ("tool name|tool names", "characters|length|valid|format|allowed"),
        says="128|underscore|hyphen|dot",
        never="64|spaces|256",
    ),
    fix=Fix(
        "Rename the tool with only ASCII letters, digits, _, - and ., in at most 128 "
        "characters. Put the readable name in title.",
        why="The name is passed on to model APIs that restrict its characters.",
    ),
)
async def name_format(server: Connection) -> Finding:
    """A tool's name is 1 to 128 ASCII letters, digits, underscores, hyphens and dots."""
    form = re.compile(r"[\w.-]{1,128}", re.ASCII)
    return tally(
        "name",
        [check(p, form.fullmatch(n), "it is not of that form", n) for n, p in await _names(server)],
    )


@probe(
    "tools.name-unique",
    SHOULD,
    spec=_NAMES,
    capability=_TOOLS,
    answers=Answers(
        ("two tools|tool names|tool name", "same name|unique|duplicate"),
        unless="two servers|aggregate",
        says="unique|within server",
        never="globally",
    ),
    fix=Fix(
        "Rename or remove one of the tools that share a name.",
        why="A call names only the tool, so one of them can never be reached.",
    ),
)
async def name_unique(server: Connection) -> Finding:
    """No two tools have the same name."""
    names = await _names(server)
    uses = Counter(name for name, _ in names)
    return tally(
        "name", [check(page, uses[n] == 1, "it is listed more than once", n) for n, page in names]
    )
