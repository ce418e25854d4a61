"""Sampling, in either era."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.probes.kit.expect import first_problem
from mcpprobe.probes.kit.finding import Check, check
from mcpprobe.probes.kit.registry import MUST, SHOULD, Fix, Where, rule
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.steps.calls import (
    CALLS,
    Called,
    capable_calls,
    for_each,
    fully_capable,
    send_with_input,
)
from mcpprobe.session.answers import SAMPLE
from mcpprobe.spec.schemas.messages import message_problems
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.quoting import error_words
from mcpprobe.wire.values import as_list, dig

_PAGE = "client/sampling"


def _samples(called: Called) -> bool:
    """The tool asked for a completion, or failed and spoke of sampling."""
    if SAMPLE in called.asked:
        return True
    return not called.succeeded and "sampling" in error_words(called.last).lower()


@step(Stage.SEPARATE)
async def sampled_with_tools(server: Connection) -> None:
    """Each tool that samples, once more for a client that takes tools. It never asks for one."""
    tools = [called.tool for called in await server.once(capable_calls) if _samples(called)]
    await for_each(tools, lambda tool: send_with_input(fully_capable(server), tool.request()))


_WITH_TOOLS = Where(since="2025-11-25", needs="call", after=[*CALLS, sampled_with_tools])


@rule(
    "sampling.request-shape",
    MUST,
    spec=f"{_PAGE}#creating-messages",
    needs="call",
    of="sampling request",
    after=CALLS,
    tap="any-traffic",
    answers=Answers(
        ("sampling|sampling/createMessage", "required|role|roles"),
        unless="result|tool|capability",
        names="messages|maxTokens",
        says="user|assistant",
        never="system role",
    ),
    members=("messages", "maxTokens"),
    fix=Fix(
        'Give a sampling request maxTokens, and messages whose role is "user" or "assistant" '
        "and whose content is a typed block. Put instructions in systemPrompt.",
        why="A client that validates the request refuses it, and the tool gets no completion.",
    ),
)
def request_shape(traffic: Traffic) -> Iterator[Check]:
    """A sampling request has maxTokens, and messages of the user or the assistant with
    well-formed content."""
    for _, params, exchange in traffic.asked(SAMPLE):
        problems = map(str, message_problems(traffic.revision, SAMPLE, params))
        yield Check(exchange, first_problem(*problems))


@rule(
    "sampling.tools-declared-only",
    MUST,
    spec=f"{_PAGE}#tools-in-sampling",
    since="2025-11-25",
    needs="call",
    of="sampling request",
    after=CALLS,
    tap="whole-session",
    answers=Answers(("sampling", "tools", "declare|capability"), names="sampling.tools"),
    fix=Fix(
        "Leave tools and toolChoice out of a sampling request unless the client declared "
        "sampling.tools.",
        why="Other clients cannot offer tools to their model.",
    ),
)
def sampling_tools(traffic: Traffic) -> Iterator[Check]:
    """A sampling request offers tools only to a client that declared sampling.tools."""
    for _, params, exchange in traffic.asked(SAMPLE):
        offers = dig(params, "tools") or dig(params, "toolChoice")
        allowed = dig(exchange.declared, "sampling", "tools") is not None
        yield check(exchange, allowed or not offers, "it offers tools")


@rule(
    "sampling.context-declared-only",
    SHOULD,
    spec=f"{_PAGE}#capabilities",
    since="2025-11-25",
    needs="call",
    of="sampling request",
    after=CALLS,
    tap="whole-session",
    answers=Answers("includeContext", names="sampling.context", says="deprecated|none|omit"),
    members=("includeContext",),
    fix=Fix(
        "Leave includeContext out, and put the context that the model needs in messages.",
        why="A client that did not declare sampling.context adds none, and may refuse the request.",
    ),
)
def context_declared_only(traffic: Traffic) -> Iterator[Check]:
    """includeContext is "thisServer" or "allServers" only for a client that declared
    sampling.context."""
    for _, params, exchange in traffic.asked(SAMPLE):
        wants = dig(params, "includeContext") in ("thisServer", "allServers")
        allowed = dig(exchange.declared, "sampling", "context") is not None
        yield check(exchange, allowed or not wants, "it asks for context")


def _conversations(traffic: Traffic) -> Iterator[tuple[list[Any], Exchange]]:
    return ((as_list(dig(params, "messages")), e) for _, params, e in traffic.asked(SAMPLE))


def _blocks(message: Any) -> list[Any]:
    content = dig(message, "content")
    return content if isinstance(content, list) else [content]


def _ids(message: Any, kind: str, member: str) -> list[str]:
    return sorted(str(dig(b, member)) for b in _blocks(message) if dig(b, "type") == kind)


@rule(
    "sampling.tool-results-unmixed",
    MUST,
    spec=f"{_PAGE}#tool-result-messages",
    of="sampling message with a tool result",
    tap="any-traffic",
    answers=Answers(
        ("sampling", "tool_result|tool result", "mix|text|other content|same message"),
        says="only tool results|not allowed|invalid|separate message",
    ),
    fix=Fix(
        "Put nothing but tool_result blocks in the user message that answers a tool use. Send any "
        "text in a message after it.",
        why="Some model APIs have a role for tool results, which can hold nothing else.",
    ),
    **_WITH_TOOLS,
)
def tool_results_unmixed(traffic: Traffic) -> Iterator[Check]:
    """A sampling message that holds a tool result holds only tool results."""
    for messages, exchange in _conversations(traffic):
        for message in messages:
            if results := _ids(message, "tool_result", "toolUseId"):
                is_unmixed = len(results) == len(_blocks(message))
                yield check(exchange, is_unmixed, "it has other content too")


@rule(
    "sampling.tool-uses-answered",
    MUST,
    spec=f"{_PAGE}#tool-use-and-result-balance",
    of="sampling message with a tool use",
    tap="any-traffic",
    answers=Answers(
        ("sampling", "tool_use|tool use", "follow|next message|answer|match"),
        names="toolUseId|tool_result",
        says="each|every|matching",
    ),
    fix=Fix(
        "Follow each assistant message that uses tools with a user message that has one "
        "tool_result for each use, under its id in toolUseId. Mark a failed one with isError.",
        why="A model API refuses a conversation in which a tool use has no result.",
    ),
    **_WITH_TOOLS,
)
def tool_uses_answered(traffic: Traffic) -> Iterator[Check]:
    """In a sampling request, the message after an assistant's tool uses is the user's, with one
    result for each."""
    for messages, exchange in _conversations(traffic):
        for message, answer in zip_longest(messages, messages[1:]):
            if uses := _ids(message, "tool_use", "id"):
                results = _ids(answer, "tool_result", "toolUseId")
                answered = dig(answer, "role") == "user" and results == uses
                yield check(exchange, answered, "the next message is not one result for each use")
