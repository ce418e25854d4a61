"""Working out from traffic alone which session each request is in, and so which revision binds."""

import itertools
from typing import Any

from mcpprobe.probes.client.conduct import Session, Turn
from mcpprobe.spec import names
from mcpprobe.spec.revisions import HANDSHAKE, MODERN
from mcpprobe.wire.values import as_object

_MOST_SESSIONS = 1000  # that are remembered from one run of a tap to the next
_NUMBERS = itertools.count(1)


class Sessions:
    def __init__(self, alone: bool, served: str | None) -> None:
        """`alone`: one client sends all the traffic, from its start. `served`: the only revision
        that the server speaks, where that is known."""
        self._alone, self._served = alone, served
        self._by_name: dict[str, Session] = {}  # by session id, or by HTTP+SSE endpoint
        self._modern: dict[str | None, Session] = {}
        self._latest: Session | None = None
        self._adrift = self._new(served)  # what comes before any handshake

    def place(self, turn: Turn, endpoint: str | None = None) -> None:
        """`endpoint` is the address that an HTTP+SSE stream announced, if the turn went there."""
        session = self._session_of(turn, endpoint)
        if session is None:
            return
        turn.session, turn.connection = session, session.number
        session.turns.append(turn)
        session.last_used = turn.order
        if session.opening:
            turn.declared = as_object(session.opening.params.get("capabilities"))
        else:
            turn.declared = as_object(turn.meta.get(names.CLIENT_CAPABILITIES))

    def note_headers(self, turn: Turn) -> None:
        id_, session = turn.header(names.SESSION_HEADER), turn.session
        if id_ and session and session.opening is turn and not turn.http_error:
            session.id, session.whole, self._by_name[id_] = id_, True, session

    def note_response(self, turn: Turn) -> None:
        session = turn.session
        if session is None or not turn.is_result:
            return
        session.first_served = session.first_served or turn
        if session.opening is turn:
            agreed = turn.result.get("protocolVersion")
            session.revision = agreed if agreed in HANDSHAKE else None
        elif session in self._modern.values():
            # A client that tired of waiting for this has fallen back to a handshake since.
            since = self._latest and self._latest.opening
            self._latest = self._latest if since and since.order > turn.order else session
        if turn.method in ("initialize", "server/discover") and session.capabilities is None:
            session.capabilities = as_object(turn.result.get("capabilities"))
            session.declared_at = turn.replied

    def bind(self, turns: list[Turn]) -> None:
        """Give each turn its revision, now that it is known what was agreed."""
        answered = (t for t in turns if t.is_result and t.session is not self._adrift)
        agreed = [turn for turn in answered if turn.session and turn.session.revision]
        if self._alone and self._served is None and agreed and agreed[-1].session:
            self._adrift.revision = agreed[-1].session.revision
        for turn in turns:
            if turn.process and agreed:
                turn.session, turn.declared = agreed[-1].session, agreed[-1].declared
                turn.connection = agreed[-1].connection
            turn.revision = turn.session.revision if turn.session else None

    def roll_over(self, kept: list[Turn]) -> None:
        """Forget all but the `kept` turns, and the sessions that were used longest ago."""
        by_use = sorted(self._by_name.items(), key=lambda item: item[1].last_used)
        self._by_name = dict(by_use[-_MOST_SESSIONS:])
        named = [*self._by_name.values(), *self._modern.values()]
        staying = set(kept)
        for session in filter(
            None, {*named, self._latest, self._adrift, *(t.session for t in kept)}
        ):
            session.continued |= session.whole
            session.whole = False
            session.turns = [turn for turn in session.turns if turn in staying]

    def _session_of(self, turn: Turn, endpoint: str | None) -> Session | None:
        version, header = turn.version, turn.sent_header(names.VERSION_HEADER)
        name = endpoint or turn.sent_header(names.SESSION_HEADER)
        if turn.method == "initialize":
            return self._opened_by(turn, endpoint)
        if turn.method == "server/discover" or (version is not None and version not in HANDSHAKE):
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
        is_a_knock = turn.method in (None, "ping") and not (
            turn.message and turn.message.is_response
        )
        if latest and not is_a_knock and header in (None, latest.revision):
            return latest if latest.opening and latest.opening.is_result else None
        return self._new(header) if header in HANDSHAKE else None

    def _opened_by(self, turn: Turn, endpoint: str | None) -> Session:
        """Until it is answered, its revision is the one that it can be expected to get."""
        expected = self._served or turn.version
        session = self._latest = self._new(expected if expected in HANDSHAKE else None)
        session.opening = turn
        if endpoint:
            session.whole, self._by_name[endpoint] = True, session
        return session

    def _stateless(self, version: Any) -> Session:
        """No rule binds a request that names a version from the future."""
        named = version if isinstance(version, str) else MODERN[-1]
        revision = named if named in MODERN else None
        if revision not in self._modern:
            self._modern[revision] = self._new(revision)
        return self._modern[revision]

    def _new(self, revision: str | None) -> Session:
        return Session(next(_NUMBERS), revision, whole=self._alone)
