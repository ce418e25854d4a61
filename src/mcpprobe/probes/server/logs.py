"""Log messages."""

from collections.abc import Iterator
from dataclasses import replace

from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.probes.kit.finding import Check, Finding, Untestable, check, supported, tally
from mcpprobe.probes.kit.registry import MUST, SHOULD, Fix, probe, rule
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.steps.calls import CALLS, capable_calls, chatty_calls
from mcpprobe.probes.steps.content import SURVEY
from mcpprobe.probes.steps.listening import LISTEN
from mcpprobe.probes.steps.opening import require_declaration, require_discovery
from mcpprobe.spec.names import INVALID_PARAMS, LOG_LEVEL, LOG_LEVELS
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.values import declares, encode

_PAGE = "server/utilities/logging"
_PER_REQUEST = f"{_PAGE}#per-request-log-level"
_LOGGING = "logging"
_LOG = "notifications/message"
_SHORTEST_KEY = 12


@step(Stage.SOLO)
async def logs_invited(server: Connection) -> None:
    if server.modern:
        await server.send(replace(server.noop_request, meta={LOG_LEVEL: "debug"}))
    elif declares(server.capabilities, "logging"):
        await server.listener()
        await server.request("logging/setLevel", {"level": "debug"}, provokes=True)
    await server.settle()


@rule(
    "logging.capability-declared",
    MUST,
    spec=f"{_PAGE}#capabilities",
    of="log message",
    after=[logs_invited, *CALLS],
    tap="any-traffic",
    answers=Answers(("log|logging", "capability"), names="logging"),
    fix=Fix(
        'Add "logging": {} to the server\'s capabilities, or stop sending notifications/message.',
        why="A client expects log messages only from a server that declares them.",
        python="In 1.x, register a handler with set_logging_level() on the low-level "
        "Server, which declares the capability. In 1.x and 2.x, logging to stderr "
        "in place of ctx.info() and its like also removes the fault.",
        typescript="In 1.x and 2.x, pass { capabilities: { logging: {} } } as the second "
        "argument of McpServer.",
    ),
)
def capability_declared(traffic: Traffic) -> Iterator[Check] | Finding:
    """A server that sends log messages declares the logging capability."""
    require_declaration(traffic.opening)
    if declares(traffic.capabilities, "logging"):
        return supported("capabilities.logging is declared", traffic.opening)
    return (Check(e, "capabilities.logging is missing") for _, e in traffic.notifications(_LOG))


@rule(
    "logging.message-shape",
    MUST,
    spec=f"{_PAGE}#log-message-notifications",
    capability=_LOGGING,
    of="log message",
    after=[logs_invited, *CALLS],
    tap="any-traffic",
    answers=Answers(
        ("log|logging", "levels|severity|syslog"),
        says="syslog|5424|eight",
        never="trace|fatal|verbose",
    ),
    members=("level", "data", "logger"),
    fix=Fix(
        "Give each log message a data member and one of these levels: debug, info, notice, "
        "warning, error, critical, alert, emergency.",
        why="A client may discard a message with another level, such as warn.",
    ),
)
def message_shape(traffic: Traffic) -> Iterator[Check]:
    """A log message has data, and one of the eight syslog levels."""
    for message, exchange in traffic.notifications(_LOG):
        known = message.params.get("level") in LOG_LEVELS
        problem = "data is missing" if known else "level is not one of the eight"
        yield check(exchange, known and "data" in message.params, problem)


@step(Stage.DISRUPTIVE)
async def level_set(server: Connection) -> Exchange:
    return await server.request("logging/setLevel", {"level": "info"}, provokes=True)


@probe(
    "logging.set-level",
    SHOULD,
    spec=f"{_PAGE}#setting-log-level",
    until="2025-11-25",
    capability=_LOGGING,
    stage=Stage.DISRUPTIVE,
    answers=Answers(
        ("log|logging", "set level|verbosity|choose level|change level"), names="logging/setLevel"
    ),
    fix=Fix(
        "Handle logging/setLevel and return {}, or stop declaring the logging capability.",
        why="A client may set the level as soon as it connects.",
        python="In 1.x, register a handler with set_logging_level() on the low-level Server.",
    ),
)
async def set_level(server: Connection) -> Finding:
    """`logging/setLevel` is answered with an empty result."""
    return expect.empty_result(await server.once(level_set))


@probe(
    "logging.set-level-invalid",
    SHOULD,
    version=2,
    spec=f"{_PAGE}#error-handling",
    until="2025-11-25",
    capability=_LOGGING,
    stage=Stage.DISRUPTIVE,
    answers=Answers(unknown="level", invalid="level", codes=(-32602,)),
    fix=Fix(
        "Answer logging/setLevel with error -32602 when level is not one of the eight.",
        why="A misspelt level otherwise goes unnoticed.",
    ),
)
async def set_level_invalid(server: Connection) -> Finding:
    """`logging/setLevel` with an unknown level gets error -32602."""
    reply = await server.request("logging/setLevel", {"level": "verbose"}, provokes=True)
    finding = expect.error(reply, INVALID_PARAMS)
    return expect.unless_refused_anyway(finding, await server.once(level_set))


