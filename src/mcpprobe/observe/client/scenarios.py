"""The scenarios. Each is one run of the client, against a server with one thing changed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from starlette.types import ASGIApp

from mcpprobe.observe.client import changes
from mcpprobe.observe.client.stage import Stage
from mcpprobe.probes.client.conduct import Conduct
from mcpprobe.probes.client.oauth import authorizations
from mcpprobe.reference.protocol import Profile
from mcpprobe.reference.web import Web
from mcpprobe.spec.revisions import HANDSHAKE, MODERN, PROTOCOL

PLAIN = "plain"


def _not_asked_for(conduct: Conduct) -> str | None:
    """No version is agreed in that scenario, so the one that the client asks for binds it."""
    if any(turn.version == conduct.revision for turn in conduct.requests("initialize")):
        return None
    return "this is judged at the revision that the client asks for"


def _no_oauth(conduct: Conduct) -> str | None:
    tried = [visit for visit in conduct.visits if visit.scenario == "oauth"]
    if tried and not authorizations(tried[0]):
        return "the client made no authorization request after HTTP 401"
    return None


@dataclass(frozen=True)
class Scenario:
    name: str
    changes: tuple[type, ...] = ()
    revisions: Sequence[str] = PROTOCOL
    streams: bool = False
    protected: bool = False
    legacy: bool = False  # the server speaks the handshake era, whatever the revision
    # Why it would show nothing, to judge by the visits so far.
    obstacle: Callable[[Conduct], str | None] = lambda _conduct: None

    def app(self, revisions: Sequence[str], patience: float) -> ASGIApp:
        spoken = HANDSHAKE[-1:] if self.legacy else revisions
        profile = Profile(
            self.name,
            tuple(revision for revision in spoken if revision in HANDSHAKE),
            modern=any(revision in MODERN for revision in spoken),
            always_stream=self.streams,
            protected=self.protected,
        )
        stage = Stage(profile, self.changes, patience)
        return stage[Web](stage)


def _since(first: str, last: str = PROTOCOL[-1]) -> list[str]:
    return [revision for revision in PROTOCOL if first <= revision <= last]


SCENARIOS = {
    scenario.name: scenario
    for scenario in (
        Scenario(PLAIN),
        Scenario("streams", (changes.StreamedReplies,), _since("2025-03-26"), streams=True),
        Scenario("pages", (changes.Pages,)),
        Scenario("server-requests", (changes.Asking,)),
        Scenario("unknown-version", (changes.UnknownVersion,), HANDSHAKE, obstacle=_not_asked_for),
        Scenario("expired-session", (changes.ExpiredSession,), _since("2025-03-26", HANDSHAKE[-1])),
        Scenario("dropped-stream", (changes.DroppedStream, changes.DroppingTools), ["2025-11-25"]),
        Scenario("version-refused", (changes.VersionRefused,), MODERN),
        Scenario("legacy-server", (), MODERN, legacy=True),
        Scenario("param-headers", (changes.MirroredTools,), MODERN),
        Scenario("invalid-tool", (changes.InvalidTool,), MODERN),
        Scenario("oauth", (), _since("2025-06-18"), protected=True),
        Scenario(
            "oauth-no-pkce",
            (changes.NoPkce,),
            _since("2025-11-25"),
            protected=True,
            obstacle=_no_oauth,
        ),
        Scenario(
            "oauth-wrong-issuer", (changes.WrongIssuer,), MODERN, protected=True, obstacle=_no_oauth
        ),
    )
}
