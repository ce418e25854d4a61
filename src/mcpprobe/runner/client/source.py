"""A client as the source of a run: it meets one scenario after another, over HTTP or on stdio."""

import time
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial

from mcpprobe.errors import UsageError
from mcpprobe.evidence.models import Diagnosis, Record
from mcpprobe.evidence.recorder import RunHeader
from mcpprobe.evidence.redaction.exchanges import stderr_end
from mcpprobe.evidence.redaction.tapped import TappedCodec
from mcpprobe.probes.catalogue import client_probes
from mcpprobe.probes.kit.client_traffic import ClientTraffic, ScenarioRun
from mcpprobe.probes.kit.finding import Finding, untested
from mcpprobe.probes.kit.registry import Probe
from mcpprobe.reference.guard import MCP_PATH
from mcpprobe.runner.client.endpoints import Endpoint, on_http, on_stdio
from mcpprobe.runner.client.scenarios import PLAIN, SCENARIOS, Scenario, check_scenario, to_play
from mcpprobe.runner.deadline import Deadline
from mcpprobe.runner.passive_rules import judge_client
from mcpprobe.runner.pipeline import Findings, Gathered, Notify, Progress, Source
from mcpprobe.runner.plan import MARKS, Plan, marked_transports
from mcpprobe.runner.repeat import repeat_command
from mcpprobe.spec.revisions import PROTOCOL
from mcpprobe.spec.terms import CLIENT_REVISION_PROBE, Status, Transport
from mcpprobe.transports.child_process import DEVNULL, PIPE, CannotStart, ChildProcess
from mcpprobe.wire import limits
from mcpprobe.wire.builder import ExchangeBuilder
from mcpprobe.wire.client_exchange import ClientExchange
from mcpprobe.wire.client_sessions import SessionTracker
from mcpprobe.wire.exchange import Exchange, Failure, Process
from mcpprobe.wire.replies import NoResponse
from mcpprobe.wire.request import OMIT, Request
from mcpprobe.wire.values import version_in

_MOST_REQUESTS = 500  # a client that sends more for one errand is in a loop
_LOOK_SECONDS = 0.05
_LINGER_SECONDS = 0.5
_PERSON_SECONDS = 300  # for a question that a host puts to its user
_RUN_IT = {
    Transport.HTTP: "Run the command by hand against `mcpprobe serve fixture:dual`, and check that "
    "it takes {url} for a Streamable HTTP server.",
    Transport.STDIO: "Check that the command takes {command} for the path of a stdio server, and "
    "starts it with no arguments.",
}


