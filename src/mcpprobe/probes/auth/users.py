"""What one user must not get of another's: tasks, request state, and results that are cached."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from mcpprobe.probes.auth.attempts import denies, outcome, spare_token
from mcpprobe.probes.auth.gate import gate_for_tokens
from mcpprobe.probes.basic.mrtr import retried, state_is_refused, state_matters
from mcpprobe.probes.extensions.tasks.ext_steps import first_task
from mcpprobe.probes.extensions.tasks.legacy_steps import live_task
from mcpprobe.probes.extensions.tasks.methods import task_params
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage
from mcpprobe.probes.kit.finding import Check, Finding, Untestable, check, tally, unknown
from mcpprobe.probes.kit.registry import MUST, SHOULD, Fix, probe
from mcpprobe.probes.steps.calls import capable, needs_input
from mcpprobe.probes.steps.listing import MEMBERS, Listing, declared_listings, walk
from mcpprobe.probes.steps.polling import get_task
from mcpprobe.spec.terms import Transport
from mcpprobe.targets.options import ExtraToken
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.replies import NoResponse, describe
from mcpprobe.wire.request import OMIT, Bearer, Request
from mcpprobe.wire.values import as_list, declares, dig, same

_RESULT_SECONDS = 2.0  # a task's result is held back until the task ends


def _second_user(server: Connection) -> str:
    return spare_token(server, ExtraToken.OTHER_USER, "a second user's token")


@asynccontextmanager
async def _as_second_user(server: Connection) -> AsyncIterator[Connection]:
    """Its refusal is no challenge to the run's own credentials, and so is not passed on."""
    try:
        async with server.fresh(bearer=_second_user(server)) as other:
            if denies(other.opening) and server.opening.is_result:
                raise Untestable(f"the second user's token got {describe(other.opening)}")
            yield other
    except NoResponse as lost:
        if lost.exchange is None or not lost.gated or not isinstance(lost.exchange.bearer, str):
            raise
        raise Untestable(f"the second user's token got {lost.cause}") from lost


def _entries(page: Exchange) -> list[object]:
    entries = as_list(page.result.get(MEMBERS[page.method or ""]))
    return sorted(entries, key=lambda entry: str((dig(entry, "name"), dig(entry, "uri"))))


@probe(
    "caching.private-for-user-data",
    SHOULD,
    spec="server/utilities/caching#security-considerations",
    since="2026-07-28",
    needs="token",
    stage=Stage.SEPARATE,
    answers=Answers(
        (
            "cache|cacheScope",
            "per-user|user-specific|each user|authenticated user|two users|caller|personal",
        ),
        says="private|same authorization|same token|same user",
        never="public|any user|all users",
    ),
    exposes=True,
    fix=Fix(
        'Set cacheScope to "private" on every result that depends on who is asking.',
        why="A shared cache may hand a public result to another user.",
        python='In 2.x, use CacheHint(scope="private"), which is the default, for that '
        "method in MCPServer(cache_hints=...).",
        typescript='In 2.x, use cacheScope: "private", which is the default, for that method '
        "in the cacheHints option of McpServer.",
    ),
)
async def private_for_user_data(server: Connection) -> Finding:
    """A list that differs between two users has the cacheScope "private"."""
    if server.transport is Transport.STDIO:
        raise Untestable("a process has only one user")
    checks = []
    async with _as_second_user(server) as other:
        for listing in await declared_listings(server):
            own, theirs = listing.pages[0], await other.request(listing.method, provokes=True)
            if not theirs.is_result or same(_entries(own), _entries(theirs)):
                continue
            # It may have changed since, or be different each time.
            before = await server.request(listing.method)
            theirs = await other.request(listing.method)
            own = await server.request(listing.method)
            if same(_entries(before), _entries(own)) and not same(_entries(own), _entries(theirs)):
                public = [
                    page for page in (own, theirs) if page.result.get("cacheScope") == "public"
                ]
                problem = 'its cacheScope is "public"'
                checks.append(check((*public, own)[0], not public, problem, listing.method))
    return tally("list that differs between the users", checks)


async def _try(client: Connection, method: str, task: str, bearer: Bearer, who: str) -> list[Check]:
    """Nothing when the answer shows neither access nor a refusal."""
    patience = _RESULT_SECONDS if method == "tasks/result" else None
    params = task_params(method, task)
    try:
        request = Request(method, params, bearer=bearer, provokes=True, patience=patience)
        reply = await outcome(client.send(request))
    except NoResponse as lost:
        if patience and lost.kind is Failure.TIMEOUT:
            return []
        raise
    if (reply.status or 0) >= 500:
        return []
    return [check(reply, not reply.is_result, f"{method} was served {who}", method)]


async def _still_there(owner: Connection, task: str) -> None:
    if not (await get_task(owner, task)).is_result:
        raise Untestable("the task is gone for its owner too, so a refusal would show nothing")


