"""Every rule for clients passes a conforming client and catches its own fault."""

import re
from functools import cache
from pathlib import Path

import pytest

from mcpprobe.probes.catalogue import client_probes
from mcpprobe.runner.client.scenarios import SCENARIOS, to_play
from mcpprobe.runner.client.scenarios.messages import DroppedStream
from mcpprobe.runner.client.scenarios.results import ShortLived, Tasks
from mcpprobe.spec.revisions import PROTOCOL
from mcpprobe.spec.terms import Level, Scope, Status

from support.clients import judge, sample

pytestmark = pytest.mark.slow

OLD, LEGACY, MODERN = "2025-03-26", "2025-11-25", "2026-07-28"
RULES = list(client_probes().values())


def case(name, revision, transport="http"):
    rule = client_probes()[f"client.{name}"]
    return pytest.param(rule, revision, transport, id=f"{name}-{revision}-{transport}")


# Each rule at its newest revision, but for a fault that shows only in a session.
CASES = [
    case(
        rule.id.removeprefix("client."),
        LEGACY if rule.id == "client.oauth-token-every-request" else rule.revisions[-1],
        "http" if "http" in rule.transports else "stdio",
    )
    for rule in RULES
]
CASES += [
    *(case(name, LEGACY) for name in ("version-header", "elicitation-result", "roots-result")),
    *(case(name, LEGACY) for name in ("both-reply-types", "elicitation-defaults", "oauth-step-up")),
    *(case(f"oauth-{name}", OLD) for name in ("pkce", "token-not-in-url", "token-every-request")),
    *(case(name, LEGACY, "stdio") for name in ("ping-answered", "initialized-sent")),
    *(case(name, MODERN, "stdio") for name in ("mrtr-state-echo", "cursor-empty-followed")),
]


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(DroppedStream, "retry_ms", 20)
    monkeypatch.setattr(Tasks, "poll_ms", 20)


@cache
def conforming(revision, transport):
    return judge(sample(transport=transport), revision)


@pytest.mark.parametrize("transport", ["http", "stdio"])
@pytest.mark.parametrize("revision", PROTOCOL)
def test_a_conforming_client_is_accused_of_nothing(revision, transport):
    judged = conforming(revision, transport)
    assert {r.status for r in judged.records} <= {Status.SUPPORTED, Status.NOT_TESTED}
    applying = [rule.id for rule in RULES if rule.applies(revision, transport)]
    assert [record.probe for record in judged.records] == applying
    assert (judged.exit, judged.output.target.transport) == (0, transport)


@pytest.mark.parametrize(("rule", "revision", "transport"), CASES)
def test_a_rule_passes_a_conforming_client_and_catches_its_fault(
    rule, revision, transport, monkeypatch
):
    assert conforming(revision, transport)[rule.id].status is Status.SUPPORTED

    # Each is longer than any pause of a loaded machine.
    if rule.id == "client.resume-retry-wait":
        monkeypatch.setattr(DroppedStream, "retry_ms", 600_000)
    if rule.id == "client.tasks-poll-interval":
        monkeypatch.setattr(Tasks, "poll_ms", 600_000)
    if rule.id == "client.cache-no-polling":
        monkeypatch.setattr(ShortLived, "ttl_ms", 200)
    faults = [rule.id.removeprefix("client."), *["prefers-2025-03-26"] * (revision == OLD)]
    scenarios = [s.name for s in to_play(revision, transport, (), [rule.scenario])]
    faulty = judge(sample(*faults, transport=transport), revision, scenarios=scenarios)
    record = faulty[rule.id]
    if rule.level is Level.MAY:
        assert (record.status, record.violation) == (Status.NOT_SUPPORTED, None)
    else:
        assert record.violation == rule.level
    assert faulty.violations() - {rule.id} == set()
    assert faulty.exit == (rule.level is Level.MUST or rule.id == "client.revision-supported")


