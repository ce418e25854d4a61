"""Names, descriptions and schemas that hosts change or drop."""

import re
from collections import Counter
from collections.abc import Iterator

from mcpprobe.probes.interop.kit import hurts, interop_probe, tool_probe
from mcpprobe.probes.kit.connection import Connection
from mcpprobe.probes.kit.finding import Check, Finding
from mcpprobe.probes.kit.registry import Fix
from mcpprobe.probes.steps.listing import listed_tools
from mcpprobe.spec.schemas.dialects import walk
from mcpprobe.spec.schemas.problem import Path
from mcpprobe.spec.schemas.tool_schemas import dangling_references
from mcpprobe.wire.quoting import quoted
from mcpprobe.wire.values import Object, as_object, dig, encode

Places = Iterator[tuple[Path, str]]

_NOT_PORTABLE = re.compile(r"[^A-Za-z0-9_-]")
_PARAMETER = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_CONSTRAINTS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "pattern", "format", "default"),
)
_LONGEST_NAME = 63 - len("mcp_x_")  # Gemini CLI's limit, less its shortest prefix
_ROOMY_NAME = 64 - 18  # VS Code's limit, less its longest prefix
_LONGEST_DESCRIPTION = 4096
_LARGEST_SCHEMA = 5000


def _text(tool: Object, member: str) -> str:
    return tool[member] if isinstance(tool.get(member), str) else ""


@tool_probe(
    "interop.parameter-names",
    "a parameter's name has other characters, or is too long",
    predicts="dropped",
    fix=Fix(
        "Rename the parameter, as filter_name for filter[name], and translate it in your handler.",
        why="A host may leave out a tool whose parameter its model service would refuse.",
    ),
)
def parameter_names(tool: Object) -> Places:
    """A parameter's name is 1 to 64 ASCII letters, digits, underscores, hyphens and dots."""
    for name in as_object(dig(tool, "inputSchema", "properties")):
        if not _PARAMETER.fullmatch(name):
            yield (
                ("inputSchema", "properties", name),
                'is not 1 to 64 letters, digits, "_", "-" or "."',
            )


@tool_probe(
    "interop.array-items",
    "an array has no items",
    predicts="items",
    fix=Fix(
        'Give the array an "items" schema. For any value, use "items": {}.',
        why="Some model services refuse such a schema, so hosts guess a type or refuse the list.",
    ),
)
def array_items(tool: Object) -> Places:
    """Every array in an inputSchema says what its items are."""
    for path, schema in walk(tool.get("inputSchema"), ("inputSchema",)):
        types = schema.get("type")
        is_array = types == "array" or (isinstance(types, list) and "array" in types)
        if is_array and not {"items", "prefixItems"} & schema.keys():
            yield path, 'is an array with no "items"'


@tool_probe(
    "interop.root-combinators",
    "its inputSchema has anyOf, oneOf, allOf or not at the root",
    predicts="anyOf oneOf allOf not",
    fix=Fix(
        "List every parameter under properties, say in the description which go together, and "
        "check that in your handler.",
        why="A host may remove the keyword, and its model then never sees the rule.",
    ),
)
def root_combinators(tool: Object) -> Places:
    """No inputSchema has anyOf, oneOf, allOf or not at its root."""
    for keyword in ("anyOf", "oneOf", "allOf", "not"):
        if keyword in as_object(tool.get("inputSchema")):
            yield ("inputSchema", keyword), "is at the root"


@tool_probe(
    "interop.constraints-described",
    "a parameter has a constraint and no description",
    predicts=" ".join(_CONSTRAINTS),
    fix=Fix(
        "Give the parameter a description that states its range, format or default.",
        why="A host may remove these keywords, and the description is then all its model sees.",
    ),
)
def constraints_described(tool: Object) -> Places:
    """A parameter with a bound, a pattern, a format or a default also has a description."""
    for name, schema in as_object(dig(tool, "inputSchema", "properties")).items():
        # The bounds of an exact integer and a null default are what schema libraries write unasked.
        own = {
            keyword: value
            for keyword in _CONSTRAINTS
            if (value := dig(schema, keyword)) not in (None, 2**53 - 1, 1 - 2**53)
        }
        if own and not dig(schema, "description"):
            yield ("inputSchema", "properties", name), f"has only {quoted(own)}"


@tool_probe(
    "interop.open-parameters",
    "it takes parameters that it does not name",
    predicts="additionalProperties",
    fix=Fix(
        "Name every parameter, or take the free-form ones inside one parameter that is an object.",
        why="A host may close the schema, and its model is then told that there are no others.",
    ),
)
def open_parameters(tool: Object) -> Places:
    """No inputSchema asks for more parameters with additionalProperties at its root."""
    if (others := dig(tool, "inputSchema", "additionalProperties")) not in (None, False):
        yield ("inputSchema", "additionalProperties"), f"is {quoted(others)}"


@tool_probe(
    "interop.schema-size",
    f"its inputSchema has more than {_LARGEST_SCHEMA:,} bytes",
    predicts="description",
    fix=Fix(
        "Split the tool, or shorten the descriptions inside its schema.",
        why="A host may shrink a large schema by leaving out its descriptions and inner levels.",
    ),
)
def schema_size(tool: Object) -> Places:
    """No inputSchema has more than 5,000 bytes."""
    if (size := len(encode(tool.get("inputSchema")))) > _LARGEST_SCHEMA:
        yield ("inputSchema",), f"has {size:,} bytes"


