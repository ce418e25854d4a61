"""What a client did, as its rules see it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from mcpprobe.probes.kit.finding import Untestable
from mcpprobe.spec.revisions import MODERN
from mcpprobe.spec.terms import Transport
from mcpprobe.wire.client_exchange import ClientExchange, ClientSession
from mcpprobe.wire.exchange import Failure
from mcpprobe.wire.frames import Frame, Message
from mcpprobe.wire.replies import NoResponse


@dataclass(eq=False)
class ScenarioRun:
    """One run of a client's command, or all that came while mcpprobe waited or listened in."""

    exchanges: list[ClientExchange]
    scenario: str | None = None
    url: str | None = None  # of the MCP endpoint, as the client was given it
    # The client's only errand was to list the tools and call the first, so it had cause to go on.
    scripted: bool = False
    unfinished: NoResponse | None = None  # why it ended before the client was done
    variant_of: str | None = None  # the scenario whose rules it serves too

    def after(
        self, exchange: ClientExchange, frame: Frame | None = None
    ) -> Iterator[ClientExchange]:
        """What the client began once this response, or this frame, was on its way."""
        order = frame.order if frame else exchange.replied
        first = self._places[exchange] + 1
        later = (self.exchanges[place] for place in range(first, len(self.exchanges)))
        return (other for other in later if other.order > order)

    def tried(self, revision: str) -> bool:
        """Whether a request was under this revision, or asked for it and got none that exists."""
        return any(
            (exchange.revision or exchange.version) == revision for exchange in self.exchanges
        )

    def gave_up(self) -> bool:
        """Whether what the client left undone was its choice. Raises if it was stopped."""
        if self.scripted and self.unfinished:
            raise self.unfinished
        return self.scripted

    @property
    def fell_silent(self) -> bool:
        """It was stopped after sending nothing for the whole timeout."""
        return self.unfinished is not None and self.unfinished.kind is Failure.TIMEOUT

    @property
    def ran_its_course(self) -> bool:
        return self.scripted and self.unfinished is None

    @property
    def called(self) -> ClientExchange | None:
        return next(
            (exchange for exchange in self.exchanges if exchange.method == "tools/call"), None
        )

    @cached_property
    def _places(self) -> dict[ClientExchange, int]:
        return {exchange: place for place, exchange in enumerate(self.exchanges)}


@dataclass(frozen=True)
class ClientTraffic:
    """A client's traffic under one revision."""

    revision: str
    transport: Transport
    scenario_runs: list[ScenarioRun]

    @property
    def modern(self) -> bool:
        return self.revision in MODERN

    @cached_property
    def exchanges(self) -> list[ClientExchange]:
        """Those that this revision's rules bind."""
        return [exchange for _, exchange in self.by_scenario_run()]

    @cached_property
    def sessions(self) -> list[ClientSession]:
        return list(
            dict.fromkeys(exchange.session for exchange in self.exchanges if exchange.session)
        )

    def by_scenario_run(self) -> Iterator[tuple[ScenarioRun, ClientExchange]]:
        return (
            (v, t) for v in self.scenario_runs for t in v.exchanges if t.revision == self.revision
        )

    def messages(self) -> Iterator[tuple[Message, ClientExchange]]:
        return (
            (m, exchange)
            for exchange in self.exchanges
            if exchange.said
            for m in exchange.said.messages
        )

    def requests(self, *methods: str) -> Iterator[ClientExchange]:
        return (
            exchange
            for exchange in self.exchanges
            if exchange.message and exchange.message.is_request and exchange.method
            if not methods or exchange.method in methods
        )

    def posts(self) -> Iterator[ClientExchange]:
        return (exchange for exchange in self.exchanges if exchange.verb == "POST")

    def scenario_run(self, scenario: str) -> ScenarioRun:
        for scenario_run in self.scenario_runs:
            if scenario_run.scenario == scenario:
                return scenario_run
        raise Untestable(f"the scenario {scenario} was not played")
