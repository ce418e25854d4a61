"""A firewall or a passing failure may answer any one request, and the server is not to blame."""

import asyncio
from contextlib import suppress
from itertools import product

import pytest
from starlette.responses import HTMLResponse, JSONResponse

from mcpprobe.reference import hosting
from mcpprobe.reference.fixtures import PROFILES
from mcpprobe.reference.protocol import META, RpcError, member
from mcpprobe.reference.server import Parts
from mcpprobe.reference.web import Web
from mcpprobe.runner.plan import plan_run
from mcpprobe.targets.options import Options

from support.running import run_target

BATCHING, LEGACY, MODERN = "2025-03-26", "2025-11-25", "2026-07-28"


def forbidden(body, status=403):
    error = {"code": -32000, "message": "Not now"}
    return JSONResponse({"jsonrpc": "2.0", "id": member(body, "id"), "error": error}, status)


def internal_error(body):
    return forbidden(body, 500)


def error_page(body):
    return HTMLResponse("<html>Something went wrong</html>", 500)


def fronted(front, picks, spoiled, answer):
    """A `Web` that gives `answer` for the request numbered `spoiled` among those it `picks`."""

    class Fronted(front):
        picked = 0

        async def streamable(self, request):
            body = None
            with suppress(ValueError):
                body = await request.json()
            if picks(body):
                Fronted.picked += 1
                if Fronted.picked == spoiled:
                    return answer(body)
            return await super().streamable(request)

    return Fronted


def methods(*names):
    return lambda body: member(body, "method") in names


class TalksUnasked(Web):
    """It logs everything until the client sets a level."""

    def __init__(self, parts):
        super().__init__(parts)
        usual = self.sessions.open

        def open_session():
            session = usual()
            session.peer.log_level = "debug"
            return session

        self.sessions.open = open_session


class AssumesAnOldVersion(Web):
    """It serves a request without the version header, as a server of 2025-03-26 may."""

    def __init__(self, parts):
        super().__init__(parts)
        usual = self.stateless.compare
        self.stateless.compare = lambda name, header, body: usual(name, header or body, body)
        self.server.negotiate = lambda asked: asked if asked >= BATCHING else LEGACY


class AlwaysShakesHands(Web):
    """`initialize` selects the older era, whatever its `_meta` says."""

    def is_modern(self, request, value):
        if member(value, "method") != "initialize":
            return super().is_modern(request, value)
        value["params"].pop("_meta", None)
        return False


class NeverAsksForCapabilities(Web):
    def __init__(self, parts):
        super().__init__(parts)
        usual, none = self.server.read_meta, {META + "clientCapabilities": {}}
        self.server.read_meta = lambda method, meta: usual(method, none | meta)


class KnowsItsSchemes(Web):
    """It refuses a made-up scheme as invalid, and reports other URIs as not found."""

    def __init__(self, parts):
        super().__init__(parts)
        usual = self.server.resources.content

        async def content(call, uri):
            if not uri.startswith(("fixture:", "file:")):
                raise RpcError(-32602, "Unknown scheme")
            return await usual(call, uri)

        self.server.resources.content = content


def case(concerned, fixture, revision, picks, *calls, front=Web, answers=(forbidden, error_page)):
    return pytest.param(concerned, fixture, revision, picks, calls, front, answers, id=concerned)


CALL, OPENING = methods("tools/call"), methods("initialize")

CASES = [
    case("apps.text-fallback", "apps", MODERN, CALL, "show_clock={}"),
    case("batch.response-per-request", "dual", BATCHING, lambda body: isinstance(body, list)),
    case("cancellation.invalid-ignored", "dual", LEGACY, methods("ping")),
    case("headers.protocol-version-missing", "dual", MODERN, OPENING, front=AssumesAnOldVersion),
    case("http.get-delete-405", "dual", MODERN, OPENING),
    case(
        "logging.level-threshold",
        "dual",
        LEGACY,
        methods("logging/setLevel"),
        'add={"a":1,"b":2}',
        front=TalksUnasked,
    ),
    case("mrtr.extra-input-ignored", "modern", MODERN, CALL, "confirm={}"),
    case("pagination.stable-cursor", "dual", MODERN, methods("resources/list")),
    case("removed.core-methods", "dual", MODERN, OPENING, front=AlwaysShakesHands),
    case(
        "resources.not-found-32002",
        "dual",
        LEGACY,
        methods("resources/read"),
        front=KnowsItsSchemes,
    ),
    case(
        "stateless.no-prior-context",
        "modern",
        MODERN,
        methods("server/discover"),
        front=NeverAsksForCapabilities,
    ),
    case(
        "tasks.legacy.cancel",
        "legacy-tasks",
        LEGACY,
        methods("tasks/cancel", "tasks/get"),
        "report={}",
    ),
    case("tasks.legacy.list-complete", "legacy-tasks", LEGACY, methods("tasks/list"), "report={}"),
    case(
        "tasks.legacy.result-blocks",
        "legacy-tasks",
        LEGACY,
        methods("tasks/result"),
        "report={}",
        answers=[internal_error],
    ),
    case("tools.invalid-arguments-is-error", "dual", LEGACY, CALL, 'add={"a":1,"b":2}'),
    case("version.initialize-names-versions", "modern", MODERN, OPENING),
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("concerned", "fixture", "revision", "picks", "calls", "front", "answers"), CASES
)
def test_no_single_spoiled_reply_brings_a_violation(
    concerned, fixture, revision, picks, calls, front, answers, monkeypatch
):
    options = Options((revision,), only=(concerned,), calls=calls, vary_arguments=bool(calls))

    async def run(web):
        monkeypatch.setattr(hosting, "load", lambda name: Parts(PROFILES[name], web))
        async with hosting.serving(fixture) as url:
            result = await run_target(plan_run(url, options), None)
        return next(record for record in result.output.records if record.probe == concerned)

    untouched = fronted(front, picks, 0, None)
    assert asyncio.run(run(untouched)).violation is None
    assert untouched.picked
    for spoiled, answer in product(range(1, untouched.picked + 1), answers):
        record = asyncio.run(run(fronted(front, picks, spoiled, answer)))
        assert record.violation is None, (spoiled, answer.__name__, record.observed)