class ClientSource(Source):
    """Scenarios are played one at a time, since two runs of a client may share a port or a file."""

    def __init__(self, plan: Plan, scenarios: Sequence[str] = ()) -> None:
        super().__init__(
            plan, TappedCodec(plan.redactor, plan.options.keep_content, keep_forms=True)
        )
        self._transport = (*marked_transports(plan), Transport.HTTP)[0]
        for name in scenarios:
            check_scenario(name, plan.options.revisions, self._transport)
        self._named = tuple(dict.fromkeys(scenarios))
        self._revisions = [r for r in plan.options.revisions if r in PROTOCOL]
        self._played: list[ScenarioRun] = []
        self._unplayed: dict[str | None, Finding] = {}  # for each scenario, why not
        self._diagnosis: Diagnosis | None = None
        self._lingers = False  # the client does not exit once it is done

    async def gather(self, deadline: Deadline, notify: Notify) -> AsyncGenerator[Gathered, None]:
        for revision in self._revisions:
            self._played, self._unplayed = [], {}
            exchanges: list[Exchange] = []
            needed = [probe.scenario for probe in self._probes_at(revision)]
            scenarios = to_play(revision, self._transport, self._named, needed)
            for done, scenario in enumerate(scenarios):
                if reason := self._skip_reason(scenario, revision, deadline):
                    self._unplayed[scenario.name] = reason
                else:
                    notify(Progress(revision, scenario.name, done, len(scenarios)))
                    exchanges += await self._play(scenario, revision, deadline)
            yield Gathered(exchanges, [revision])

    def judge(self, revision: str) -> Findings:
        traffic = ClientTraffic(revision, self._transport, self._played)
        opening, *rules = self._probes_at(revision)
        spoken = self._unplayed.get(PLAIN) or judge_client(opening, traffic)
        findings = [(opening, spoken)]
        for rule in rules:
            if spoken.status is Status.NOT_SUPPORTED:
                finding = untested(f"the client does not speak {revision}")
            elif not any(played.tried(revision) for played in self._played):
                finding = untested(f"nothing was sent at {revision}; see {opening.id}")
            elif (finding := judge_client(rule, traffic)).status is Status.NOT_TESTED:
                finding = self._unplayed.get(rule.scenario, finding)
            findings.append((rule, finding))
        return findings

    def header(self) -> RunHeader:
        stored = {"command": "client", "revisions": self._revisions, "scenarios": self._named}
        return self.plan.header(self._transport, "none", stored)

    def diagnosis(self) -> Diagnosis | None:
        return self._diagnosis

    def repeat(self, record: Record) -> str:
        target, shown = self.plan.target, record.facts.get("scenario")
        needed, ending = client_probes()[record.probe].scenario, []
        if shown and (shown not in (PLAIN, needed) or (shown == needed and not target.command)):
            ending += ["--scenario", shown]
        ending += ["--", target.address] * bool(target.command)
        return repeat_command(self.plan, record, self.plan.options.given, " ".join(ending))

    def _probes_at(self, revision: str) -> list[Probe]:
        return [probe for probe in self.plan.probes if probe.applies(revision, self._transport)]

    def _skip_reason(self, scenario: Scenario, revision: str, deadline: Deadline) -> Finding | None:
        so_far = ClientTraffic(revision, self._transport, list(self._played))
        if deadline.cut:
            return _not_played(deadline.cut)
        if self._played and not judge_client(self.plan.probes[0], so_far).status.present:
            return untested(f"see {CLIENT_REVISION_PROBE}")
        reason = scenario.skip_reason(so_far)
        return untested(reason) if reason else None

    def _serving(self, scenario: Scenario, revision: str) -> AbstractAsyncContextManager[Endpoint]:
        patience = self.plan.options.timeout / 2
        if self._transport is Transport.STDIO:
            return on_stdio(scenario.parts([revision], patience).server(), revision, scenario.name)
        sessions = SessionTracker(alone=True, served=revision)
        return on_http(scenario.app([revision], patience), sessions, scenario.name)

    async def _play(self, scenario: Scenario, revision: str, deadline: Deadline) -> list[Exchange]:
        """Run the client's command. The first exchange stands for its process."""
        process = ClientExchange(Request(id=OMIT), process=Process(), started_at=time.time())
        async with self._serving(scenario, revision) as endpoint:
            unfinished = await self._run_command(scenario, process, endpoint, deadline)
        exchanges = endpoint.finish()
        if not (unfinished or exchanges):
            code = process.process and process.process.exit_code
            cause = f"the client exited with code {code} before it sent anything"
            unfinished = NoResponse(Failure.CLOSED, cause, process)
        self._played.append(
            ScenarioRun(
                exchanges, scenario.name, endpoint.address, True, unfinished, scenario.variant_of
            )
        )
        if unfinished and scenario.name == PLAIN and not (exchanges or deadline.cut):
            deadline.cut = unfinished  # it would fare no better elsewhere
            if revision == self._revisions[0] and process.process:
                said = stderr_end(process.process, self.plan.redactor) or None
                next_step = process.advice or _RUN_IT[self._transport]
                self._diagnosis = Diagnosis(
                    cause=unfinished.cause, next_step=next_step, stderr_end=said
                )
        return [process, *exchanges]

    async def _run_command(
        self, scenario: Scenario, process: Exchange, endpoint: Endpoint, deadline: Deadline
    ) -> NoResponse | None:
        """Why the client did not come to its own end, if it did not."""
        mark, address = MARKS[self._transport], endpoint.address
        command = [word.replace(mark, address) for word in self.plan.target.command]
        env = {name: value.replace(mark, address) for name, value in self.plan.env.items()}
        env |= scenario.env(address.removesuffix(MCP_PATH))
        child = ChildProcess(partial(ExchangeBuilder(bounded=True).read, process))
        try:
            await child.start(command, env, self.plan.options.cwd, (DEVNULL, DEVNULL, PIPE))
            return await deadline.run(self._watch(child, process, endpoint)) or deadline.cut
        except CannotStart as error:
            process.fail(*error.event)
            return NoResponse.of(process)
        finally:
            await child.stop()

    async def _watch(
        self, child: ChildProcess, process: Exchange, endpoint: Endpoint
    ) -> NoResponse | None:
        """Until the client exits, which gives None, or has to be stopped."""
        options, endpoint.heard_at = self.plan.options, time.monotonic()
        while not await child.exits(_LOOK_SECONDS):
            sent = endpoint.exchanges
            is_done = any(e.method == "tools/call" and e.is_complete for e in sent)
            wait = options.timeout if sent else options.start_timeout
            if endpoint.full or len(sent) > _MOST_REQUESTS:
                return NoResponse(Failure.LIMIT, "the client sent request after request", process)
            silence = time.monotonic() - endpoint.heard_at
            if silence > (_LINGER_SECONDS if is_done and self._lingers else wait):
                self._lingers |= is_done
                return NoResponse(
                    Failure.TIMEOUT, f"the client sent nothing for {wait:g} s", process
                )
        return None


