"""What came of each call that the user named."""

from contextlib import suppress
from difflib import get_close_matches
from typing import NamedTuple

from mcpprobe.probes.kit.connection import Connection
from mcpprobe.probes.kit.expect import first_problem
from mcpprobe.probes.server.blocks import binary_problem, uri_problem
from mcpprobe.probes.steps.calls import Called, Tool, allowed_tools, every_call
from mcpprobe.probes.steps.listing import entries_of, listed_tools
from mcpprobe.spec import names
from mcpprobe.spec.schemas.messages import result_problems
from mcpprobe.spec.schemas.problem import Problem, Unjudgeable
from mcpprobe.spec.schemas.tool_schemas import instance_problems
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.quoting import error_words, located, text_of
from mcpprobe.wire.replies import NoResponse, describe
from mcpprobe.wire.values import as_list, dig

# A tool is called as several kinds of client. The first of these that it gave any of them stands.
_OUTCOMES = ("invalid-result", "ok", "tool-error", "protocol-error", "no-answer")
# The call was refused for want of something that a client has to bring.
_ASKS_FOR_MORE = (names.MISSING_CAPABILITY, names.URL_ELICITATION_REQUIRED)


class NamedCall(NamedTuple):
    tool: str
    outcome: str
    quote: str  # the server's words, or the place at fault
    exchange: Exchange
    seconds: float | None = None
    is_servers_fault: bool = False  # its arguments were valid, and it only got protocol errors
    asks_client: bool = False


def _shape_problems(revision: str, called: Called) -> list[Problem]:
    problems = result_problems(revision, "tools/call", called.result)
    return [problem for problem in problems if problem.path[:1] in ((), ("content",), ("isError",))]


def shape_problem(revision: str, called: Called) -> str | None:
    blocks = as_list(dig(called.result, "content"))
    in_values = (*map(binary_problem, blocks), *map(uri_problem, blocks))
    return first_problem(*map(str, _shape_problems(revision, called)), *in_values)


async def outcomes(server: Connection) -> list[NamedCall]:
    tools = (await server.once(allowed_tools))[: len(server.traits.calls)]
    lost, calls = None, []
    try:
        calls = await every_call(server)
    except NoResponse as error:
        if error.gated:
            raise
        lost = error
    listed = [str(tool.get("name")) for tool in await entries_of(server, listed_tools)]
    named = []
    for tool in tools:
        own = [called for called in calls if called.tool is tool]
        if own:
            named.append(_named(server.revision, tool, own, listed))
        else:
            named.append(_unanswered(server, tool, lost))
    return named


def _unanswered(server: Connection, tool: Tool, lost: NoResponse | None) -> NamedCall:
    sent = (e for e in server.used if e.request.runs_tool and (e.failure or e.busy))
    if own := next((e for e in sent if dig(e.request.params, "name") == tool.name), None):
        return NamedCall(tool.name, "no-answer", describe(own), own, own.elapsed)
    exchange = (lost and lost.exchange) or server.opening
    return NamedCall(tool.name, "no-answer", lost.cause if lost else "", exchange)


def _named(revision: str, tool: Tool, calls: list[Called], listed: list[str]) -> NamedCall:
    judged = [(*outcome_of(revision, called), called) for called in reversed(calls)]
    outcome, quote, called = min(judged, key=lambda each: _OUTCOMES.index(each[0]))
    misfit = _misfit(tool.definition.get("inputSchema"), tool.arguments)
    if outcome != "ok" and listed and not tool.definition:
        outcome, quote = "not-listed", with_suggestion(quote, tool.name, listed)
    elif outcome != "ok" and misfit:
        quote += f" ({located(tool.arguments, misfit, 'the arguments do not fit its inputSchema')})"
    is_excused = misfit or needs_more(called)
    is_servers_fault = outcome == "protocol-error" and bool(tool.definition) and not is_excused
    asks_client = any(called.asks_client for called in calls)
    return NamedCall(
        tool.name, outcome, quote, called.last, called.seconds, is_servers_fault, asks_client
    )


def with_suggestion(words: str, name: str, listed: list[str]) -> str:
    close = get_close_matches(name, listed, n=1)
    return f"{words} (did you mean {close[0]}?)" if close else words


def needs_more(called: Called) -> bool:
    """Whether the call may have failed for want of something that a client has to bring."""
    only_as_task = dig(called.tool.definition, "execution", "taskSupport") == "required"
    # Without --answer, mcpprobe declines what a tool asks for, and the tool may fail over that.
    has_asked = called.asks_client or len(called.rounds) > 1
    return only_as_task or has_asked or called.last.code in _ASKS_FOR_MORE or bool(called.polls)


def outcome_of(revision: str, called: Called) -> tuple[str, str]:
    last, result = called.last, called.result
    if result is None:
        if error := dig(last.result, "error") if called.polls else None:
            return "protocol-error", f"its task failed: {dig(error, 'message')}"
        if last.is_error or (last.http_error and not last.from_gateway):
            return "protocol-error", f"{describe(last)}: {error_words(last)}"
        return "no-answer", "it did not finish" if last.is_result else describe(last)
    if problems := _shape_problems(revision, called):
        return "invalid-result", located(result, problems[0], "the result")
    if problem := shape_problem(revision, called):
        return "invalid-result", problem
    if not called.succeeded:
        return "tool-error", text_of(result)
    if (
        isinstance(schema := called.tool.definition.get("outputSchema"), dict)
        and revision >= "2025-06-18"
    ):
        if "structuredContent" not in result:
            return "invalid-result", "it has an outputSchema, and gave no structuredContent"
        if misfit := _misfit(schema, result["structuredContent"]):
            return "invalid-result", located(
                result, misfit.under("structuredContent"), "the result"
            )
    return "ok", ""


def _misfit(schema: object, value: object) -> Problem | None:
    with suppress(Unjudgeable):
        return next(iter(instance_problems(schema, value)), None) if schema else None
    return None
