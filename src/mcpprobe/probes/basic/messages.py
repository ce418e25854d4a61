"""What every message owes to the schema: shapes, result types and error codes."""

from collections.abc import Iterator

from mcpprobe.probes.basic.jsonrpc import unknown_method
from mcpprobe.probes.basic.versioning import made_up_version
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.expect import member_problem
from mcpprobe.probes.kit.finding import Check, check
from mcpprobe.probes.kit.registry import MUST, SHOULD, Fix, rule
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.steps.calls import CALLS
from mcpprobe.probes.steps.content import SURVEY
from mcpprobe.probes.steps.opening import require_declaration
from mcpprobe.spec import names
from mcpprobe.spec.schemas.messages import message_problems, result_problems
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.values import as_object, declares

_CODES = "basic/index#error-codes"
_ERRORS = (*SURVEY, unknown_method, made_up_version)
_STANDARD = (names.PARSE_ERROR, *range(names.INTERNAL_ERROR, names.INVALID_REQUEST + 1))
_RETIRED = (names.RESOURCE_NOT_FOUND, names.URL_ELICITATION_REQUIRED)


@rule(
    "schema.message-valid",
    MUST,
    version=2,
    spec="basic/index#schema",
    after=[*SURVEY, *CALLS],
    tap="any-traffic",
    members=("*",),
    fix=Fix(
        "Give the member that the finding names the type that the schema requires, and leave "
        "optional members out in place of sending null.",
        why="A client that validates messages rejects the whole of one that does not fit.",
    ),
)
def message_valid(traffic: Traffic) -> Iterator[Check]:
    """Every result, notification and request has the shape that the revision's schema gives it. An
    optional member is left out rather than null, and extra members are allowed."""
    for exchange in traffic.results():
        assert exchange.response is not None and exchange.method is not None
        as_task = "task" in exchange.result and exchange.asks_for_task
        result = exchange.response.body["result"]
        problems = result_problems(traffic.revision, exchange.method, result, as_task=as_task)
        yield Check(exchange, f"{exchange.method}: {problems[0]}" if problems else None)
    for message, exchange in (*traffic.notifications(), *traffic.requests()):
        if message.method is None:
            yield Check(exchange, "method is not a string")
            continue
        params, kind = (
            message.body.get("params"),
            "request" if message.is_request else "notification",
        )
        problems = message_problems(traffic.revision, message.method or "", params)
        yield Check(exchange, f"a {kind}: {problems[0]}" if problems else None, message.method)
    for message, exchange in traffic.messages:
        if message.frame.has_nan:
            yield Check(exchange, "it has NaN or Infinity, which JSON does not allow")


def _codes(traffic: Traffic) -> Iterator[tuple[int, Exchange]]:
    """Malformed input names no version, so a server of both eras may refuse it as either."""
    return ((e.code, e) for e in traffic.sent() if e.code is not None)


@rule(
    "errors.reserved-range",
    MUST,
    spec=_CODES,
    since="2026-07-28",
    of="error",
    after=_ERRORS,
    tap="any-traffic",
    answers=Answers(
        "-32020 to -32099|reserved range|range reserved|sub-range",
        says="reserved|specification|-32020",
        never="implementation-defined|free",
    ),
    fix=Fix(
        "Use -32020 only for a header mismatch, -32021 for a missing client capability and "
        "-32022 for an unsupported version. Move any other code out of -32020 to -32099.",
        why="A client acts on these codes, for instance by changing its version.",
    ),
)
def reserved_range(traffic: Traffic) -> Iterator[Check]:
    """From -32020 to -32099 the server uses only the three defined codes, each for its purpose."""
    for code, exchange in _codes(traffic):
        request = exchange.request
        ordinary = not request.headers and names.PROTOCOL_VERSION not in request.meta
        if code == names.HEADER_MISMATCH and exchange.status is None:
            yield Check(exchange, f"error {code} on a transport that has no headers")
        elif code == names.UNSUPPORTED_VERSION and ordinary and exchange.method != "initialize":
            yield Check(exchange, f"error {code} for the very version that the server serves")
        else:
            defined = code in (*names.MODERN_CODES, *_RETIRED) or not -32099 <= code <= -32020
            yield check(exchange, defined, f"error {code} is reserved and not defined")