_INLINE = (
    "Put the definition under $defs in that same schema, or write it in place. A $ref is resolved "
    "from the root of the one schema, not from the document that it was copied out of."
)


def _dangling(tool: Object, member: str) -> Places:
    for path, reference in dangling_references(tool.get(member)):
        yield (member, *path, "$ref"), f"is {quoted(reference)}, which points to nothing"


@tool_probe(
    "interop.input-schema-refs",
    "a $ref in its inputSchema points to nothing",
    fix=Fix(_INLINE, why="Neither a client nor its model can tell what the parameter takes."),
)
def input_schema_refs(tool: Object) -> Places:
    """Every $ref in an inputSchema points to something in that schema."""
    return _dangling(tool, "inputSchema")


@tool_probe(
    "interop.output-schema-refs",
    "a $ref in its outputSchema points to nothing",
    since="2025-06-18",
    fix=Fix(_INLINE, why="A client compiles the schema to check results, some as they list tools."),
)
def output_schema_refs(tool: Object) -> Places:
    """Every $ref in an outputSchema points to something in that schema."""
    return _dangling(tool, "outputSchema")


@tool_probe(
    "interop.description-length",
    f"its description has more than {_LONGEST_DESCRIPTION:,} characters",
    predicts="description-cut",
    fix=Fix(
        "Shorten the description, and put what matters most at its start.",
        why="A host may cut a long description, and its model never sees the end.",
    ),
)
def description_length(tool: Object) -> Places:
    """No tool's description has more than 4,096 characters."""
    if (length := len(_text(tool, "description"))) > _LONGEST_DESCRIPTION:
        yield ("description",), f"has {length:,} characters"


@tool_probe(
    "interop.tool-name-characters",
    "its name has a dot or another character that hosts replace",
    predicts="character-replaced",
    fix=Fix(
        "Use underscores in the tool's name.",
        why="The model gets another name than the one in your descriptions and prompts.",
    ),
)
def tool_name_characters(tool: Object) -> Places:
    """A tool's name has only ASCII letters, digits, underscores and hyphens."""
    if found := _NOT_PORTABLE.search(_text(tool, "name")):
        yield ("name",), f"has {quoted(found[0])}"


@tool_probe(
    "interop.tool-name-hyphens",
    "its name has a hyphen",
    predicts="hyphen-replaced",
    fix=Fix(
        "Use underscores in a new tool's name. For one that is in use, do not count on the model "
        "knowing it by the name with hyphens.",
        why="A host may replace hyphens, so that the model gets another name than the one in your "
        "descriptions and prompts.",
    ),
)
def tool_name_hyphens(tool: Object) -> Places:
    """A tool's name has no hyphen."""
    if "-" in _text(tool, "name"):
        yield ("name",), 'has "-"'


_SHORTEN = Fix(
    f"Shorten the name to {_ROOMY_NAME} characters.",
    why="A host puts the server's name in front of the tool's, and cuts what is then too long.",
)


@tool_probe(
    "interop.tool-name-length",
    f"its name has more than {_LONGEST_NAME} characters",
    predicts="shortened",
    cause="name-length",
    fix=_SHORTEN,
)
def tool_name_length(tool: Object) -> Places:
    """No tool's name has more than 57 characters, which is too long under any prefix."""
    if (length := len(_text(tool, "name"))) > _LONGEST_NAME:
        yield ("name",), f"has {length} characters"


@tool_probe(
    "interop.tool-name-prefix-room",
    f"its name has more than {_ROOMY_NAME} characters",
    predicts="shortened",
    cause="name-length",
    fix=_SHORTEN,
)
def tool_name_prefix_room(tool: Object) -> Places:
    """No tool's name has more than 46 characters, which leaves room for a host's longest prefix."""
    if (length := len(_text(tool, "name"))) > _ROOMY_NAME:
        yield ("name",), f"has {length} characters"


@interop_probe(
    "interop.tool-names-distinct",
    capability="tools",
    fix=Fix(
        "Rename one of the tools, so that their names differ in more than punctuation.",
        why="A host that replaces dots and other characters ends up with two tools of one name.",
    ),
)
async def tool_names_distinct(server: Connection) -> Finding:
    """Different tool names stay different when dots and the like become underscores or hyphens."""
    listed = (await server.once(listed_tools)).objects()
    pages = {_text(tool, "name"): page for tool, page in listed}
    shared: dict[str, str] = {}
    for mark in "-_":
        offered = {name: _NOT_PORTABLE.sub(mark, name) for name in pages}
        uses = Counter(offered.values())
        shared |= {name: new for name, new in offered.items() if uses[new] > 1}
    checks = (
        Check(page, "it becomes the same as another", name, f"{name} becomes {shared[name]}")
        if name in shared
        else Check(page, None)
        for name, page in pages.items()
    )
    return hurts("name", checks)


@interop_probe(
    "interop.tools-on-one-page",
    capability="tools",
    fixture="apps",
    fix=Fix(
        "Return every tool in the first reply to tools/list, with no nextCursor.",
        why="A host may never ask for the second page.",
    ),
)
async def tools_on_one_page(server: Connection) -> Finding:
    """The first page of `tools/list` has every tool."""
    listing, checks = await server.once(listed_tools), []
    for tool, page in listing.objects():
        problem = None if page is listing.pages[0] else "it is not on the first page"
        checks.append(Check(page, problem, tool.get("name")))
    return hurts("tool", checks)