@probe(
    "logging.invalid-meta-level",
    SHOULD,
    spec=f"{_PAGE}#error-handling",
    since="2026-07-28",
    capability=_LOGGING,
    answers=Answers(unknown="level", invalid="level", codes=(-32602,)),
    fix=Fix(
        "Answer error -32602 when io.modelcontextprotocol/logLevel in _meta is not one of the "
        "eight levels.",
        why="A misspelt level otherwise goes unnoticed.",
    ),
)
async def invalid_meta_level(server: Connection) -> Finding:
    """A request with an unknown log level in its `_meta` gets error -32602."""
    require_discovery(server)
    return expect.error(
        await server.send(replace(server.noop_request, meta={LOG_LEVEL: "verbose"})), INVALID_PARAMS
    )


@probe(
    "logging.level-threshold",
    SHOULD,
    spec=_PER_REQUEST,
    needs="call",
    stage=Stage.CAPABLE,
    after=CALLS,
    answers=Answers(
        ("log|logging|logLevel", "warning|error level|threshold|minimum|severity"),
        says="above|higher|more severe|at least",
        never="all levels|below|only warning",
    ),
    fix=Fix(
        "Compare each log message's level with the one that the client asked for, and drop "
        "those below it.",
        why="The level is the client's only control over how much it receives.",
    ),
)
async def level_threshold(server: Connection) -> Finding:
    """No log message is less severe than the level that the client asked for."""
    if not server.modern and not declares(server.capabilities, "logging"):
        raise Untestable("the server does not declare the logging capability")
    logging = {
        c.tool for c in await server.once(chatty_calls) if any(m.method == _LOG for m in c.heard)
    }
    checks = []
    for called in await server.once(capable_calls):
        if called.set_level and (doubt := expect.outage(called.set_level)):
            return doubt
        levels = [m.params.get("level") for m in called.heard if m.method == _LOG]
        if levels or called.tool in logging:
            quiet = not any(level in LOG_LEVELS[:-1] for level in levels)
            checks.append(check(called.first, quiet, "it logged below emergency", called.tool.name))
    return tally("call of a tool that logs", checks)


def _opted_in(exchange: Exchange) -> bool:
    return LOG_LEVEL in exchange.request.meta


@rule(
    "logging.opt-in-only",
    MUST,
    spec=_PER_REQUEST,
    since="2026-07-28",
    of="request without a log level",
    after=[*SURVEY, *CALLS],
    answers=Answers(
        "log|logging|notifications/message",
        missing="logLevel|log level",
        says="no log|nothing|none|not emit|not send|no notifications",
        never="default|info|all levels|previous",
    ),
    fix=Fix(
        "Send notifications/message only for a request that has "
        "io.modelcontextprotocol/logLevel in its _meta.",
        why="In 2026-07-28 a client asks for logs one request at a time.",
    ),
)
def opt_in_only(traffic: Traffic) -> Iterator[Check]:
    """A request without a log level in its `_meta` brings no log message."""
    requests = list(traffic.sent())
    for position, exchange in enumerate(requests):
        # On one shared stream, a late message may belong to a request just before this one.
        recent = requests[max(0, position - 2) : position] if exchange.status is None else []
        if not any(map(_opted_in, [exchange, *recent])) and exchange.method != LISTEN:
            logged = any(message.method == _LOG for message in exchange.messages)
            yield check(exchange, not logged, f"{exchange.method} brought one")


@probe(
    "logging.request-scoped",
    MUST,
    spec=_PER_REQUEST,
    since="2026-07-28",
    needs="call",
    stage=Stage.SOLO,
    after=CALLS,
    answers=Answers(
        ("log message|notifications/message", "stream|where|deliver"),
        says="response stream|own stream|request stream",
        never="subscriptions/listen|GET",
    ),
    fix=Fix(
        "Send each log message on the stream of the request that asked for logs, before its "
        "response.",
        why="The client stops listening for a request once it is answered.",
    ),
)
async def request_scoped(server: Connection) -> Finding:
    """A log message travels with the request that asked for it, before the response, and never on a
    subscription."""
    checks = []
    for called in await server.once(chatty_calls):
        in_time = [
            frame
            for exchange in called.rounds
            for frame in exchange.frames
            if exchange.response is None or frame.order < exchange.response.frame.order
        ]
        for message in (message for message in called.heard if message.method == _LOG):
            problem = "it came after the response, or on another stream"
            checks.append(check(called.first, message.frame in in_time, problem, called.tool.name))
    return tally("log message", checks)


@rule(
    "logging.no-secrets",
    MUST,
    spec=f"{_PAGE}#security",
    needs="token",
    of="log message",
    after=[logs_invited, *CALLS],
    answers=Answers(
        ("log|logging", "credential|secret|token|password"),
        says="redact|remove|never|not include|omit",
    ),
    exposes=True,
    fix=Fix(
        "Remove tokens, keys and Authorization headers from what you log, and replace the "
        "credential that was logged.",
        why="Clients show and store log messages.",
    ),
)
def no_secrets(traffic: Traffic) -> Iterator[Check]:
    """No log message holds a credential that the user gave."""
    presented = {
        value.split(" ")[-1]
        for exchange in traffic.exchanges
        for name, value in exchange.sent_headers.items()
        if name.lower() == "authorization"
    }
    # A short one could be an ordinary word.
    keys = [key for key in {*traffic.traits.keys, *presented} if len(key) >= _SHORTEST_KEY]
    if not keys:
        raise Untestable(f"no credential has the {_SHORTEST_KEY} characters to be told from prose")
    for message, exchange in traffic.notifications(_LOG):
        said = encode(message.params)
        yield check(exchange, not any(encode(key)[1:-1] in said for key in keys), "it holds one")