@rule(
    "errors.retired-codes",
    MUST,
    spec=_CODES,
    since="2026-07-28",
    of="error",
    after=_ERRORS,
    tap="any-traffic",
    answers=Answers("-32002|-32042", says="retired|never|not emit|not use|replaced|earlier|legacy"),
    fix=Fix(
        "In 2026-07-28, replace -32002 with -32602, and replace -32042 with an input_required "
        "result that holds the URL elicitation.",
        why="Those two codes have no meaning in this revision.",
    ),
)
def retired_codes(traffic: Traffic) -> Iterator[Check]:
    """The codes -32002 and -32042 of earlier revisions are never used."""
    for code, exchange in _codes(traffic):
        yield check(exchange, code not in _RETIRED, f"{exchange.method} got error {code}")


@rule(
    "errors.custom-code-range",
    SHOULD,
    spec=_CODES,
    since="2026-07-28",
    of="error",
    after=_ERRORS,
    tap="any-traffic",
    answers=Answers(
        "own error|custom error|application-defined|application-specific|new error code",
        says="outside",
        never="within|inside",
    ),
    fix=Fix(
        "Move your own error codes outside -32768 to -32000, for instance to positive numbers.",
        why="Codes in that range may be read as errors of the protocol.",
    ),
)
def custom_code_range(traffic: Traffic) -> Iterator[Check]:
    """The server's own error codes lie outside -32768 to -32000."""
    for code, exchange in _codes(traffic):
        judged_elsewhere = code in _RETIRED or -32099 <= code <= -32020
        allowed = judged_elsewhere or code in _STANDARD or not -32768 <= code <= -32000
        yield check(exchange, allowed, f"{exchange.method} got error {code}")


@rule(
    "result.type-present",
    MUST,
    spec="basic/index#result-responses",
    since="2026-07-28",
    of="result",
    after=[*SURVEY, *CALLS],
    tap="any-traffic",
    answers=Answers(
        ("every result|all results|kind of result|resultType", "field|carry|include|tell|required"),
        names="resultType",
    ),
    members=("resultType",),
    fix=Fix(
        'Add "resultType": "complete" to every finished result in 2026-07-28.',
        why="The client reads it first, to tell an answer from a request for input.",
    ),
)
def type_present(traffic: Traffic) -> Iterator[Check]:
    """Every result has a resultType."""
    for exchange in traffic.results():
        yield Check(exchange, member_problem(exchange.result, "resultType", str), exchange.method)


@rule(
    "result.type-known",
    MUST,
    spec="basic/index#resulttype",
    since="2026-07-28",
    of="result",
    after=[*SURVEY, *CALLS],
    tap="any-traffic",
    answers=Answers(
        ("resultType", "value|unknown|unrecognized"),
        names="complete|input_required",
        says="invalid",
        never="success|pending|partial",
    ),
    fix=Fix(
        'Set resultType to "complete" or "input_required", or advertise the extension that '
        "defines the value you use.",
        why="A client has to treat a type that it does not know as invalid.",
    ),
)
def type_known(traffic: Traffic) -> Iterator[Check]:
    """A resultType is "complete", "input_required", or that of an extension that the server
    advertises."""
    require_declaration(traffic.opening)
    known = ["complete", "input_required"]
    known += ["task"] * declares(traffic.capabilities, names.TASKS_EXTENSION)
    advertised = as_object(traffic.capabilities.get("extensions")).keys()
    may_define_more = advertised - {names.TASKS_EXTENSION, names.APPS_EXTENSION}
    for exchange in traffic.results():
        kind = exchange.result.get("resultType")
        if isinstance(kind, str) and (kind in known or not may_define_more):
            yield check(exchange, kind in known, f"{exchange.method} has an unknown resultType")
