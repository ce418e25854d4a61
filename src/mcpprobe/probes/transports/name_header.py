"""Mcp-Name, in which a call, a prompt or a read repeats what it names."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, step
from mcpprobe.probes.kit.finding import Finding, Untestable, combine, unknown
from mcpprobe.probes.kit.registry import MUST, Fix, probe
from mcpprobe.probes.server.tool_errors import ignores_tool_names
from mcpprobe.probes.steps.calls import call_to_spoil
from mcpprobe.probes.steps.content import prompts_got, required_arguments, served_reads
from mcpprobe.probes.steps.listing import entries_of, listed_prompts
from mcpprobe.probes.transports.headers import PAGE, VALIDATION, as_utf8, not_refused, refused
from mcpprobe.probes.transports.streamable_http import MODERN_HTTP
from mcpprobe.spec import names
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.replies import NoResponse, describe
from mcpprobe.wire.request import OMIT, Request, base64_value, header_value, made_up, missing_uri
from mcpprobe.wire.values import as_object, declares

_NEEDS_A_TOOL = "; to try a real one, add --call and --vary-arguments"


class Named(NamedTuple):
    """A request that names something in `member`. It is `real` if the server has that."""

    request: Request
    member: str
    real: bool

    @property
    def name(self) -> str:
        return str(as_object(self.request.params)[self.member])

    async def send(self, server: Connection, header: object) -> Exchange:
        headers = {names.NAME_HEADER: header}
        return await server.send(replace(self.request, headers=headers, provokes=True))

    async def refusal(self, server: Connection, header: object) -> Finding:
        """A made-up name may be refused for being unknown before its header is looked at."""
        reply = await self.send(server, header)
        if not self.real and reply.code != names.HEADER_MISMATCH:
            is_unknown = reply.code in (names.METHOD_NOT_FOUND, names.INVALID_PARAMS)
            if is_unknown or reply.is_tool_error or await self._fails_anyway(server, reply):
                reason = f"a made-up name got {describe(reply)}, which it may get anyway"
                return unknown(reason + _NEEDS_A_TOOL * (reply.method == "tools/call"), reply)
        return refused(reply)

    async def _fails_anyway(self, server: Connection, reply: Exchange) -> bool:
        return not reply.is_result and expect.alike(
            reply, await self.send(server, header_value(self.name))
        )


async def _made_up(server: Connection, suffix: str = "") -> dict[str, Named]:
    """By method, for each of the three that the server offers."""
    requests = []
    if declares(server.capabilities, "resources"):
        requests.append(Request("resources/read", {"uri": missing_uri() + suffix}))
    if declares(server.capabilities, "prompts"):
        requests.append(Request("prompts/get", {"name": made_up("prompt") + suffix}))
    if declares(server.capabilities, "tools") and not await ignores_tool_names(server):
        requests.append(Request("tools/call", {"name": made_up("tool") + suffix, "arguments": {}}))
    return {str(request.method): _named(request, real=False) for request in requests}


def _named(request: Request, real: bool = True) -> Named:
    return Named(request, "uri" if request.method == "resources/read" else "name", real)


@step()
async def subjects(server: Connection) -> dict[str, Named]:
    """By method, something real where there is any that may be asked for."""
    served: list[Exchange] = []
    with suppress(Untestable):
        served += await served_reads(server)
    with suppress(Untestable):
        served += await server.once(prompts_got)
    real = [reply.request for reply in served if reply.is_result]
    real += filter(None, [await call_to_spoil(server)])
    return await _made_up(server) | {str(r.method): _named(r) for r in reversed(real)}


def _over_methods(parts: dict[str, Finding]) -> Finding:
    """The rule binds each method, so one that stays in doubt keeps the others from passing."""
    if not parts:
        raise Untestable("the server offers no tool, prompt or resource that may be named")
    finding = combine(parts)
    for method, part in parts.items():
        if not part.status.is_verdict and not finding.violates:
            return replace(part, reason=f"{method}: {part.reason}")
    return finding


def _name_probe(
    id_: str,
    fault: str,
    header: Callable[[str], object],
    answers: Answers,
    fix: Fix,
    recase: bool = False,
) -> None:
    claim = f"A call, prompt or read {fault} gets HTTP 400 with error -32020."
    where = MODERN_HTTP | {"claim": claim}

    @probe(id_, MUST, spec=VALIDATION, answers=answers, fix=fix, version=2, **where)
    async def name_is_checked(server: Connection) -> Finding:
        named = await server.once(subjects)
        parts = {
            m: await subject.refusal(server, header(subject.name)) for m, subject in named.items()
        }
        cased = [s for s in named.values() if recase and s.real and s.name.swapcase() != s.name]
        for subject in cased[-1:]:
            recased = header_value(subject.name.swapcase())
            parts["in another case"] = await subject.refusal(server, recased)
        return _over_methods(parts)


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
    "whose Mcp-Name differs from its body, if only in case,",
    lambda name: header_value(f"{name}-mcpprobe-other"),
    recase=True,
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
    version=2,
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
    parts = {}
    for method, subject in (await _made_up(server, "-世界")).items():
        finding = not_refused(await subject.send(server, base64_value(subject.name)))
        if finding.status.passed:
            control = await subject.send(server, base64_value(f"{subject.name}-other"))
            if control.code != names.HEADER_MISMATCH:
                continue
        parts[method] = finding
    if not parts:
        raise Untestable("the server does not compare Mcp-Name with a made-up name at all")
    return combine(parts)


@probe(
    "headers.invalid-characters",
    MUST,
    version=2,
    spec=VALIDATION,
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
    named = await _made_up(server, "-é")
    for prompt in await entries_of(server, listed_prompts):
        name = str(prompt.get("name"))
        in_latin1 = (
            name.isprintable() and name == name.strip() and "\x7f" < max(name, default="") <= "\xff"
        )
        if in_latin1 and not required_arguments(prompt):
            named["prompts/get"] = _named(Request("prompts/get", {"name": name}))
    try:
        parts = {method: await each.refusal(server, each.name) for method, each in named.items()}
        # The server sees a mismatch in whichever of the two encodings it does not read.
        for method, each in sorted(named.items(), key=lambda pair: not pair[1].real)[:1]:
            parts[f"{method} in UTF-8"] = await each.refusal(server, as_utf8(each.name))
        return _over_methods(parts)
    except NoResponse as lost:
        if lost.kind is not Failure.CLOSED:
            raise
        return unknown("the connection was dropped, as a front end may do on such a byte")
