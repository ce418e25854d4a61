"""Working out from traffic alone which session each request is in, and so which revision binds."""

import itertools
from typing import Any

from mcpprobe.spec import names
from mcpprobe.spec.revisions import HANDSHAKE, MODERN
from mcpprobe.wire.client_exchange import ClientExchange, ClientSession
from mcpprobe.wire.exchange import write_fields
from mcpprobe.wire.values import as_object

_MOST_SESSIONS = 1000  # that are remembered from one run of a tap to the next
_NUMBERS = itertools.count(1)


class SessionTracker:
    def __init__(self, alone: bool, served: str | None) -> None:
        """`alone`: one client sends all the traffic, from its start. `served`: the only revision
        that the server speaks, where that is known."""
        self._alone, self._served = alone, served
        self._by_name: dict[str, ClientSession] = {}  # by session id, or by HTTP+SSE endpoint
        self._modern: dict[str | None, ClientSession] = {}
        self._latest: ClientSession | None = None
        self._adrift = self._new(served)  # what comes before any handshake

    def place(self, exchange: ClientExchange, endpoint: str | None = None) -> None:
        """`endpoint` is the address that an HTTP+SSE stream announced, if it went there."""
        session = self._session_of(exchange, endpoint)
        if session is None:
            return
        session.exchanges.append(exchange)
        session.last_used = exchange.order
        declared = exchange.meta.get(names.CLIENT_CAPABILITIES)
        if session.opening:
            declared = session.opening.params.get("capabilities")
        write_fields(
            exchange, session=session, connection=session.number, declared=as_object(declared)
        )

    def note_headers(self, exchange: ClientExchange) -> None:
        id_, session = exchange.header(names.SESSION_HEADER), exchange.session
        if id_ and session and session.opening is exchange and not exchange.http_error:
            session.id, session.whole, self._by_name[id_] = id_, True, session

    def note_response(self, exchange: ClientExchange) -> None:
        session = exchange.session
        if session is None or not exchange.is_result:
            return
        session.first_served = session.first_served or exchange
        if session.opening is exchange:
            agreed = exchange.result.get("protocolVersion")
            session.revision = agreed if agreed in HANDSHAKE else None
        elif session in self._modern.values():
            # A client that tired of waiting for this has fallen back to a handshake since.
            since = self._latest and self._latest.opening
            self._latest = self._latest if since and since.order > exchange.order else session
        if exchange.method in ("initialize", "server/discover") and session.capabilities is None:
            session.capabilities = as_object(exchange.result.get("capabilities"))
            session.declared_at = exchange.replied

    def bind(self, exchanges: list[ClientExchange]) -> None:
        """Give each exchange its revision, now that it is known what was agreed."""
        answered = (t for t in exchanges if t.is_result and t.session is not self._adrift)
        agreed = [
            exchange for exchange in answered if exchange.session and exchange.session.revision
        ]
        if self._alone and self._served is None and agreed and agreed[-1].session:
            self._adrift.revision = agreed[-1].session.revision
        for exchange in exchanges:
            if exchange.process and agreed:
                last = agreed[-1]
                write_fields(
                    exchange,
                    session=last.session,
                    declared=last.declared,
                    connection=last.connection,
                )
            exchange.mark(revision=exchange.session.revision if exchange.session else None)

    def roll_over(self, kept: list[ClientExchange]) -> None:
        """Forget all but the `kept` exchanges, and the sessions that were used longest ago."""
        by_use = sorted(self._by_name.items(), key=lambda item: item[1].last_used)
        self._by_name = dict(by_use[-_MOST_SESSIONS:])
        named = [*self._by_name.values(), *self._modern.values()]
        staying = set(kept)
        for session in filter(
            None, {*named, self._latest, self._adrift, *(t.session for t in kept)}
        ):
            session.continued |= session.whole
            session.whole = False
            session.exchanges = [exchange for exchange in session.exchanges if exchange in staying]

    def _session_of(self, exchange: ClientExchange, endpoint: str | None) -> ClientSession | None:
        version, header = exchange.version, exchange.sent_header(names.VERSION_HEADER)
        name = endpoint or exchange.sent_header(names.SESSION_HEADER)
        if exchange.method == "initialize":
            return self._opened_by(exchange, endpoint)
        if exchange.method == "server/discover" or (
            version is not None and version not in HANDSHAKE
        ):
            return self._stateless(version)
        if name in self._by_name:
            return self._by_name[str(name)]
        if header in MODERN and not name:
            return self._stateless(header)
        if self._alone:
            return self._latest or self._adrift
        if name:  # it began before anyone listened
            self._by_name[name] = self._new(header if header in HANDSHAKE else None)
            return self._by_name[name]
        latest = self._latest
        # Anything may send a bare GET or a ping, to see whether the server is there.
        is_health_check = exchange.method in (None, "ping") and not (
            exchange.message and exchange.message.is_response
        )
        if latest and not is_health_check and header in (None, latest.revision):
            return latest if latest.opening and latest.opening.is_result else None
        return self._new(header) if header in HANDSHAKE else None

    def _opened_by(self, exchange: ClientExchange, endpoint: str | None) -> ClientSession:
        """Until it is answered, its revision is the one that it can be expected to get."""
        expected = self._served or exchange.version
        session = self._latest = self._new(expected if expected in HANDSHAKE else None)
        session.opening = exchange
        if endpoint:
            session.whole, self._by_name[endpoint] = True, session
        return session

    def _stateless(self, version: Any) -> ClientSession:
        """No rule binds a request that names a version from the future."""
        named = version if isinstance(version, str) else MODERN[-1]
        revision = named if named in MODERN else None
        if revision not in self._modern:
            self._modern[revision] = self._new(revision)
        return self._modern[revision]

    def _new(self, revision: str | None) -> ClientSession:
        return ClientSession(next(_NUMBERS), revision, whole=self._alone)