def _hides(listing: Listing, task: str) -> list[Check]:
    shown = task in listing.names()
    problem = "tasks/list shows it to the second user"
    return [] if listing.refusal else [check(listing.pages[0], not shown, problem, "tasks/list")]


@probe(
    "tasks.legacy.auth-binding",
    MUST,
    spec="basic/utilities/tasks#task-isolation-and-access-control",
    since="2025-11-25",
    until="2025-11-25",
    on=(Transport.HTTP, Transport.SSE),
    needs="token",
    stage=Stage.SEPARATE,
    answers=Answers(
        ("task", "another user|second user|different user|other user"), outcome="refused"
    ),
    exposes=True,
    fix=Fix(
        "Store the owner with each task, check it on tasks/get, tasks/result and "
        "tasks/cancel, and filter tasks/list by it.",
        why="Otherwise one user can read or stop another's work.",
    ),
)
async def legacy_auth_binding(server: Connection) -> Finding:
    """A second user cannot get, list, cancel or collect a task, in any session."""
    token, owner = _second_user(server), capable(server)
    await gate_for_tokens(server)
    async with _as_second_user(server) as other:
        task = await live_task(server)
        await _still_there(owner, task)
        checks = await _try(owner, "tasks/get", task, token, "to the second user in its session")
        if declares(server.capabilities, "tasks.list"):
            with suppress(NoResponse):
                checks += _hides(await walk(other, "tasks/list"), task)
        for method in ("tasks/get", "tasks/cancel", "tasks/result"):
            checks += await _try(other, method, task, token, "to the second user")
    return tally("request about another user's task", checks)


@probe(
    "tasks.ext.auth-checked",
    MUST,
    spec="ext-tasks:specification/2026-07-28/tasks#security-considerations",
    since="2026-07-28",
    on=(Transport.HTTP,),
    needs="token",
    stage=Stage.SEPARATE,
    answers=Answers(
        ("task", "another user|second user|different user|other user"), outcome="refused"
    ),
    exposes=True,
    fix=Fix(
        "Store the owner with each task, and check the token against it on tasks/get, "
        "tasks/update and tasks/cancel.",
        why="Otherwise anyone who learns a task's id can read or stop it.",
    ),
)
async def extension_auth_checked(server: Connection) -> Finding:
    """A request about a task is refused without a token, and with a second user's."""
    gate, client = await gate_for_tokens(server), capable(server)
    tool, task = await server.once(first_task)
    await _still_there(client, task)
    untrusted: dict[str, Bearer] = {}
    # Where anyone may start the task, its id may be all that protects it.
    if not gate.refusal.request.runs_tool or dig(gate.refusal.request.params, "name") == tool.name:
        untrusted["without a token"] = OMIT
    if server.extra_token(ExtraToken.OTHER_USER) or not untrusted:
        async with _as_second_user(server):
            untrusted["to the second user"] = _second_user(server)
    checks = []
    for who, bearer in untrusted.items():
        for method in ("tasks/get", "tasks/update", "tasks/cancel"):
            checks += await _try(client, method, task, bearer, who)
    finding = tally("request about another user's task", checks)
    if finding.status.passed and not server.extra_token(ExtraToken.OTHER_USER):
        return replace(
            finding, reason=f"a second user was not tried: add {ExtraToken.OTHER_USER.flag}"
        )
    return finding


@probe(
    "mrtr.state-user-binding",
    SHOULD,
    spec="basic/patterns/mrtr#server-requirements-basic-workflow",
    since="2026-07-28",
    on=(Transport.HTTP,),
    needs="token",
    stage=Stage.SEPARATE,
    answers=Answers(
        ("requestState", "another user|second user|different user|other user"),
        outcome="refused",
        says="bind|principal",
    ),
    exposes=True,
    fix=Fix(
        "Put the authenticated user inside the signed requestState, and refuse a retry that "
        "comes with another user's token.",
        why="Otherwise whoever obtains a state can go on with another user's request.",
    ),
)
async def state_user_binding(server: Connection) -> Finding:
    """A requestState is refused from a user other than the one that it was issued to."""
    token = _second_user(server)
    try:
        reply, interim = await retried(server, lambda retry: replace(retry, bearer=token), True)
    except NoResponse as lost:
        if not (lost.exchange and lost.gated and lost.exchange.bearer == token):
            raise
        raise Untestable(f"the second user's token got {lost.cause}") from lost
    if not reply.is_complete or reply.is_tool_error:  # perhaps the tool is not for that user
        own = await outcome(capable(server).send(replace(interim.request, bearer=token)))
        if not needs_input(own):
            return unknown(f"the second user's own call gets {describe(own)}", reply, own)
    return await state_is_refused(server, reply, interim, await state_matters(server))
