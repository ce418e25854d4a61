"""Calls and results that are valid, and that clients refuse or show only in part."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from mcpprobe.probes.interop.kit import hurts, interop_probe, result_probe
from mcpprobe.probes.kit.connection import Connection, Stage
from mcpprobe.probes.kit.expect import inconclusive
from mcpprobe.probes.kit.finding import Check, Finding, Untestable
from mcpprobe.probes.kit.registry import Fix
from mcpprobe.probes.steps.calls import CALLED, Called, capable_calls, plain_calls
from mcpprobe.probes.steps.listing import listed_tools, walk
from mcpprobe.spec.schemas.tool_schemas import format_problems
from mcpprobe.wire.quoting import located, quoted
from mcpprobe.wire.values import Object, as_list, as_object, dig, kind_of, same

_LONGEST_RESULT = 10_000


def _blocks(result: Object) -> list[Object]:
    return [as_object(block) for block in as_list(result.get("content"))]


def _texts(result: Object) -> list[str]:
    return [block["text"] for block in _blocks(result) if isinstance(block.get("text"), str)]


@result_probe(
    "interop.output-formats",
    "a value lacks the format that the outputSchema names",
    predicts="invalid-result",
    structured=True,
    since="2025-06-18",
    fix=Fix(
        "Return the value in the format that the outputSchema names, or take that format out. A "
        "date-time needs its zone, as in 2026-01-31T09:00:00Z.",
        why="JSON Schema only notes a format, but some clients enforce it and fail the call.",
    ),
)
def output_formats(tool: Object, result: Object) -> Iterator[str]:
    """Each value in structuredContent has the format that the outputSchema names for it."""
    if (schema := tool.get("outputSchema")) and "structuredContent" in result:
        for problem in format_problems(schema, result["structuredContent"]):
            yield located(result, problem.under("structuredContent"), "").removeprefix(": ")


def _repeats(text: str, structure: Any) -> bool:
    """Whether the text is the structure, or one value of it."""
    values, parsed = [structure], text
    with suppress(ValueError, RecursionError):
        parsed = json.loads(text)
    for value in values:  # it grows as it is read
        if same(value, text) or same(value, parsed):
            return True
        values += value.values() if isinstance(value, dict) else as_list(value)
    return False


@result_probe(
    "interop.text-in-structure",
    "its text is not in the structure",
    predicts="text structured",
    structured=True,
    since="2025-06-18",
    fix=Fix(
        "Put all that the model needs into structuredContent, and repeat that as the text.",
        why="Given both, some hosts show their model only the structure, and others only the text.",
    ),
)
def text_in_structure(_tool: Object, result: Object) -> Iterator[str]:
    """Beside structuredContent, a result's text says nothing that the structure does not."""
    for text in _texts(result) if "structuredContent" in result else ():
        if not _repeats(text, result["structuredContent"]):
            yield f"only the text says {quoted(text)}"


@result_probe(
    "interop.result-length",
    f"its text has more than {_LONGEST_RESULT:,} characters",
    predicts="cut not-shown",
    fix=Fix(
        "Return less, and give the tool a parameter that pages or filters.",
        why="A host may cut a long result, or put it in a file and tell its model only the path.",
    ),
)
def result_length(_tool: Object, result: Object) -> Iterator[str]:
    """No result has more than 10,000 characters of text."""
    embedded = (dig(block, "resource", "text") for block in _blocks(result))
    texts = [*_texts(result), *(text for text in embedded if isinstance(text, str))]
    if (length := sum(map(len, texts))) > _LONGEST_RESULT:
        yield f"the result has {length:,} characters"


@result_probe(
    "interop.json-text-is-object",
    "its text is JSON, and no object",
    predicts="invalid-result",
    until="2025-11-25",
    fix=Fix(
        'Wrap the value in an object, as in {"items": [...]}, or add structuredContent.',
        why="Where structuredContent is missing, a host may put the first text there if that is "
        "JSON, and then refuse it for being no object.",
    ),
)
def json_text_is_object(_tool: Object, result: Object) -> Iterator[str]:
    """Without structuredContent, a result's first text is not a JSON array, number or the like."""
    text = dig(next(iter(_blocks(result)), {}), "text")
    if isinstance(text, str) and result.get("structuredContent") is None:
        with suppress(ValueError, RecursionError):
            # NaN is no JSON, and `int` refuses it.
            if not isinstance(value := json.loads(text, parse_constant=int), dict):
                yield f"the text is {kind_of(value)} in JSON: {text}"