class WaitingClientSource(ClientSource):
    """Serves one scenario to whoever comes. Being told to stop is how it is meant to end."""

    def __init__(
        self, plan: Plan, scenarios: Sequence[str], port: int, announce: Callable[[str], None]
    ) -> None:
        super().__init__(plan, scenarios)
        if len(self._named) > 1:
            raise UsageError("Without a command there is one server, so name one --scenario.")
        self._port, self._announce = port, announce

    async def gather(self, deadline: Deadline, notify: Notify) -> AsyncGenerator[Gathered, None]:
        scenario = SCENARIOS[(*self._named, PLAIN)[0]]
        sessions = SessionTracker(alone=False, served=None)
        app = scenario.app([r for r in self._revisions if r in scenario.revisions], _PERSON_SECONDS)
        async with on_http(app, sessions, scenario.name, self._port) as endpoint:
            self._announce(endpoint.address)
            await deadline.stop.wait()
        played = ScenarioRun(
            endpoint.finish(), scenario.name, endpoint.address, variant_of=scenario.variant_of
        )
        if seen := [revision for revision in self._revisions if played.tried(revision)]:
            self._played = [played]
        else:
            self._diagnosis = _waited_in_vain(played)
            self._unplayed = {PLAIN: _not_played(NoResponse("no-client", self._diagnosis.cause))}
        if endpoint.full:
            self._diagnosis = Diagnosis(
                cause=f"the traffic passed {limits.TOO_MUCH_TRAFFIC}, and the rest was not judged",
                next_step="End the run sooner, or use `mcpprobe tap` for a long session.",
            )
        judged = self._revisions if self.plan.options.named_revisions or not seen else seen
        yield Gathered(played.exchanges, judged)


def _not_played(cause: NoResponse) -> Finding:
    return untested(cause.cause).noting(lost=str(cause.kind))


def _waited_in_vain(played: ScenarioRun) -> Diagnosis:
    if asking := next(
        (exchange for exchange in played.exchanges if exchange.version is not None), None
    ):
        return Diagnosis(
            cause=f"the client asked for {version_in(asking.version) or 'another version'}, "
            "and went on under no revision that was served",
            next_step="Leave out --revision and --scenario to serve every revision.",
        )
    advice = "Give the URL to the client as a Streamable HTTP server, and call a tool there."
    return Diagnosis(cause="no client sent an MCP request", next_step=advice)
