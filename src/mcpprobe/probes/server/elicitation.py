"""Elicitation, in either era."""

import re
from collections.abc import Iterator
from typing import Any

from mcpprobe.auth.urls import origin_of
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.probes.kit.expect import first_problem, member_problem
from mcpprobe.probes.kit.finding import Check, check
from mcpprobe.probes.kit.formats import asks_for_a_secret
from mcpprobe.probes.kit.registry import MUST, SHOULD, Fix, rule
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.steps.calls import CALLS, barely_capable_calls, fully_capable, send_with_input
from mcpprobe.probes.steps.fixture import fixture_tool
from mcpprobe.session.answers import ELICIT
from mcpprobe.spec.names import URL_ELICITATION_REQUIRED
from mcpprobe.spec.schemas.messages import message_problems
from mcpprobe.spec.schemas.tool_schemas import is_uri
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.values import Object, as_list, as_object, dig, encode

_PAGE = "client/elicitation"
# A URL, and any words before it that make it a sample of what to type.
_LINK = re.compile(
    r"(?P<sample>(?:e\.g\.|example|such as|like)\W{0,4})?(?P<url>https?://[^\s<>\"')\]]*\w)",
    re.IGNORECASE,
)


@step(Stage.SEPARATE)
async def url_elicited(server: Connection) -> None:
    client = fully_capable(server)
    for as_error in (False, True)[: 1 if server.modern else 2]:
        tool = await fixture_tool(server, "sign_in", as_error=as_error)
        await send_with_input(client, tool.request())


def _is_url(params: Any) -> bool:
    return bool(dig(params, "mode") == "url")


def _is_address(url: Any) -> bool:
    """A URI, and on the web one that has a host."""
    return is_uri(url) and (not url.lower().startswith(("http:", "https:")) or bool(origin_of(url)))


def _shape_problem(revision: str, params: Any) -> str | None:
    problem = first_problem(*map(str, message_problems(revision, ELICIT, params)))
    if not problem and _is_url(params) and not _is_address(params.get("url")):
        return "url is not a URL"
    return problem


@rule(
    "elicitation.declared-mode-only",
    MUST,
    version=2,
    spec=f"{_PAGE}#capabilities",
    since="2025-11-25",
    needs="call",
    of="elicitation",
    after=[*CALLS, barely_capable_calls],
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


def _labels(field: Any) -> Iterator[Any]:
    """What the user reads of a field and of its choices."""
    yield from (dig(field, "title"), dig(field, "description"))
    choices = (*as_list(dig(field, "oneOf")), *as_list(dig(field, "items", "anyOf")))
    titles = [dig(choice, "title") for choice in choices] + as_list(dig(field, "enumNames"))
    yield from (title for title in titles if not is_uri(title))  # a choice among URLs is no link


def _forms(traffic: Traffic) -> Iterator[tuple[Any, Object, Exchange]]:
    """The params of each form, and its fields."""
    for _, params, exchange in traffic.asked(ELICIT):
        if not _is_url(params):
            yield params, as_object(dig(params, "requestedSchema", "properties")), exchange


@rule(
    "elicitation.no-secrets-in-form",
    MUST,
    spec=f"{_PAGE}#user-interaction-model",
    since="2025-06-18",
    needs="call",
    of="form elicitation",
    after=CALLS,
    tap="any-traffic",
    answers=Answers(
        ("elicitation|elicit", "password|API key|access token|sensitive|payment|credential"),
        unless="URL contain|in the URL|pre-authenticated",
        says="URL mode|not request|out of band|never",
        never="encrypt|mask|password field|either mode",
    ),
    fix=Fix(
        "Take the password, key or token out of the form. From 2025-11-25, send the user to a "
        "page of your own with a URL elicitation.",
        why="What is typed into a form passes through the client, which may log it or show it to "
        "the model.",
    ),
)
def no_secrets_in_form(traffic: Traffic) -> Iterator[Check]:
    """No field of a form is named as a password, a key, a token or a payment card."""
    for _, fields, exchange in _forms(traffic):
        secret = next((name for name in fields if asks_for_a_secret(name, fields[name])), None)
        yield check(exchange, secret is None, "a field asks for a secret", secret)


@rule(
    "elicitation.no-links-in-form",
    SHOULD,
    spec=f"{_PAGE}#safe-url-handling",
    since="2025-11-25",
    needs="call",
    of="form elicitation",
    after=CALLS,
    tap="any-traffic",
    answers=Answers(
        ("form mode|form elicitation", "link|clickable"), says="URL mode|not include|avoid"
    ),
    fix=Fix(
        "Take the link out of the form's message, titles and descriptions, and send it as a URL "
        "elicitation.",
        why="Only there does the client show where a link leads, and ask before opening it.",
    ),
)
def no_links_in_form(traffic: Traffic) -> Iterator[Check]:
    """A form's message and labels hold no URL, other than an example or one that a call gave."""
    given = b"".join(call.body for call in traffic.exchanges if call.method == "tools/call")
    for params, fields, exchange in _forms(traffic):
        labelled = (field for field in fields.values() if dig(field, "format") != "uri")
        texts = [text for field in labelled for text in _labels(field)]
        links = [
            found["url"]
            for text in (dig(params, "message"), *texts)
            for found in _LINK.finditer(str(text))
            if not found["sample"] and encode(found["url"])[1:-1] not in given
        ]
        yield Check(exchange, "it holds a link" if links else None, None, next(iter(links), None))


@rule(
    "elicitation.url-request-shape",
    MUST,
    version=2,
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
    version=2,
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
            if not problem and not exchange.error_data["elicitations"]:
                problem = "elicitations is empty"
            for entry in exchange.error_data["elicitations"] if not problem else ():
                wrong = (
                    _shape_problem(traffic.revision, entry)
                    if _is_url(entry)
                    else "one is not in URL mode"
                )
                problem = problem or wrong
            yield Check(exchange, problem)
