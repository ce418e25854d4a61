"""The scenarios for a client. Each is the reference server with one thing changed."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from starlette.types import ASGIApp

from mcpprobe.errors import UsageError
from mcpprobe.probes.client.oauth.flow import Flow
from mcpprobe.probes.client.tasks import declares_tasks
from mcpprobe.probes.kit.client_traffic import ClientTraffic
from mcpprobe.probes.kit.registry import HTTP, STDIO
from mcpprobe.reference.protocol import Profile
from mcpprobe.reference.web import Web
from mcpprobe.runner.client.scenarios import messages, oauth, results
from mcpprobe.runner.client.scenarios.staged import ScenarioParts
from mcpprobe.spec.revisions import HANDSHAKE, MODERN, PROTOCOL
from mcpprobe.spec.terms import Transport

PLAIN, OAUTH = "plain", "oauth"


def _not_asked_for(traffic: ClientTraffic) -> str | None:
    """No version is agreed in that scenario, so the one that the client asks for binds it."""
    if any(exchange.version == traffic.revision for exchange in traffic.requests("initialize")):
        return None
    return "this is judged at the revision that the client asks for"


def _no_oauth(traffic: ClientTraffic) -> str | None:
    if Flow(traffic.scenario_run(OAUTH)).authorizations:
        return None
    return "the client made no authorization request after HTTP 401"


def _no_tasks(traffic: ClientTraffic) -> str | None:
    if any(map(declares_tasks, traffic.requests("tools/call"))):
        return None
    return "the client's call does not declare the Tasks extension"


@dataclass(frozen=True)
class Scenario:
    name: str
    changes: tuple[type, ...] = ()
    revisions: Sequence[str] = PROTOCOL
    on: Collection[Transport] = HTTP + STDIO
    streams: bool = False
    protected: bool = False
    legacy: bool = False  # the server speaks the handshake era, whatever the revision
    # The scenario without this change. It is played first, to show that the change is the cause.
    control: str = PLAIN
    variant_of: str | None = None  # it is played for the rules that need that scenario
    env: Callable[[str], Mapping[str, str]] = lambda _origin: {}  # for the client's command
    # Why it would show nothing, to judge by the scenarios so far.
    skip_reason: Callable[[ClientTraffic], str | None] = lambda _traffic: None

    def parts(self, revisions: Sequence[str], patience: float) -> ScenarioParts:
        spoken = HANDSHAKE[-1:] if self.legacy else revisions
        profile = Profile(
            self.name,
            tuple(revision for revision in spoken if revision in HANDSHAKE),
            modern=any(revision in MODERN for revision in spoken),
            always_stream=self.streams,
            protected=self.protected,
        )
        return ScenarioParts(profile, self.changes, patience)

    def app(self, revisions: Sequence[str], patience: float) -> ASGIApp:
        parts = self.parts(revisions, patience)
        return parts[Web](parts)


def _since(first: str, last: str = PROTOCOL[-1]) -> list[str]:
    return [revision for revision in PROTOCOL if first <= revision <= last]


def _legacy(name: str, change: type) -> Scenario:
    return Scenario(
        f"legacy-{name}", (change,), MODERN, STDIO, legacy=True, variant_of="legacy-server"
    )


def _oauth(
    name: str, since: str, *changes: type, until: str = PROTOCOL[-1], **more: Any
) -> Scenario:
    revisions = _since(since, until)
    return Scenario(
        f"oauth-{name}",
        changes,
        revisions,
        HTTP,
        protected=True,
        control=OAUTH,
        skip_reason=_no_oauth,
        **more,
    )


def _variants(since: str, **changes: type | tuple[type, ...]) -> list[Scenario]:
    """OAuth scenarios that serve the same rules, which name the first."""
    named = {name.replace("_", "-"): parts for name, parts in changes.items()}
    first = f"oauth-{next(iter(named))}"
    return [
        _oauth(name, since, *(parts if isinstance(parts, tuple) else [parts]), variant_of=first)
        for name, parts in named.items()
    ]


SCENARIOS = {
    scenario.name: scenario
    for scenario in (
        Scenario(PLAIN),
        Scenario("streams", (messages.StreamedReplies,), _since("2025-03-26"), HTTP, streams=True),
        Scenario("pages", (messages.Pages,)),
        Scenario("server-requests", (messages.Asking,)),
        Scenario(
            "unknown-version", (messages.UnknownVersion,), HANDSHAKE, skip_reason=_not_asked_for
        ),
        Scenario(
            "expired-session", (messages.ExpiredSession,), _since("2025-03-26", HANDSHAKE[-1]), HTTP
        ),
        Scenario(
            "dropped-stream", (messages.DroppedStream, messages.DroppingTools), ["2025-11-25"], HTTP
        ),
        Scenario("version-refused", (messages.VersionRefused,), MODERN),
        Scenario("legacy-server", (), MODERN, legacy=True),
        _legacy("unknown-method", messages.LegacyUnknownMethod),
        _legacy("invalid-params", messages.LegacyInvalidParams),
        Scenario("param-headers", (messages.MirroredTools,), MODERN, HTTP),
        Scenario("invalid-tool", (messages.InvalidTool,), MODERN, HTTP),
        Scenario("no-result-type", (results.NoResultType,), MODERN, control="legacy-server"),
        Scenario("unknown-result-type", (results.UnknownResultType,), MODERN),
        Scenario("cached-pages", (messages.Pages, results.LongLived), MODERN, control="pages"),
        Scenario("short-ttl", (results.ShortLived,), MODERN),
        Scenario("network-ref", (results.NetworkRef, results.ReferringTools), MODERN, HTTP),
        Scenario("tasks", (results.Tasks,), MODERN, skip_reason=_no_tasks),
        Scenario(OAUTH, (), _since("2025-03-26"), HTTP, protected=True),
        _oauth("origin-only", "2025-03-26", oauth.NoResourceMetadata, until="2025-03-26"),
        _oauth(
            "no-metadata",
            "2025-03-26",
            oauth.NoResourceMetadata,
            oauth.NoMetadata,
            until="2025-03-26",
        ),
        _oauth("metadata-elsewhere", "2025-06-18", oauth.MetadataElsewhere),
        _oauth("well-known", "2025-11-25", oauth.RootMetadata),
        *_variants("2025-11-25", issuer_path=oauth.Tenant, openid=oauth.OpenId),
        *_variants(
            "2025-06-18",
            wrong_resource=oauth.WrongResource,
            neighbouring_resource=oauth.NeighbouringResource,
        ),
        *_variants(
            "2026-07-28",
            metadata_issuer=oauth.WrongMetadataIssuer,
            metadata_issuer_slash=oauth.MetadataIssuerWithSlash,
        ),
        _oauth("no-pkce", "2025-11-25", oauth.NoPkce),
        _oauth("metadata-document", "2025-11-25", oauth.DocumentsOnly),
        _oauth("preregistered", "2025-11-25", oauth.Preregistered, env=oauth.registration_env),
        *_variants(
            "2025-03-26",
            public=oauth.PublicClients,
            secret_basic=oauth.SecretBasic,
            secret_post=oauth.SecretPost,
        ),
        _oauth("issuer-changed", "2026-07-28", oauth.IssuerChanged, oauth.PublicClients),
        *_variants("2025-06-18", wrong_state=oauth.WrongState, missing_state=oauth.MissingState),
        *_variants(
            "2026-07-28",
            wrong_issuer=oauth.WrongIssuer,
            issuer_slash=oauth.IssuerWithSlash,
            issuer_capitals=oauth.IssuerInCapitals,
            missing_issuer=oauth.MissingIssuer,
            unannounced_issuer=oauth.UnannouncedIssuer,
            no_issuer=oauth.NoIssuer,
        ),
        *_variants(
            "2025-11-25",
            scope_challenge=oauth.ScopeInChallenge,
            scope_listed=oauth.ScopesListed,
            scope_none=(oauth.NoScopes, oauth.NoScopesListed),
        ),
        _oauth("step-up", "2025-11-25", oauth.StepUp),
        _oauth("scope-refused", "2025-11-25", oauth.ScopeRefused),
    )
}


def to_play(
    revision: str, transport: Transport, named: Collection[str], needed: Collection[str | None]
) -> list[Scenario]:
    """Those `named`, or else those `needed` with their variants; and their controls, in order."""
    existing = [s for s in SCENARIOS.values() if revision in s.revisions and transport in s.on]
    chosen = [
        s for s in existing if (s.name in named if named else (s.variant_of or s.name) in needed)
    ]
    names = {PLAIN, *(s.name for s in chosen), *(s.control for s in chosen)}
    return [scenario for scenario in existing if scenario.name in names]


def check_scenario(name: str, revisions: Sequence[str], transport: Transport) -> None:
    if name not in SCENARIOS:
        close = get_close_matches(name, SCENARIOS, n=1)
        advice = f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(SCENARIOS)}."
        raise UsageError(f"There is no scenario {name!r}. {advice}")
    if not set(revisions) & set(SCENARIOS[name].revisions):
        only = ", ".join(SCENARIOS[name].revisions)
        raise UsageError(f"The scenario {name} exists only at {only}. Change --revision.")
    if transport not in SCENARIOS[name].on:
        other = "over HTTP, with {url}" if transport in STDIO else "on stdio, with {command}"
        raise UsageError(f"The scenario {name} exists only {other}.")