def _without_text(result: Object, kind: str) -> Iterator[str]:
    for block in _blocks(result) if not "".join(_texts(result)).strip() else ():
        if block.get("type") == kind:
            yield f"the result has {quoted(block.get('mimeType'))} and no text"


@result_probe(
    "interop.media-with-text",
    "it has a sound, and no text",
    predicts="audio",
    fix=Fix(
        "Add a text block that says what the sound holds.",
        why="A host passes on only the kinds of media that it knows its model to take.",
    ),
)
def media_with_text(_tool: Object, result: Object) -> Iterator[str]:
    """A result that has a sound also has text."""
    return _without_text(result, "audio")


@result_probe(
    "interop.image-with-text",
    "it has an image, and no text",
    predicts="image",
    fix=Fix(
        "Add a text block that says what the image shows.",
        why="Most hosts pass an image on, but not to a model that they think cannot see.",
    ),
)
def image_with_text(_tool: Object, result: Object) -> Iterator[str]:
    """A result that has an image also has text."""
    return _without_text(result, "image")


@result_probe(
    "interop.links-in-text",
    "it has a resource link whose URI is not in its text",
    predicts="link",
    since="2025-06-18",
    fix=Fix(
        "Repeat the link's URI in a text block.",
        why="A host may leave resource links out of what its model gets.",
    ),
)
def links_in_text(_tool: Object, result: Object) -> Iterator[str]:
    """The URI of each resource link in a result is also in its text."""
    words = " ".join(_texts(result))
    for block in _blocks(result):
        if block.get("type") == "resource_link" and str(block.get("uri")) not in words:
            yield f"only a link has {quoted(block.get('uri'))}"


def _elicits(called: Called) -> bool:
    embedded = (asked for each in called.rounds for asked in each.input_requests.values())
    methods = [*(dig(asked, "method") for asked in embedded), *(m.method for m in called.heard)]
    return "elicitation/create" in methods


@interop_probe(
    "interop.elicitation-optional",
    Stage.CAPABLE,
    since="2025-06-18",
    fixture="apps",
    fix=Fix(
        "When the client has not declared elicitation, take the answer from a parameter, or go on "
        "with a default.",
        why="Some hosts cannot ask their user, and there the tool can never be used.",
    ),
    needs="call",
    after=[plain_calls],
)
async def elicitation_optional(server: Connection) -> Finding:
    """A tool that asks the user also works for a client that cannot."""
    plain = {called.tool: called for called in await server.once(plain_calls)}
    checks = []
    for called in await server.once(capable_calls):
        without = plain.get(called.tool)
        if called.succeeded and without and not inconclusive(without.last):
            fails = _elicits(called) and not without.succeeded
            problem = "it fails for a client without elicitation" if fails else None
            checks.append(Check(without.last, problem, called.tool.name))
    return hurts("call", checks)


@interop_probe(
    "interop.tools-listed-up-front",
    Stage.SOLO,
    fix=Fix(
        "List every tool from the start. Let one that is not ready yet say so in its result.",
        why="A host may read the list once, and pass over notifications/tools/list_changed.",
    ),
    **CALLED | {"after": [plain_calls]},
)
async def tools_listed_up_front(server: Connection) -> Finding:
    """Calling the named tools adds no tool to the list."""
    before = await server.once(listed_tools)
    await server.once(plain_calls)
    after, known = await walk(server, "tools/list"), set(before.names())
    if before.refusal or after.refusal:
        raise Untestable("the list of tools could not be read before and after the calls")
    problem = "it is listed only after a call"
    checks = (
        Check(page, None if name in known else problem, name)
        for name, (_, page) in zip(after.names(), after.entries(), strict=True)
    )
    return hurts("tool", checks)