@pytest.mark.parametrize(
    ("fault", "rule", "scenario", "observed"),
    [
        ("empty-cursor-dropped", "cursor-empty-followed", "pages", "left the cursor out"),
        ("number-in-header", "invalid-tool-excluded", "invalid-tool", "header-on-number"),
        ("short-verifier", "oauth-pkce", "oauth", "not 43 to 128"),
        (
            "no-openid",
            "oauth-discovery-order",
            "oauth-openid",
            "never asked for /.well-known/openid",
        ),
        ("resource-ignored", "oauth-resource-checked", "oauth-wrong-resource", "it went on"),
        ("both-secrets", "oauth-token-endpoint-auth", "oauth-secret-basic", "basic and client_"),
        ("state-optional", "oauth-state-checked", "oauth-missing-state", "with no state"),
        ("iss-optional", "oauth-issuer-checked", "oauth-missing-issuer", "with no iss"),
        ("iss-required", "oauth-issuer-checked", "oauth-no-issuer", "refused a code without"),
        ("iss-normalized", "oauth-issuer-checked", "oauth-issuer-slash", "a final slash"),
        ("iss-if-announced", "oauth-issuer-checked", "oauth-unannounced-issuer", "unannounced"),
        ("scope-hard-coded", "oauth-scope-selection", "oauth-scope-listed", "scopes_supported"),
        ("scope-hard-coded", "oauth-scope-selection", "oauth-scope-none", "named none"),
        ("scope-forgotten", "oauth-step-up", "oauth-step-up", "a scope that it had before"),
        ("answers-twice", "tasks-input-answered", "tasks", "twice"),
        ("elicitation-result", "elicitation-result", "tasks", "another action"),
    ],
)
def test_other_ways_to_break_a_rule_are_caught(fault, rule, scenario, observed):
    judged = judge(sample(fault), MODERN, scenarios=[scenario])
    assert judged.violations() == {f"client.{rule}"}
    assert observed in judged[f"client.{rule}"].observed
    assert judged[f"client.{rule}"].facts["scenario"] == scenario


@pytest.mark.parametrize(
    ("fault", "rule"),
    [
        ("never-redeems", "client.oauth-issuer-checked"),
        ("never-redeems", "client.oauth-state-checked"),
        ("oauth-redirect-uri", "client.oauth-issuer-checked"),
        ("never-authorizes", "client.oauth-pkce-support-checked"),
        ("never-authorizes", "client.oauth-resource-checked"),
        ("pagination-followed", "client.cursor-empty-followed"),
        ("pagination-followed", "client.cache-key"),
        ("never-calls", "client.result-type-unknown"),
        ("never-calls", "client.result-type-absent"),
    ],
)
def test_stopping_for_another_cause_is_neither_a_pass_nor_a_violation(fault, rule):
    assert judge(sample(fault), MODERN, only=[rule])[rule].status is Status.NOT_TESTED


def test_a_client_that_prefers_a_later_revision_need_not_know_the_old_endpoints():
    rule = "client.oauth-default-endpoints"
    record = judge(sample("oauth-default-endpoints"), OLD, only=[rule])[rule]
    assert (record.status, record.violation) == (Status.NOT_SUPPORTED, None)


def test_the_rules_of_an_extension_are_in_its_scope():
    scopes = {rule.id.startswith("client.tasks-"): rule.scope for rule in RULES}
    assert scopes == {True: Scope.EXTENSION, False: Scope.CORE}


@pytest.mark.parametrize(
    ("fault", "observed"),
    [
        ("404-exits", "it exited without starting a new session"),
        ("404-loops", "it went on using the id of the ended session"),
        ("404-keeps-the-id", "it went on using the id of the ended session"),
    ],
)
def test_every_wrong_reaction_to_an_ended_session_is_caught(fault, observed):
    judged = judge(sample(fault), "2025-11-25", scenarios=["expired-session"])
    assert (judged.violations(), judged.exit) == ({"client.session-404-reinitialize"}, 1)
    assert judged["client.session-404-reinitialize"].observed.endswith(observed)


def test_a_client_that_names_another_version_is_not_shown_to_speak_this_one():
    judged = judge(sample("version-header-negotiated"), "2024-11-05", scenarios=["plain"])
    assert judged["client.revision-supported"].status is Status.PARTIALLY_SUPPORTED


def test_every_scenario_serves_a_rule_and_is_in_the_manual():
    served = {scenario.variant_of or name for name, scenario in SCENARIOS.items()}
    assert {rule.scenario or "plain" for rule in RULES} == served
    page = (Path(__file__).parents[2] / "docs/clients.md").read_text(encoding="utf-8")
    assert set(SCENARIOS) <= set(re.findall(r"`([a-z-]+)`", page))
