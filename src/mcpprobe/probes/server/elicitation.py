"""What a server may ask of a client: elicitation and sampling, in either era."""

from collections.abc import Iterator
from typing import Any

from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.probes.kit.expect import first_problem, member_problem
from mcpprobe.probes.kit.finding import Check, check
from mcpprobe.probes.kit.registry import MUST, Fix, rule
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.steps.calls import CALLS, send_with_input
from mcpprobe.probes.steps.fixture import fixture_tool
from mcpprobe.session.answers import ELICIT, SAMPLE
from mcpprobe.spec.names import URL_ELICITATION_REQUIRED
from mcpprobe.spec.schemas.messages import message_problems
from mcpprobe.spec.schemas.tool_schemas import is_uri
from mcpprobe.wire.values import as_object, dig

_PAGE = "client/elicitation"


@step(Stage.SEPARATE)
async def url_elicited(server: Connection) -> None:
    client = server.declaring({"elicitation": {"form": {}, "url": {}}})
    for as_error in (False, True)[: 1 if server.modern else 2]:
        tool = await fixture_tool(server, "sign_in", as_error=as_error)
        await send_with_input(client, tool.request())


def _is_url(params: Any) -> bool:
    return bool(dig(params, "mode") == "url")


def _shape_problem(revision: str, params: Any) -> str | None:
    problem = first_problem(*map(str, message_problems(revision, ELICIT, params)))
    if not problem and _is_url(params) and not is_uri(str(params.get("url"))):
        return "url is not a URL"
    return problem


@rule(
    "elicitation.declared-mode-only",
    MUST,
    spec=f"{_PAGE}#capabilities",
    since="2025-11-25",
    needs="call",
    of="elicitation",
    after=CALLS,
    tap="whole-session",
    answers=Answers(
        ("elicitation", "mode|empty object", "declare|capability"),
        says="form only|only form|form mode",
        never="both modes|any mode",
    ),
    fix=Fix(
        "Read the client's elicitation capability before asking, and use a URL only if it has "
        "url. Treat an empty object as forms only.",
        why="The client has no way to show a mode that it did not declare.",
    ),
)
def declared_mode_only(traffic: Traffic) -> Iterator[Check]:
    """The server elicits only in a mode that the client declared. An empty object declares
    forms."""
    for _, params, exchange in traffic.asked(ELICIT):
        if "elicitation" in exchange.declared:
            mode = "url" if _is_url(params) else "form"
            declared = as_object(exchange.declared["elicitation"]) or {"form": {}}
            yield check(exchange, mode in declared, f"it uses {mode} mode")


@rule(
    "elicitation.form-schema-flat",
    MUST,
    spec=f"{_PAGE}#requested-schema",
    since="2025-06-18",
    needs="fixture",
    of="form elicitation",
    after=CALLS,
    tap="any-traffic",
    answers=Answers(
        ("elicitation|requestedSchema", "schema|nested"),
        says="flat|primitive",
        never="nested|arbitrary|any JSON Schema",
    ),
    members=("requestedSchema",),
    fix=Fix(
        "Give the form a message, and flatten requestedSchema to an object whose properties "
        "are strings, numbers, booleans or enums.",
        why="The client draws one simple form field for each property.",
    ),
)
def form_schema_flat(traffic: Traffic) -> Iterator[Check]:
    """A form has a message, and a requestedSchema whose properties are primitives or enums."""
    for _, params, exchange in traffic.asked(ELICIT):
        if not _is_url(params):
            yield Check(exchange, _shape_problem(traffic.revision, params))


@rule(
    "elicitation.url-request-shape",
    MUST,
    spec=f"{_PAGE}#url-mode-elicitation-requests",
    since="2025-11-25",
    needs="fixture",
    of="URL elicitation",
    after=[url_elicited, *CALLS],
    tap="any-traffic",
    answers=Answers(
        ("URL mode|URL elicitation", "field|contain|carry|include"),
        names="url|message|mode",
        never="requestedSchema",
    ),
    fix=Fix(
        "Give a URL elicitation a message and an absolute url. In 2025-11-25, add an "
        "elicitationId.",
        why="The user has to see where the link leads and why before opening it.",
    ),
)
def url_request_shape(traffic: Traffic) -> Iterator[Check]:
    """A URL elicitation has a message and a valid url, and in 2025-11-25 an elicitationId."""
    for _, params, exchange in traffic.asked(ELICIT):
        if _is_url(params):
            yield Check(exchange, _shape_problem(traffic.revision, params))


@rule(
    "elicitation.url-required-error",
    MUST,
    spec=f"{_PAGE}#url-elicitation-required-error",
    since="2025-11-25",
    until="2025-11-25",
    needs="fixture",
    of="-32042 error",
    after=[url_elicited, *CALLS],
    answers=Answers(
        ("URL mode|URL elicitation", "error|code"), codes=(-32042,), names="elicitations"
    ),
    fix=Fix(
        'Put an array in data.elicitations of error -32042, each entry with "mode": "url", a '
        "message, a url and an elicitationId.",
        why="The client needs them to send the user to the page and then retry.",
    ),
)
def url_required_error(traffic: Traffic) -> Iterator[Check]:
    """Error -32042 lists URL elicitations in data.elicitations, each with an elicitationId."""
    for exchange in traffic.sent():
        if exchange.code == URL_ELICITATION_REQUIRED:
            problem = member_problem(exchange.error_data, "elicitations", list)
            for entry in exchange.error_data["elicitations"] if not problem else ():
                wrong = (
                    _shape_problem(traffic.revision, entry)
                    if _is_url(entry)
                    else "one is not in URL mode"
                )
                problem = problem or wrong
            yield Check(exchange, problem)


@rule(
    "sampling.tools-declared-only",
    MUST,
    spec="client/sampling#tools-in-sampling",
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
